"""Evidence on its way off the box: an archive of one incident, the list, and clips to train on."""

import csv
import hashlib
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, tzinfo
from io import StringIO
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

from jinja2 import Environment, PackageLoader

from fracas.errors import VideoError
from fracas.evidence import review
from fracas.evidence.clips import write_excerpt
from fracas.evidence.record import Record
from fracas.evidence.store import Query, Store

log = logging.getLogger(__name__)

_FOLDERS = {"real": "Fight", "false": "NonFight"}
_SEEN_BEFORE_ALERT_SECONDS = 1.5
# A spreadsheet that splits at semicolons or tabs ignores our quotes, so a cell can start mid-field.
_FORMULA_START = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@])""")
_COLUMNS = (
    *("id", "kind", "camera", "started", "ended", "seconds", "score", "silenced"),
    *("acknowledged_by", "acknowledged_at", "verdict", "judged_by", "judged_at", "note"),
    *("clock_synchronised", "drill"),
)


def write_archive(
    into: IO[bytes], record: Record, store: Store, journal: Sequence[Any], zone: tzinfo | None
) -> None:
    """A ZIP file. Only the snapshot is marked; the clip is as it was stored."""
    paths = {"clip.mp4": store.clip_of(record.id), "snapshot.jpg": store.snapshot_of(record.id)}
    files = {name: path.read_bytes() for name, path in paths.items() if path.exists()}
    files["incident.json"] = record.model_dump_json(indent=2).encode()

    recorded_sums = {"clip.mp4": record.clip_sha256, "snapshot.jpg": record.snapshot_sha256}
    sums = {name: recorded_sums.get(name) or _hash(content) for name, content in files.items()}
    altered_names = [name for name, content in files.items() if sums[name] != _hash(content)]

    pages = Environment(loader=PackageLoader(__package__, ""), autoescape=True)
    pages.filters["local"] = lambda moment: f"{moment.astimezone(zone):%Y-%m-%d %H:%M:%S %Z}"
    sheet = pages.get_template("sheet.html").render(
        record=record,
        journal=journal,
        notes=[entry for entry in review.get_history(record) if entry.kind == "noted"],
        sums=sums,
        recorded_sums=recorded_sums,
        altered_names=altered_names,
    )
    files["sheet.html"] = sheet.encode()
    sums["sheet.html"] = _hash(files["sheet.html"])
    files["SHA256SUMS"] = "".join(f"{value}  {name}\n" for name, value in sums.items()).encode()
    with ZipFile(into, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)


def as_csv(records: Iterable[Record], zone: tzinfo | None) -> Iterator[str]:
    """In pieces. The byte order mark tells spreadsheets that it is UTF-8."""
    csv.writer(text := StringIO()).writerow(_COLUMNS)
    yield "\ufeff"
    for record in records:
        values = dict(record)
        for name in ("acknowledged", "judged"):
            values |= {f"{name}_{key}": value for key, value in values[name] or ()}
        csv.writer(text).writerow(_cell(values.get(column), zone) for column in _COLUMNS)
        if text.tell() > 2**16:
            yield text.getvalue()
            text = StringIO()
    yield text.getvalue()


def write_training_folder(store: Store, folder: Path) -> dict[str, int]:
    """Judged fights, trimmed to the incident. Returns how many of each class there are."""
    counts = dict.fromkeys(_FOLDERS.values(), 0)
    for verdict in ("real", "false"):
        for record in store.each(Query(verdict=verdict)):
            path = folder / _FOLDERS[verdict] / f"{record.id}.mp4"
            start = record.clip_offset - _SEEN_BEFORE_ALERT_SECONDS
            end = record.clip_offset + (record.seconds or 0) + 0.5
            try:
                if not path.exists():
                    write_excerpt(store.clip_of(record.id), path, start, end)
            except VideoError as error:
                log.warning("Skipped incident %s, whose clip %s", record.id, error)
                continue
            counts[path.parent.name] += 1
            for other in set(_FOLDERS.values()) - {path.parent.name}:
                (folder / other / path.name).unlink(missing_ok=True)  # The verdict has changed.
    return counts


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _cell(value: object, zone: tzinfo | None) -> object:
    if isinstance(value, datetime):
        return value.astimezone(zone).isoformat(timespec="seconds")
    return _FORMULA_START.sub(r"\1'", value) if isinstance(value, str) else value
