"""Limiting the messages that people get about a camera that keeps failing. Pure.

Only recoveries are delayed. People may believe for a while that a working camera is down, but
never that a camera works while it is down.
"""

from dataclasses import dataclass, field

FIRST_DELAY_SECONDS = 300.0
MAX_DELAY_SECONDS = 3600.0
_RESET_SECONDS = 6 * 3600.0


@dataclass
class _CameraState:
    last_outage_at: float
    recovery_delay: float = 0.0
    reported_types: set[str] = field(default_factory=set)


class OutageCoalescer:
    def __init__(self) -> None:
        self._cameras: dict[str, _CameraState] = {}

    def should_send_outage(
        self, camera: str, event_type: str, is_recovery_pending: bool, now: float
    ) -> bool:
        """Return False if people still have an earlier message that says the same."""
        state = self._cameras.get(camera)
        if state is None or now - state.last_outage_at > _RESET_SECONDS:
            self._cameras[camera] = _CameraState(now, reported_types={event_type})
            return True
        state.last_outage_at = now
        if not is_recovery_pending:
            state.reported_types.clear()
            delay = max(2 * state.recovery_delay, FIRST_DELAY_SECONDS)
            state.recovery_delay = min(delay, MAX_DELAY_SECONDS)
        is_new = event_type not in state.reported_types
        state.reported_types.add(event_type)
        return is_new

    def get_recovery_delay(self, camera: str) -> float:
        """Return how long the camera must stay up before people are notified that it is."""
        state = self._cameras.get(camera)
        return state.recovery_delay if state else 0.0
