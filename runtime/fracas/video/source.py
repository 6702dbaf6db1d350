"""The seam between the service and anything that gives live frames."""

from threading import Event
from typing import Protocol

from fracas.video.connection_slots import ConnectionSlot
from fracas.video.logins import Login
from fracas.video.sampling import Frame

NO_KEYFRAME = "data arrives but no keyframe. Turn off H.264+ or H.265+ in the camera."


class Receiver(Protocol):
    """Called from the source's own thread, so each call must be quick."""

    def decoded(self) -> None:
        """A frame came, whether or not it is needed."""

    def sampled(self, frame: Frame, arrived: float) -> None:
        """`arrived` is when the frame's data reached this machine, on the monotonic clock."""


class Source(Protocol):
    login: Login
    slot: ConnectionSlot

    @property
    def ends(self) -> bool:
        """True for a file, which is played once."""

    def play(self, receiver: Receiver, stop: Event) -> None:
        """Make one connection. Returns when stopped or at a file's end; else raises VideoError."""
