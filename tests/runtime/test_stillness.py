"""Resting the model on still scenes must cost no alert and delay none."""

import cv2
import numpy as np
import pytest

from fracas.inference.backend_name import BackendName
from fracas.inference.model import load_model
from fracas.inference.scorer import Scorer
from fracas.inference.selection import open_backend
from fracas.video.files import read_frames
from fracas.video.picture import resize
from fracas.video.sampling import Frame, Tick

STILL_STEPS = 70


def scored(model, pictures, skip_still, late=False):
    scorer = Scorer(model.info, open_backend(model, BackendName.CPU).new_state(), skip_still)
    frames = (Frame(Tick(i / 10, min(i, 1)), pixels) for i, pixels in enumerate(pictures))
    scores = [score for frame in frames for score in scorer.score(frame, late)]
    assert all(score.complete for score in scores[STILL_STEPS - 10 :])
    return np.array([score.value for score in scores]), len(pictures) - scorer.frames_modelled


def with_noise_and_a_clock(pictures, noise):
    random = np.random.default_rng(0)
    for step, picture in enumerate(pictures):
        noisy = (picture + random.normal(0, noise, picture.shape)).clip(0, 255).astype(np.uint8)
        yield cv2.putText(noisy, f"03:00:{step // 10:02}", (5, 180), 0, 0.4, (255, 255, 255))


@pytest.mark.parametrize(
    ("name", "shrink", "noise"),
    [("default", 1, 0), ("default", 4, 2), ("default", 2, 6), ("mdcn-rgb", 1, 2)],
)
def test_scores_after_waking_are_those_without_rest(name, shrink, noise, scene):
    model = load_model(name)
    width, height = model.info.size
    fight = []
    for frame in list(read_frames(scene, model.info.view, 10))[50:90]:
        fight.append(picture := np.full_like(frame.pixels, 140))
        small = resize(frame.pixels, (width // shrink, height // shrink))
        picture[: len(small), : small.shape[1]] = small
    pictures = list(with_noise_and_a_clock([fight[0]] * STILL_STEPS + fight, noise))
    (rested, skipped), (unrested, _) = (scored(model, pictures, skip) for skip in (True, False))
    assert rested[STILL_STEPS + 4 :] == pytest.approx(unrested[STILL_STEPS + 4 :], abs=1e-5)
    assert rested[STILL_STEPS - 1] == rested[STILL_STEPS - 5]
    assert skipped > 1 or 2 * model.info.memory > STILL_STEPS
    assert unrested[: STILL_STEPS + 4].max() < model.info.threshold

    hurried, passed_over = scored(model, pictures, True, late=True)
    assert hurried == pytest.approx(rested, abs=0.07)
    crossings = [np.argmax(scores >= model.info.threshold) for scores in (hurried, rested)]
    assert min(crossings) > STILL_STEPS
    assert np.ptp(crossings) <= 1
    assert (passed_over > skipped + 10) == (name == "default")
