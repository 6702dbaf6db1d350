"""Recorded files, scored as fast as the machine allows and with the same decisions as live."""
