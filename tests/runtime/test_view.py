"""Regions, masks, and the change between frames."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fracas.inference.change import change_between
from fracas.video.picture import Picture
from fracas.video.view import View

SIZE = (320, 192)


def upright(luma, turns=0):
    stored = np.ascontiguousarray(np.rot90(luma, -turns))
    chroma = np.full_like(stored[::2, ::2], 128)
    return Picture((stored, chroma, chroma), None, True, turns)


@pytest.fixture(scope="module")
def wall():
    blots = np.random.default_rng(0).integers(30, 200, (30, 48), np.uint8)
    return cv2.resize(blots, (360, 230), interpolation=cv2.INTER_CUBIC)


@given(st.integers(0, 3), st.booleans(), st.integers(0, 5), st.integers(0, 5))
def test_a_region_shows_its_part_of_the_upright_picture(turns, colour, column, row):
    luma = np.zeros((360, 640), np.uint8)
    luma[36 * row : 36 * row + 180, 64 * column : 64 * column + 320] = 200
    region = (column / 10, row / 10, column / 10 + 0.5, row / 10 + 0.5)
    pixels = View(SIZE, colour, region).of(upright(luma, turns))
    assert pixels.shape[:2] == SIZE[::-1]
    assert (pixels[1:-1, 1:-1] == 200).all()


def test_a_mask_is_placed_on_the_whole_picture_even_with_a_region():
    triangle = ((0.5, 0), (0.75, 0), (0.5, 1))
    view = View(SIZE, False, (0.5, 0, 1, 1), (triangle,))
    pixels = view.of(upright(np.zeros((360, 640), np.uint8)))
    assert (pixels[5, 150], pixels[5, 170], pixels[185, 20]) == (128, 0, 0)
    assert view.visible_share == pytest.approx(0.75, abs=0.02)


def test_masking_leaves_the_decoders_picture_alone():
    picture = upright(np.zeros(SIZE[::-1], np.uint8))
    View(SIZE, False, masks=(((0, 0), (1, 0), (1, 1)),)).of(picture)
    assert not picture.planes[0].any()


def test_a_spot_surrounds_the_peak_and_is_given_on_the_whole_picture():
    where = np.zeros((4, 10), np.float32)
    where[1, 2:4], where[3, 9] = (5, 4.5), 4.9
    assert View(SIZE, region=(0.5, 0, 1, 1)).spot(where) == (0.6, 0.25, 0.7, 0.5)


@pytest.mark.parametrize(
    "upset",
    [
        lambda wall: wall[3:195, 5:325],
        lambda wall: cv2.convertScaleAbs(wall[:192, :320], alpha=0.6, beta=20),
        lambda wall: cv2.convertScaleAbs(wall[2:194, 2:322], alpha=1.2),
    ],
    ids=["shake", "lights", "both"],
)
def test_shake_and_lighting_are_no_change_but_a_person_is(upset, wall):
    before, now = wall[:192, :320].copy(), upset(wall).copy()
    now[80:120, 150:165] = 0
    change = change_between(before, now, 1)
    assert np.median(change[85:115, 153:162]) < -1
    change[75:125, 145:170] = 0
    assert np.mean(np.abs(change) > 0.5) < 0.03


def test_a_large_person_is_not_taken_for_the_camera_moving(wall):
    before, now = wall[:192, :320].copy(), wall[:192, :320].copy()
    now[:, 100:220] = before[:, 95:215]
    change = change_between(before, now, 1)
    assert not change[:, :95].any()
    assert np.abs(change[:, 100:220]).mean() > 0.5
