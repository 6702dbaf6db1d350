"""Reads what guards have decided about one camera's incidents."""

from dataclasses import dataclass, field
from pathlib import Path

from fracas.evidence.store import Query, Store


@dataclass(frozen=True)
class Verdicts:
    real_ids: list[str] = field(default_factory=list)
    false_ids: list[str] = field(default_factory=list)
    """Includes a trial's unjudged incidents, because a trial is taken to show ordinary days."""


def read_verdicts(data_directory: Path, camera: str) -> Verdicts:
    """Both lists are ordered newest first."""
    verdicts = Verdicts()
    store = Store(data_directory)
    if not store.database.path.exists():
        return verdicts
    for record in store.each(Query(camera=camera)):
        if record.verdict == "real":
            verdicts.real_ids.append(record.id)
        elif record.verdict == "false" or record.silenced == "trial":
            verdicts.false_ids.append(record.id)
    return verdicts
