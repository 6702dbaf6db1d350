"""How many cameras like the present ones this box would carry if every scene were busy.

Still scenes cost little, so a box with too many cameras would look well until it mattered.
"""

import math
from dataclasses import dataclass, field
from threading import Lock

# Keyframes and waking scenes come in bursts, which need room.
_USABLE_SHARE = 0.8
_SAMPLE_SECONDS = 10.0


@dataclass
class Capacity:
    cores: int
    rate: float
    on_gpu: bool = False
    cameras: int | None = None
    """None until the first sample is complete."""
    _frames: int = 0
    _scoring_cpu: float = 0.0
    _quickest_frame: float = math.inf
    _began: tuple[float, float, int] | None = None
    _lock: Lock = field(default_factory=Lock)

    def scored(self, frames: int, cpu_seconds: float, seconds: float) -> None:
        """For work that ran the model."""
        with self._lock:
            self._frames += frames
            self._scoring_cpu += cpu_seconds
            self._quickest_frame = min(self._quickest_frame, seconds / frames)

    def sample(self, now: float, process_cpu: float, cameras_up: int) -> None:
        with self._lock:
            other_cpu, frames = process_cpu - self._scoring_cpu, self._frames
            frame_cpu = self._scoring_cpu / max(frames, 1)
        if self._began is None or self._began[2] != cameras_up or not (frames and cameras_up):
            self._began = now, other_cpu, cameras_up
        elif (seconds := now - self._began[0]) >= _SAMPLE_SECONDS:
            each = (other_cpu - self._began[1]) / seconds / cameras_up + self.rate * frame_cpu
            by_gpu = 1 / (self.rate * self._quickest_frame) if self.on_gpu else math.inf
            self.cameras = int(_USABLE_SHARE * min(self.cores / each, by_gpu))
            self._began = now, other_cpu, cameras_up
