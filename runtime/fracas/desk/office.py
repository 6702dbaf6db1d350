"""The desk's threads, its problems, and the order in which they start and stop."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from threading import Event as Flag
from threading import Thread
from typing import Protocol

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fracas import wall_clock
from fracas.config.settings import Settings
from fracas.desk import upkeep
from fracas.desk.desk import Desk
from fracas.desk.dispatch import Link
from fracas.notifications.outbox import Outbox
from fracas.storage.retention import RetentionJob, get_free_bytes

log = logging.getLogger(__name__)

NOBODY_TO_TELL = "There is nobody to tell of a fight: add a destination, or keep a console open."
_UNHEARD_SECONDS = 5
_LAST_DELIVERY_SECONDS = 3.0


class Reporter(Protocol):
    """A part of the box that is not the desk's, but whose troubles guards should see."""

    @property
    def problem(self) -> str | None: ...

    @property
    def warning(self) -> str | None: ...

    @property
    def audience(self) -> int: ...


class Office(Collector):
    def __init__(self, desk: Desk) -> None:
        self.desk = desk
        self.reporters: list[Reporter] = []
        self._retention = RetentionJob(desk.ledger, desk.deleter)
        self._couriers: list[Thread] = []
        self._unheard = 0

    @contextmanager
    def open(self, link: Link) -> Iterator[None]:
        desk, stop, crew = self.desk, Flag(), self.desk.watch.crew
        desk.dispatch.link = link
        desk.resume()
        desk.watch.metrics.registry.register(self)
        chores = {desk.resume: 0, self._sweep: upkeep.SWEEP_SECONDS, self._count_audience: 0}
        with upkeep.keeping(desk.ledger, crew, chores):
            clerk = crew.start("desk", partial(desk.run, stop))
            self._staff(desk.dispatch.outboxes.values())
            try:
                yield
            finally:
                desk.resume()  # The last chance for a store that could not be read so far.
                stop.set()
                clerk.join(10)
                self._finish_deliveries()

    def configure(self, settings: Settings) -> None:
        self.desk.configure(settings)
        self._staff(self.desk.dispatch.configure(settings))

    @property
    def audience(self) -> int:
        """How many destinations and open consoles an alert would go to."""
        elsewhere = sum(reporter.audience for reporter in self.reporters)
        return len(self.desk.dispatch.destinations) + len(self.desk.listeners) + elsewhere

    def warnings(self) -> list[str]:
        """What someone should know, though all works as it was set up."""
        unheard = not self.audience and NOBODY_TO_TELL
        own = [self._retention.warning, self.desk.silences.warning, *self.desk.dispatch.warnings]
        own += self.desk.watch.list_warnings()
        others = [reporter.warning for reporter in self.reporters]
        return [text for text in (unheard, *own, *others) if text]

    def problems(self) -> list[str]:
        """Why an alert might not arrive, or its evidence not be kept."""
        desk = self.desk
        undelivered = [
            f"Alerts are not reaching {outbox.name}: {outbox.problem}"
            for outbox in desk.dispatch.outboxes.values()
            if outbox.problem
        ]
        unset = not wall_clock.is_plausible() and "The box's clock is not set, so times are wrong."
        storage = [*desk.ledger.problems, desk.recorder.shelf.problem, self._retention.problem]
        others = [reporter.problem for reporter in self.reporters]
        return [problem for problem in (*undelivered, *storage, *others, unset) if problem]

    def collect(self) -> Iterator[Metric]:
        sent = CounterMetricFamily("fracas_notifications", "Attempts.", labels=["sink", "outcome"])
        waiting = GaugeMetricFamily(
            "fracas_notifications_waiting", "Not yet sent.", labels=["sink"]
        )
        dead_letters = GaugeMetricFamily(
            "fracas_notifications_dead_letters", "Rejected by the destination.", labels=["sink"]
        )
        for outbox in self.desk.dispatch.outboxes.values():
            dead_letters.add_metric([outbox.name], outbox.dead_letter_count)
            for outcome in ("delivered", "failed", "dropped"):
                sent.add_metric([outbox.name, outcome], getattr(outbox, outcome))
            waiting.add_metric([outbox.name], outbox.waiting)
        yield from (sent, waiting, dead_letters)
        silenced = GaugeMetricFamily(
            "fracas_camera_silenced", "1 while fights raise no alert.", labels=["camera", "reason"]
        )
        for camera in self.desk.feeds:
            current_reason = self.desk.silences.reason(camera)
            for reason in ("muted", "schedule"):
                silenced.add_metric([camera, reason], reason == current_reason)
        yield silenced
        yield GaugeMetricFamily("fracas_audience", "Destinations and open consoles.", self.audience)
        yield GaugeMetricFamily("fracas_problems", "Other than cameras'.", len(self.problems()))
        free = None
        with suppress(OSError):
            free = get_free_bytes(self.desk.ledger.store)
        yield GaugeMetricFamily("fracas_storage_free_bytes", "On the data folder's disk.", free)

    def _staff(self, outboxes: Iterable[Outbox]) -> None:
        self._couriers = [courier for courier in self._couriers if courier.is_alive()] + [
            self.desk.watch.crew.start(f"to {outbox.name}", partial(outbox.run, self.desk.sights))
            for outbox in outboxes
        ]

    def _finish_deliveries(self) -> None:
        for outbox in self.desk.dispatch.outboxes.values():
            outbox.stop()
        deadline = time.monotonic() + _LAST_DELIVERY_SECONDS
        self.desk.recorder.close()
        for courier in self._couriers:
            courier.join(max(deadline - time.monotonic(), 0))

    def _count_audience(self) -> None:
        self._unheard = 0 if self.audience else self._unheard + 1
        if self._unheard == _UNHEARD_SECONDS:
            log.warning(NOBODY_TO_TELL)

    def _sweep(self) -> None:
        if self.desk.silences.mutes():
            self.desk.store_mutes()  # Without a clock, only this says how much of a mute is left.
        self._retention.sweep(self.desk.settings.evidence)
