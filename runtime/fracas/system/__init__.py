"""Process-level services that know nothing of cameras or incidents."""
