"""What an evaluation finds. The JSON report is these classes, field for field."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fracas.errors import DatasetError
from fracas_export.evaluation.clip_measures import ClipMeasures, measure_clips
from fracas_export.evaluation.site_measures import Moment, SiteMeasures

FORMAT = 1
ALL_SETS = "all sets"
WORST_LISTED = 20


@dataclass(frozen=True)
class ScoredClip:
    file: str
    set: str
    fight: bool
    score: float


@dataclass(frozen=True)
class Block:
    """One layer of spiking neurons."""

    name: str
    spike_rate: float
    """Spikes for each neuron and step, over all the clips."""
    potentials: list[list[float]]
    spikes: list[list[float]]
    """Maps of one clip, averaged over its steps and the channels."""


@dataclass
class Result:
    model: str
    threshold: float
    clips: list[ScoredClip]
    unreadable: dict[str, str]
    worst_misses: list[Moment] = field(default_factory=list)
    worst_false_alarms: list[Moment] = field(default_factory=list)
    site: dict[str, SiteMeasures] = field(default_factory=dict)
    curve: list[SiteMeasures] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    mapped_clip: str | None = None
    random_split: int | None = None
    by_set: dict[str, ClipMeasures] = field(init=False)

    def __post_init__(self) -> None:
        if not self.clips:
            raise DatasetError("None of these videos can be read. `fracas scan` says why.")
        self.by_set = {
            name: measure_clips(
                [self.clips[i].fight for i in members],
                [self.clips[i].score for i in members],
                self.threshold,
            )
            for name, members in grouped([clip.set for clip in self.clips]).items()
        }


def grouped(sets: Sequence[str]) -> dict[str, list[int]]:
    """The places of all the items, and then of each set's."""
    names = sorted(set(sets))
    each = {name: [i for i, own in enumerate(sets) if own == name] for name in names}
    return {ALL_SETS: list(range(len(sets)))} | (each if len(names) > 1 else {})
