"""Where events become records and alerts, and where guards act on them."""
