"""The real model and threads, slowed to a known capacity."""

import time
from itertools import count

import pytest

from fracas.errors import ModelError
from fracas.incidents.tracker import Rules
from fracas.inference.backend_name import BackendName
from fracas.inference.model import load_model
from fracas.inference.selection import open_backend
from fracas.service.watch import OVERLOADED, Post, Watch
from fracas.tuning.camera import Tuning
from fracas.video.connection_slots import ConnectionSlot
from fracas.video.feed import Feed
from fracas.video.files import read_frames
from fracas.video.logins import Login
from fracas.video.sampling import Frame, Tick


class Loop:
    """A live source that plays its pictures forwards and backwards."""

    ends = False

    def __init__(self, pictures):
        self.pictures = pictures + pictures[-2:0:-1]
        self.login = Login()
        self.slot = ConnectionSlot()

    def play(self, receiver, stop):
        began = time.monotonic()
        for step in count():
            if stop.wait(began + step / 10 - time.monotonic()):
                return
            receiver.decoded()
            frame = Frame(Tick(step / 10, min(step, 1)), self.pictures[step % len(self.pictures)])
            receiver.sampled(frame, time.monotonic())


class Slowed:
    def __init__(self, backend, seconds):
        self.backend, self.seconds, self.name = backend, seconds, backend.name

    def new_state(self):
        state = self.backend.new_state()
        step = state.step

        def slow_step(inputs):
            until, outputs = time.monotonic() + self.seconds, step(inputs)
            time.sleep(max(until - time.monotonic(), 0))
            return outputs

        state.step = slow_step
        return state


def tuning_for(name, model):
    return Tuning(name, model, model.info.view, Rules(model.info.threshold))


@pytest.fixture
def model():
    return load_model("motion")


@pytest.fixture
def pictures(model, scene):
    return [frame.pixels for frame in read_frames(scene, model.info.view, model.info.rate)]


def test_at_twice_the_capacity_fights_alert_and_calm_does_not(model, pictures, caplog, tmp_path):
    watch, alerted = Watch(model.info, "box", tmp_path, workers=1), []
    backend = Slowed(open_backend(model, BackendName.CPU), seconds=2 / 60)
    names, posts = ["calm 1", "calm 2", "fight 1", "calm 3", "calm 4", "fight 2"], []
    for name in names:
        source = Loop(pictures[45:95] if "fight" in name else pictures[:36])
        posts.append(Post(tuning_for(name, model), source, Feed()))
    watch.set_posts(names, posts, backend)
    deadline, problems = time.monotonic() + 35, []
    for event in watch.run():
        if event and event.type == "incident.started":
            alerted.append(event.data["camera"])
        if time.monotonic() > deadline and not watch.stop.is_set():
            problems = watch.problems()
            watch.stop.set()
    assert sorted(alerted) == ["fight 1", "fight 2"]
    assert OVERLOADED in problems
    assert caplog.text.count(OVERLOADED) == 1
    for camera in watch.cameras():

        def metric(name, camera=camera, **labels):
            return watch.metrics.registry.get_sample_value(name, {"camera": camera.name} | labels)

        assert (
            metric("fracas_frame_age_seconds_bucket", le="2.5")
            == metric("fracas_frames_scored_total")
            > 50
        )
        assert metric("fracas_frames_dropped_total", reason="overload") > 50
        assert metric("fracas_unwatched_seconds_total") > 5


def test_a_model_that_breaks_stops_the_service(model, pictures, tmp_path):
    class Broken(Slowed):
        def new_state(self):
            state = self.backend.new_state()
            step = state.step
            state.step = lambda inputs: {k: v * float("nan") for k, v in step(inputs).items()}
            return state

    watch = Watch(model.info, "box", tmp_path)
    backend = Broken(open_backend(model, BackendName.CPU), 0)
    watch.set_posts(["door"], [Post(tuning_for("door", model), Loop(pictures), Feed())], backend)
    with pytest.raises(ModelError, match="no number"):
        list(watch.run())
