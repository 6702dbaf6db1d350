"""Trying a login seldom enough that the camera or recorder does not lock the account."""

from functools import lru_cache
from threading import Lock

from fracas.errors import LoginRefusedError, VideoError
from fracas.video.address import Address

# Cameras lock an account after about five refusals, but also refuse when out of connections.
RETRY_SECONDS = (15.0, 120.0, 600.0)
_ANSWER_SECONDS = 3.0
_EVERY_STREAM = object()


class Login:
    """One account on one host, shared by all its streams. The time is an argument.

    Until one stream has got in, they try one at a time, and a refusal makes them all wait. While
    one is in, the password is right, so a refusal concerns only the stream that got it.
    """

    def __init__(self) -> None:
        self.refusal: LoginRefusedError | None = None
        self._playing: set[object] = set()
        self._refused: dict[object, tuple[int, float]] = {}
        """How often, and until when: for each stream, and for all at once."""
        self._turn: tuple[object, float] = None, 0.0
        self._lock = Lock()

    def may_try(self, stream: object, now: float) -> bool:
        with self._lock:
            if now < self._refused.get(stream, (0, 0))[1]:
                return False
            if self._playing:
                return True
            if now < max(self._turn[1], self._refused.get(_EVERY_STREAM, (0, 0))[1]):
                return False
            self._turn, self.refusal = (stream, now + _ANSWER_SECONDS), None
            return True

    def refused_until(self) -> float:
        return self._refused.get(_EVERY_STREAM, (0, 0.0))[1]

    def accepted(self, stream: object) -> None:
        with self._lock:
            self._playing.add(stream)
            if self._refused.pop(_EVERY_STREAM, None):
                self._refused.clear()
            self._refused.pop(stream, None)
            self.refusal = None

    def ended(self, stream: object, error: VideoError | None, now: float) -> None:
        with self._lock:
            self._playing.discard(stream)
            if self._turn[0] is stream:
                self._turn = None, 0.0
            if not isinstance(error, LoginRefusedError):
                return
            who = stream if self._playing else _EVERY_STREAM
            count = self._refused.get(who, (0, 0))[0]
            until = now + RETRY_SECONDS[min(count, len(RETRY_SECONDS) - 1)]
            self._refused[who] = count + 1, until
            if who is _EVERY_STREAM:
                # Another goes first next time, in case only this channel is barred.
                self.refusal, self._refused[stream] = error, (0, until + 1)


def login_for(address: Address) -> Login:
    if not address.username:
        return Login()
    return _shared(address.endpoint, address.username, address.password)


@lru_cache(1024)
def _shared(*_account: object) -> Login:
    return Login()
