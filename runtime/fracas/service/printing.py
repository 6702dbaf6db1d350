"""The service's standard output: each event, and now and then each camera's rates."""

import logging
import sys
import time
from datetime import datetime

from fracas.service.events import Event
from fracas.service.watch import Watch
from fracas.system.standard_streams import QueuedStream

log = logging.getLogger(__name__)


class Printer:
    audience = 0
    warning = None

    def __init__(self, watch: Watch, as_json: bool, report_seconds: float) -> None:
        self._watch, self._as_json, self._report_seconds = watch, as_json, report_seconds
        self._report_at: float | None = None

    @property
    def problem(self) -> str | None:
        return sys.stdout.problem if isinstance(sys.stdout, QueuedStream) else None

    def show(self, event: Event | None) -> None:
        if event:
            print(event.to_json() if self._as_json else event.to_line(), flush=True)
        now = time.monotonic()
        self._report_at = self._report_at or now + min(self._report_seconds, 5)
        if now >= self._report_at and not self._watch.stop.is_set():
            self._report_at = now + self._report_seconds
            self._report_rates()

    def finish(self) -> None:
        while not (unread := self._watch.events.unread).empty():
            self.show(unread.get())

    def _report_rates(self) -> None:
        for status in self._watch.cameras():
            if status.state == "ended":
                continue
            detail = status.problem or f"score {status.score or 0:.2f}"
            if status.trial_seconds_left:
                detail += f", NOT ALERTING for {status.trial_seconds_left / 3600:.1f} h of trial"
            if status.calibration == "void":
                detail += ", calibration void"
            rates = f"{status.fps:.1f} FPS in, {status.scored_fps:.1f} scored"
            if self._as_json:
                log.info("%s: %s, %s", status.name, rates, detail)
            else:
                now = f"{datetime.now():%Y-%m-%d %H:%M:%S}"
                print(f"{now} status {status.name}: {rates}, {detail}", flush=True)
