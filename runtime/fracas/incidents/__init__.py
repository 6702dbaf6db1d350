"""From scores to incidents. Pure: the time is always an argument."""
