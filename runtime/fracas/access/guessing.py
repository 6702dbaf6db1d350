"""Slowing those who guess passwords, without letting them lock a guard out. Pure."""

from collections import OrderedDict

# Free tries for one name from one address, and for any names from one address.
_FREE_TRIES = 5, 20
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 5, 900
_FORGOTTEN_SECONDS = 3600
_REMEMBERED = 10_000


class Guesses:
    def __init__(self) -> None:
        self._failures: OrderedDict[tuple[str, ...], tuple[int, float]] = OrderedDict()

    def attempt(self, address: str, name: str, now: float) -> float:
        """The seconds still to wait. If none, the try counts as wrong until `succeeded`."""
        keys, counts, wait = [(address, name), (address,)], [], 0.0
        for key, free in zip(keys, _FREE_TRIES, strict=True):
            count, last = self._failures.get(key, (0, now))
            counts.append(count := 0 if now - last > _FORGOTTEN_SECONDS else count)
            if count >= free:
                pause = min(_FIRST_WAIT_SECONDS * 2 ** min(count - free, 20), _LONGEST_WAIT_SECONDS)
                wait = max(wait, last + pause - now)
        for key, count in zip(keys, counts, strict=True) if wait <= 0 else ():
            self._failures[key] = count + 1, now
            self._failures.move_to_end(key)
            if len(self._failures) > _REMEMBERED:
                self._failures.popitem(last=False)
        return max(wait, 0)

    def succeeded(self, address: str, name: str) -> None:
        self._failures.pop((address, name), None)
        count, last = self._failures.get((address,), (1, 0))
        self._failures[address,] = count - 1, last
