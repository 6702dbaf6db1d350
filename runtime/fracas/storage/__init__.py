"""Keeping records on disk: the write queue, recovery, retention and deletion."""
