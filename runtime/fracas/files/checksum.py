"""The SHA-256 of a file of any size."""

import hashlib
from pathlib import Path


def hash_file(path: Path) -> str:
    checksum = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            checksum.update(chunk)
    return checksum.hexdigest()
