"""One box, as its own console and the fleet's see it."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fracas.config.settings import Settings
from fracas.desk import actions
from fracas.desk.office import Office
from fracas.desk.site import Health
from fracas.errors import NotFoundError
from fracas.evidence.record import Handling, Record, ReviewEntry
from fracas.service.watch import NO_CAMERAS, OVERLOADED
from fracas.video.jpeg import jpeg_of

_DESTINATION_KEYS = ("name", "problem", "waiting", "delivered", "dead_letter_count")


class BoxSite:
    camera_seconds = 0.0

    def __init__(self, office: Office) -> None:
        self.desk, self._office, self._watch = office.desk, office, office.desk.watch
        self.ledger, self.listeners = self.desk.ledger, self.desk.listeners
        self.crew, self.registry = self._watch.crew, self._watch.metrics.registry

    @property
    def settings(self) -> Settings:
        return self.desk.settings

    def health(self) -> Health:
        watch, office = self._watch, self._office
        on_trial = [camera.name for camera in watch.cameras() if camera.trial_seconds_left]
        problems = watch.problems() + office.problems()
        if {self.desk.silences.reason(camera) for camera in self.desk.feeds} == {"muted"}:
            problems.append("Every camera is muted, so no fight raises an alert.")
        return Health(watch.phase, problems, office.warnings(), on_trial, watch.alive)

    def overview(self) -> dict[str, Any]:
        watch, now = self._watch, time.monotonic()
        problems = [problem for problem in watch.problems() if problem in (OVERLOADED, NO_CAMERAS)]
        if watch.phase != "watching":
            problems.append(f"No camera is watched yet: the box is {watch.phase}.")
        return {
            "box": self.settings.box,
            "problems": problems + self._office.problems(),
            "warnings": self._office.warnings(),
            "mutes": [
                {"camera": mute.camera, "by": mute.by, "seconds_left": round(mute.until - now)}
                for mute in self.desk.silences.mutes()
            ],
            "destinations": [
                {key: getattr(outbox, key) for key in _DESTINATION_KEYS}
                for outbox in self.desk.dispatch.outboxes.values()
            ],
        }

    def cameras(self) -> list[dict[str, Any]]:
        reason = self.desk.silences.reason
        return [
            asdict(c) | {"silenced": "trial" if c.trial_seconds_left else reason(c.name)}
            for c in self._watch.cameras()
        ]

    def picture(self, camera: str, side: int) -> bytes | None:
        latest = feed.picture() if (feed := self.desk.feeds.get(camera)) else None
        return jpeg_of(latest, side) if latest else None

    def snapshot(self, record: Record) -> bytes | None:
        return self.desk.recorder.snapshot(record.id)

    def clip(self, record: Record) -> Path | None:
        return path if (path := self.ledger.store.clip_of(record.id)).exists() else None

    def handle(self, records: Sequence[Record], handling: Handling) -> list[Record]:
        return actions.handle(self.desk, records, handling)

    def merge_reviews(self, record: Record, entries: Sequence[ReviewEntry]) -> Record:
        return actions.merge_reviews(self.desk, record, entries)

    def release(self, record: Record, user: str) -> Record:
        return actions.release(self.desk, record, user)

    def erase(self, record: Record, user: str) -> None:
        self.desk.deleter.erase(record, user)

    def mute(self, camera: str | None, minutes: float, user: str) -> None:
        if camera is not None and camera not in self.desk.feeds:
            raise NotFoundError("There is no such camera.")
        actions.mute(self.desk, camera, minutes, user)
