"""The thread that stores cameras' scores, follows calibrations and ends trials."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event as Flag

from fracas.calibration.adaptation import Adaptation
from fracas.errors import ConfigError, StoreError
from fracas.evidence.verdicts import read_verdicts
from fracas.incidents.calibration import Proposal
from fracas.service.events import Events
from fracas.tuning.camera import Tuning
from fracas.tuning.store import Calibration, TuningStore

log = logging.getLogger(__name__)

TRIAL_ALARMS_PER_DAY = 1.0
_POLL_SECONDS = 2.0
# Seldom, to spare a Jetson's SD card.
_SAVE_SECONDS = 60.0


class Tuner:
    """A failing disk is logged, and never stops an alert."""

    def __init__(self, data_directory: Path, events: Events) -> None:
        self._data_directory = data_directory
        self._store = TuningStore(data_directory)
        self._events = events
        self._tunings: list[Tuning] = []
        self._on_trial: list[Tuning] = []
        self._reported: set[str] = set()

    def add(self, tuning: Tuning) -> None:
        self._tunings.append(tuning)
        with self._surviving():
            tuning.load(self._store)
        if left := tuning.trial_seconds_left:
            self._on_trial.append(tuning)
            log.warning(
                "%s is on trial, and raises NO ALERTS for %.1f more hours.",
                tuning.name,
                left / 3600,
            )

    def remove(self, tuning: Tuning) -> None:
        self._tunings = [other for other in self._tunings if other is not tuning]
        self._on_trial = [other for other in self._on_trial if other is not tuning]
        with self._surviving():
            tuning.save(self._store)

    def calibrate(self, tuning: Tuning, per_day: float) -> Proposal:
        """Sets the threshold, if its scores so far are enough to find one."""
        if tuning.fixed_threshold:
            raise ConfigError(f"{tuning.name} has its own `threshold`. Remove that first.")
        found = self._propose_threshold(tuning, per_day)
        if found.outcome == "found":
            self._store.set_calibration(tuning.name, Calibration(tuning.setup, found.threshold))
        return found

    def fit_head(self, tuning: Tuning, should_apply: bool) -> Adaptation:
        head = tuning.require_head()
        tuning.save(self._store)
        verdicts = read_verdicts(self._data_directory, tuning.name)
        store = self._store.adaptation
        return head.fit(
            store, verdicts.false_ids, verdicts.real_ids, tuning.threshold, should_apply
        )

    def undo_head(self, tuning: Tuning) -> None:
        tuning.require_head().undo(self._store.adaptation)

    def _propose_threshold(self, tuning: Tuning, per_day: float) -> Proposal:
        tuning.save(self._store)
        verdicts = read_verdicts(self._data_directory, tuning.name)
        return tuning.proposal(self._store, per_day, verdicts.real_ids)

    def run(self, stop: Flag) -> None:
        saved_at = time.monotonic()
        while not stop.wait(_POLL_SECONDS):
            with self._surviving():
                calibrations = self._store.calibrations()
                for tuning in self._tunings:
                    tuning.apply(calibrations.get(tuning.name))
            self._sync_heads()
            self._end_trials()
            if time.monotonic() - saved_at >= _SAVE_SECONDS:
                saved_at = time.monotonic()
                self._save()
        self._sync_heads()
        self._end_trials()
        self._save()

    def _sync_heads(self) -> None:
        for tuning in self._tunings:
            if tuning.head:
                with self._surviving():
                    tuning.head.save_incidents(self._store.adaptation)
                    tuning.head.load(self._store.adaptation)

    def _save(self) -> None:
        with self._surviving():
            for tuning in self._tunings:
                tuning.save(self._store)
            self._reported.clear()

    def _end_trials(self) -> None:
        for tuning in [tuning for tuning in self._on_trial if not tuning.trial_seconds_left]:
            self._on_trial = [other for other in self._on_trial if other is not tuning]
            threshold, advice = None, "Its scores could not be stored, so there is no proposal."
            with self._surviving():
                found = self._propose_threshold(tuning, TRIAL_ALARMS_PER_DAY)
                threshold = found.threshold
                advice = f"Proposed threshold: {threshold:.2f}.\n{found.explain()}"
                if found.outcome == "found":
                    advice += "\nTo accept it, run `fracas calibrate` for this camera."
                if tuning.head and found.usual_alarms:
                    advice += "\nTo teach the verifier these false alarms, run `fracas learn`."
            self._events.announce(
                "trial.ended", camera=tuning.name, threshold=threshold, advice=advice
            )

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except (StoreError, ConfigError) as error:
            if str(error) not in self._reported:
                log.error("%s Alerts go on, but calibrations and trials are not kept.", error)
            self._reported.add(str(error))
