"""Detecting two processes that use one broker login. Pure."""

from dataclasses import dataclass

_MEMORY_SECONDS = 120.0
_MAX_INSTANCES = 16


@dataclass
class Instance:
    name: str
    heard_at: float
    has_returned: bool = False


class DuplicateDetector:
    """The broker admits one of them at a time, so they alternate. A restarted one never returns."""

    def __init__(self) -> None:
        self._instances: dict[str, Instance] = {}
        self._last_id: str | None = None

    def observe(self, instance_id: str, name: str, now: float) -> None:
        previous = self._instances.pop(instance_id, None)
        has_returned = previous is not None and (
            previous.has_returned or instance_id != self._last_id
        )
        recent = [
            (key, instance)
            for key, instance in self._instances.items()
            if now - instance.heard_at < _MEMORY_SECONDS
        ]
        if not recent:
            has_returned = False
        instances = dict(recent[-_MAX_INSTANCES:])
        self._instances = instances | {instance_id: Instance(name, now, has_returned)}
        self._last_id = instance_id

    def get_duplicates(self) -> list[Instance]:
        """Return the processes that share the login, or an empty list."""
        instances = [each for each in self._instances.values() if each.has_returned]
        return instances if len(instances) > 1 else []

    def remove(self, instance: Instance) -> None:
        self._instances = {
            k: other for k, other in self._instances.items() if other is not instance
        }
