"""Where Fracas keeps files, and how it changes them so that a power cut leaves no partial state."""

from fracas.files.atomic import (
    create_temporary_file,
    remove_temporary_files,
    sync_path,
    write_atomically,
    writing,
)
from fracas.files.checksum import hash_file
from fracas.files.directories import cache_folder, data_folder, sole_use_of

__all__ = [
    "cache_folder",
    "create_temporary_file",
    "data_folder",
    "hash_file",
    "remove_temporary_files",
    "sole_use_of",
    "sync_path",
    "write_atomically",
    "writing",
]
