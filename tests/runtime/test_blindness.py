"""Cameras that cannot see, and rooms that only look like it."""

from itertools import islice

import cv2
import numpy as np
import pytest

from fracas.service.lookout import Blindness
from fracas.video import health
from fracas.video.files import read_frames
from fracas.video.view import View
from rigs.product import configuration, ffmpeg, running, wait_for


@pytest.fixture(scope="module")
def moving(scene):
    return [frame.pixels for frame in read_frames(scene, View(health.SIZE, False), 10)][45:95]


def noisy(pictures, sigma):
    random = np.random.default_rng(0)
    return [(p + random.normal(0, sigma, p.shape)).clip(0, 255).astype(np.uint8) for p in pictures]


def with_clock(pictures):
    return [
        cv2.putText(p.copy(), f"03:00:{i:02}", (200, 170), 0, 0.4, (255,))
        for i, p in enumerate(pictures)
    ]


def held(pictures):
    return pictures + pictures[-1:] * 20


@pytest.mark.parametrize(
    ("make", "fault"),
    [
        (lambda room, _: held(noisy([room] * 30, 2)), "frozen"),
        (lambda room, _: held(with_clock([room] * 30)), "frozen"),
        (lambda room, _: [room] * 50, None),
        (lambda _, moving: held(moving), None),
        (lambda room, _: with_clock([room] * 50), None),
        (lambda room, _: noisy([room * 0.1] * 50, 3), None),
        (lambda room, _: noisy([room * 0.3] * 30, 3) + [room] * 20, None),
        (lambda room, _: [room * 0] * 20, "covered"),
        (lambda room, _: with_clock(noisy([room * 0 + 20] * 20, 5)), "covered"),
        (lambda room, _: noisy([room * 0 + np.linspace(90, 200, 320)] * 20, 2), "covered"),
    ],
    ids=[
        "noise stops",
        "clock stops",
        "clean and still",
        "people leave",
        "clock",
        "dim",
        "lights on",
        "black",
        "taped",
        "painted",
    ],
)
def test_what_a_picture_says(make, fault, moving):
    watcher = health.PictureHealth()
    seen = [watcher.see(picture) for picture in make(moving[0], moving)]
    assert seen[-10:] == [fault] * 10
    assert fault or set(seen) == {None}


def test_real_cameras_are_not_called_covered_even_when_dim(footage):
    for video in sorted((footage / "scvd/train").rglob("*.mp4"))[::5]:
        picture = next(islice(read_frames(video, View(health.SIZE, False), 10), 20, None)).pixels
        assert health.PictureHealth().see(noisy([picture * 0.2], 2)[0]) is None, video


@pytest.mark.parametrize(
    ("seconds", "changes"),
    [("x" * 15 + "." * 60, 0), ("x" * 25 + "." * 5, 2), (("x" * 8 + "..") * 9, 1)],
)
def test_a_brief_outage_is_no_alert_but_a_flapping_camera_is(seconds, changes):
    blindness = Blindness(20)
    assert (
        sum(blindness.update(second == "x", 1) for second in seconds * (1 if changes else 3))
        == changes
    )


def test_field_16_the_service_reports_covered_and_frozen_cameras_and_their_recovery(
    scene, tmp_path
):
    still = "trim=end_frame=1,tpad=stop_mode=clone:stop_duration=30,scale=320:180"
    filters = {
        "covered": f"{still},lutyuv=y=16:enable='lt(t,6)'",
        "frozen": f"{still},noise=alls=8:allf=t,trim=end=14,tpad=stop_mode=clone:stop_duration=20",
        "quiet": still,
    }
    cameras = [
        {
            "name": name,
            "source": ffmpeg(
                "-i", scene, "-vf", vf, "-preset", "ultrafast", "-g", 30, tmp_path / f"{name}.mp4"
            ),
        }
        for name, vf in filters.items()
    ]
    with running("--config", configuration(tmp_path, cameras=cameras, blind_seconds=3)) as service:
        wait_for(lambda: service.events("camera.frozen", "frozen"), 40)
        wait_for(lambda: service.get("/healthz").status_code == 503)
        blind = service.get("/api/incidents?kind=blind").json()
    assert [(r["camera"], r["kind"], bool(r["ended"])) for r in blind] == [
        ("frozen", "frozen", False),
        ("covered", "covered", True),
    ]
