"""One module for each command. Heavy libraries load inside the command that needs them."""
