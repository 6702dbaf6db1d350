"""The seam between the console and what it shows: one box, or a fleet of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from prometheus_client import CollectorRegistry

from fracas.config.sections import ConsoleSettings
from fracas.evidence.record import Handling, Record
from fracas.service.crew import Crew
from fracas.storage.repository import Ledger


class Listeners(set[Callable[[], None]]):
    """One for each open console."""

    def wake(self) -> None:
        for listener in list(self):
            listener()


@dataclass(frozen=True)
class Health:
    phase: str
    problems: list[str]
    """Every reason why a fight might now go unreported."""
    warnings: list[str]
    on_trial: list[str] = field(default_factory=list)
    alive: bool = True


class Site(Protocol):
    ledger: Ledger
    crew: Crew
    listeners: Listeners
    registry: CollectorRegistry
    camera_seconds: float
    """How often a console needs the whole list of cameras."""

    @property
    def settings(self) -> ConsoleSettings: ...

    def health(self) -> Health: ...

    def overview(self) -> dict[str, Any]:
        """Its name, problems other than cameras', warnings, mutes and destinations."""

    def cameras(self) -> list[dict[str, Any]]: ...

    def picture(self, camera: str, side: int) -> bytes | None: ...

    def snapshot(self, record: Record) -> bytes | None: ...

    def clip(self, record: Record) -> Path | None: ...

    def handle(self, records: Sequence[Record], handling: Handling) -> list[Record]: ...

    def release(self, record: Record, user: str) -> Record: ...

    def erase(self, record: Record, user: str) -> None: ...

    def mute(self, camera: str | None, minutes: float, user: str) -> None:
        """Raises NotFoundError."""
