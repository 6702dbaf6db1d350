"""Weights that are too large to ship: where they are kept, and how they are fetched.

A model file refers to them as ONNX external data. The file that holds them is a concatenation of
byte ranges of one file on the model hub, so converting it takes no tensor library.
"""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from fracas.errors import ModelError
from fracas.files import cache_folder, hash_file, sole_use_of, write_atomically
from fracas.progress import progress_bar

DIRECTORY_VARIABLE = "FRACAS_WEIGHTS"
HUB_FILE_NAME = "model.safetensors"

_CHUNK_BYTES = 2**20
_TIMEOUT_SECONDS = 300

_RangeReader = Callable[[int, int], Iterator[bytes]]


class ExternalWeights(BaseModel):
    model_config = ConfigDict(frozen=True)

    repository: str = Field(pattern=r"^\w[\w.-]*/\w[\w.-]*$")
    revision: str = Field(pattern=r"^[0-9a-f]{40}$")
    byte_ranges: tuple[tuple[int, int], ...]
    """Start and end offsets in the repository's HUB_FILE_NAME."""
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")
    """Of the concatenated ranges."""

    @property
    def byte_count(self) -> int:
        return sum(end - start for start, end in self.byte_ranges)

    @property
    def file_name(self) -> str:
        return f"{self.sha256[:16]}.weights"

    @property
    def path(self) -> Path:
        directory = os.environ.get(DIRECTORY_VARIABLE) or cache_folder() / "weights"
        return Path(directory).expanduser() / self.file_name

    def is_present(self) -> bool:
        return self.path.is_file() and self.path.stat().st_size == self.byte_count


def place_graph(graph: bytes, weights: ExternalWeights) -> Path:
    """Return a copy of `graph` beside its weights, which is where every back end looks for them."""
    if not weights.is_present():
        raise ModelError(f"The verifier's weights are not in {weights.path}. Run `fracas fetch`.")
    path = weights.path.with_name(f"{hashlib.sha256(graph).hexdigest()[:16]}.onnx")
    try:
        if not path.is_file() or path.read_bytes() != graph:
            write_atomically(path, graph)
    except OSError as error:
        raise ModelError(
            f"Cannot write {path}: {error.strerror}. Run `fracas fetch` as a user who can."
        ) from error
    return path


def fetch_weights(weights: ExternalWeights, source_directory: Path | None = None) -> None:
    """Download the weights, or copy them from `source_directory`. An interrupted call resumes."""
    if weights.is_present() and hash_file(weights.path) == weights.sha256:
        return
    read_range, byte_ranges = _open_source(weights, source_directory)
    weights.path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = weights.path.with_suffix(".incomplete")
    with sole_use_of(weights.path.parent):
        _append_ranges(partial_path, read_range, byte_ranges, weights.byte_count)
        if hash_file(partial_path) != weights.sha256:
            partial_path.unlink()
            raise ModelError(
                f"The weights from {source_directory or weights.repository} do not match their "
                f"SHA-256. They must be revision {weights.revision}. Fetch them again."
            )
        partial_path.replace(weights.path)


def _open_source(
    weights: ExternalWeights, directory: Path | None
) -> tuple[_RangeReader, tuple[tuple[int, int], ...]]:
    if directory is None:
        endpoint = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
        url = f"{endpoint}/{weights.repository}/resolve/{weights.revision}/{HUB_FILE_NAME}"
        return partial(_download_range, url), weights.byte_ranges
    if (directory / weights.file_name).is_file():
        return partial(_read_range, directory / weights.file_name), ((0, weights.byte_count),)
    if (directory / HUB_FILE_NAME).is_file():
        return partial(_read_range, directory / HUB_FILE_NAME), weights.byte_ranges
    raise ModelError(
        f"{directory} holds neither {weights.file_name} from another machine nor {HUB_FILE_NAME} "
        f"from {weights.repository}. Check --from."
    )


def _append_ranges(
    path: Path, read_range: _RangeReader, byte_ranges: tuple[tuple[int, int], ...], total: int
) -> None:
    with path.open("ab") as file, progress_bar() as bar:
        bytes_to_skip = file.tell()
        missing_bytes = total - bytes_to_skip
        if shutil.disk_usage(path.parent).free < missing_bytes:
            raise ModelError(
                f"{path.parent} needs {missing_bytes / 1e6:.0f} MB free for the weights. "
                f"Free some space, or set {DIRECTORY_VARIABLE} to another directory."
            )
        task = bar.add_task("Fetching weights", total=total, completed=bytes_to_skip)
        for start, end in byte_ranges:
            resume_offset = min(start + bytes_to_skip, end)
            bytes_to_skip -= resume_offset - start
            if resume_offset < end:
                for chunk in read_range(resume_offset, end):
                    file.write(chunk)
                    bar.advance(task, len(chunk))
        file.flush()
        os.fsync(file.fileno())


def _download_range(url: str, start: int, end: int) -> Iterator[bytes]:
    import httpx

    advice = "Run this again to resume, or use `fracas fetch --from DIRECTORY`."
    headers = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
    try:
        with httpx.stream(
            "GET", url, headers=headers, follow_redirects=True, timeout=_TIMEOUT_SECONDS
        ) as response:
            if response.status_code != httpx.codes.PARTIAL_CONTENT:
                raise ModelError(f"The model hub answered {response.status_code}. {advice}")
            yield from response.iter_bytes(_CHUNK_BYTES)
    except httpx.HTTPError as error:
        # The error's own text may hold a proxy's password.
        raise ModelError(
            f"Cannot download from the model hub ({type(error).__name__}). {advice}"
        ) from None


def _read_range(path: Path, start: int, end: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(start)
        for offset in range(start, end, _CHUNK_BYTES):
            yield file.read(min(_CHUNK_BYTES, end - offset))
