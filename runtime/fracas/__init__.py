"""Fracas watches cameras and says when a fight has started."""

import os

# These libraries upload usage data unless told otherwise before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
