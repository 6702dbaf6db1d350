"""One fight, or one spell in which a camera or a box was blind, with all that was done about it."""

from datetime import datetime, timezone
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from fracas.video.view import Box

Kind = Literal["fight", "lost", "unscored", "covered", "frozen", "stopped", "silent"]
Silence = Literal["muted", "schedule", "trial", "added"]
Verdict = Literal["real", "false"]

MAX_NOTE = 2000


def make_sparse_field(default: Any) -> Any:
    """Return a field that is left out of the JSON while it equals `default`.

    The fleet compares checksums of that JSON, so a new field must not change a stored record's.
    """
    return Field(default=default, exclude_if=lambda value: value == default)


class Action(BaseModel):
    model_config = ConfigDict(frozen=True)

    by: str
    at: datetime

    @staticmethod
    def now(by: str) -> "Action":
        return Action(by=by, at=datetime.now(timezone.utc))


class ReviewEntry(BaseModel):
    """One step in a record's append-only review history."""

    model_config = ConfigDict(frozen=True)

    id: str = Field(max_length=32)
    """A hash of `kind`, `by`, `at` and `value`."""
    kind: Literal["acknowledged", "judged", "noted", "kept", "released"]
    by: str
    """Empty where release 0.3.0 stored no author. Then `at` is the incident's start."""
    at: datetime
    value: str = Field(default="", max_length=MAX_NOTE)
    """The verdict, or the text of the note."""
    sequence: int = 0
    """A Lamport timestamp: it is higher than that of every entry that the author's side had."""
    supersedes: tuple[str, ...] = ()
    """The ids of the entries that a verdict replaces, or that a release applies to."""

    @property
    def action(self) -> Action:
        return Action(by=self.by, at=self.at)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str
    number: int
    """Counts up on this box, whatever its clock does."""
    kind: Kind
    box: str
    camera: str
    started: datetime
    clock_synchronised: bool
    running_seconds: float
    """How long the service had run in all, which measures age where the clock cannot."""
    ended: datetime | None = None
    seconds: float | None = None
    reason: str | None = None
    score: float | None = None
    where: Box | None = None
    silenced: Silence | None = None
    """Why it raised no alert."""
    drill: bool = False
    told: tuple[str, ...] = ()
    acknowledged: Action | None = None
    verdict: Verdict | None = None
    judged: Action | None = None
    note: str = ""
    kept: bool = False
    """Retention spares it. A verdict of real sets this, and an admin releases it."""
    snapshot: bool = False
    clip: Literal["recording", "ready", "none"] = "none"
    clip_offset: float = 0.0
    """Seconds into the clip at which the alert was raised."""
    curve: tuple[tuple[float, float], ...] = ()
    """Seconds from the alert, and the score."""
    bytes: int = 0
    first_stage_score: float | None = make_sparse_field(None)
    verifier_score: float | None = make_sparse_field(None)
    verified: bool | None = make_sparse_field(None)
    """False if the verifier did not confirm the fight. None if there is no verifier."""
    history: tuple[ReviewEntry, ...] = make_sparse_field(())
    """If it is not empty, `acknowledged`, `verdict`, `judged`, `note` and `kept` follow from it."""
    clip_partial: bool = make_sparse_field(False)
    """The clip stops before the incident's end."""
    clip_sha256: str | None = make_sparse_field(None)
    snapshot_sha256: str | None = make_sparse_field(None)
    media_deleted: bool = make_sparse_field(False)
    """Retention deleted the clip and the snapshot to free disk space."""
    reconstructed: bool = make_sparse_field(False)
    """The original record was lost with a damaged database, and only its media survived."""

    @property
    def waiting(self) -> bool:
        """It needs somebody to take it on. A camera that sees again no longer does."""
        over = self.kind != "fight" and self.ended is not None
        return not (self.silenced or self.acknowledged or over)

    @property
    def unfinished(self) -> bool:
        return self.waiting or self.ended is None or self.clip == "recording"


class Handling(BaseModel):
    """A guard takes a record on, and may also judge it or write a note."""

    action: Action
    verdict: Verdict | None = None
    note: str | None = Field(default=None, max_length=MAX_NOTE)
