"""Many boxes in one console, over an MQTT broker. A box works without any of it."""
