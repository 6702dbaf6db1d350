"""Prometheus metrics."""

import time
from collections import deque
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from threading import Lock
from typing import Any, TypeVar

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Info,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.metrics import MetricWrapperBase
from prometheus_client.registry import Collector

from fracas.board import Board

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 1.5, 2.5, 5, 10)
_RATE_SECONDS = 5.0

Kind = TypeVar("Kind", bound=MetricWrapperBase)

disable_created_metrics()


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(BoardCollector(Board()))

        self._by_camera: list[MetricWrapperBase] = []

        def family(kind: type[Kind], name: str, meaning: str, *labels: str, **more: Any) -> Kind:
            made = kind(name, meaning, ["camera", *labels], "fracas", registry=registry, **more)
            self._by_camera.append(made)
            return made

        counter, gauge = partial(family, Counter), partial(family, Gauge)
        histogram = partial(family, Histogram, buckets=_SECONDS)
        self.received = counter("frames_received", "Frames decoded.")
        self.scored = counter("frames_scored", "Frames that got a score.")
        self.modelled = counter("frames_modelled", "Frames for which the model had to run.")
        self.dropped = counter("frames_dropped", "Frames that should have been scored.", "reason")
        self.reconnects = counter("reconnects", "Connections that failed or broke.")
        self.incidents = counter("incidents", "Incidents started.")
        self.unwatched = counter("unwatched_seconds", "Time in which the camera was not scored.")
        self.up = gauge("camera_up", "1 while frames arrive.")
        self.watched = gauge("camera_watched", "1 while a fight would be noticed.")
        self.received_fps = gauge("camera_fps", "Frames decoded a second.")
        self.scored_fps = gauge("scored_fps", "Frames scored a second.")
        self.last_frame = gauge("last_frame_timestamp_seconds", "When the last frame was decoded.")
        self.score = gauge("score_ratio", "The latest score.")
        self.threshold = gauge("threshold_ratio", "The score that starts an incident.")
        self.void = gauge("calibration_void", "1 if it was calibrated for another model or view.")
        self.trial = gauge("trial_remaining_seconds", "Until the camera begins to raise alerts.")
        self.inference = histogram("inference_duration_seconds", "Flow and model, for one frame.")
        self.frame_age = histogram("frame_age_seconds", "From a frame's arrival to its score.")
        self.verifications = counter("verifications", "Candidates decided.", "outcome")
        self.verification_duration = histogram(
            "verification_duration_seconds", "From a candidate to its decision, waiting included."
        )
        self.overloaded = Gauge(
            "fracas_overloaded", "1 while cameras take turns.", registry=registry
        )
        self.capacity = Gauge(
            "fracas_capacity_cameras", "Busy cameras like these that fit here.", registry=registry
        )
        self._build = Info("fracas_build", "What is running.", registry=registry)

    def forget(self, camera: str) -> None:
        for family in self._by_camera:
            family.remove_by_labels({"camera": camera})

    def describe(self, model: str, backend: str, precision: str) -> None:
        self._build.info(
            {
                "version": version("fracas"),
                "model": model,
                "backend": backend,
                "precision": precision,
            }
        )


class BoardCollector(Collector):
    """Reads the board's sensors at each scrape, and leaves out those that it lacks."""

    def __init__(self, board: Board) -> None:
        self._board = board

    def collect(self) -> Iterator[GaugeMetricFamily]:
        heat = GaugeMetricFamily("fracas_temperature_celsius", "By sensor.", labels=["sensor"])
        for sensor, celsius in self._board.temperatures().items():
            heat.add_metric([sensor], celsius)
        yield heat
        for name, meaning, value in (
            ("fracas_gpu_load_ratio", "How busy the GPU is.", self._board.gpu_load()),
            ("fracas_input_power_watts", "What the board draws.", self._board.input_watts()),
        ):
            yield GaugeMetricFamily(name, meaning, value)


class RateMeter:
    """Events a second over the last few seconds; falls to 0 when they stop."""

    def __init__(self) -> None:
        self._moments: deque[float] = deque(maxlen=2000)
        self._first: float | None = None
        self._lock = Lock()

    def mark(self) -> None:
        with self._lock:
            self._moments.append(now := time.monotonic())
            self._first = self._first or now

    def per_second(self) -> float:
        with self._lock:
            now = time.monotonic()
            since = max(now - _RATE_SECONDS, self._first or now)
            return sum(moment > since for moment in self._moments) / max(now - since, 0.5)
