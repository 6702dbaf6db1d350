import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fracas.inference.crop import CropWindow, extract_crops, locate_crop
from fracas.video.picture import Picture
from fracas.video.view import View


def create_frames_with_two_moving_spots():
    frames = np.zeros((16, 192, 320), np.uint8)
    frames[::2, 30:60, 40:70] = 200
    frames[::2, 130:160, 250:280] = 200
    return list(frames)


@pytest.mark.parametrize(("cell", "expected"), [((1, 1), (55, 45)), ((4, 8), (265, 145))])
def test_the_crop_follows_the_motion_that_the_heat_map_selects(cell, expected):
    heat_map = np.full((6, 10), -8, np.float32)
    heat_map[cell] = 2
    window = locate_crop(create_frames_with_two_moving_spots(), heat_map)
    assert (320 * window.center_x, 192 * window.center_y) == pytest.approx(expected, abs=8)
    assert window.side < 0.35


@given(st.integers(2, 200), st.integers(2, 200), st.floats(0, 1), st.floats(0, 1), st.floats(0, 1))
def test_any_window_of_any_frame_gives_a_crop_of_the_requested_size(width, height, x, y, side):
    frames = [np.full((height, width), 7, np.uint8)] * 2
    crops = extract_crops(frames, CropWindow(x, y, side), (24, 16))
    assert crops.shape == (2, 16, 24)
    assert np.unique(crops).tolist() == [7]


def test_detail_frames_are_rotated_cropped_and_masked_like_the_first_stages():
    picture = Picture((np.full((1080, 1920), 255, np.uint8),), bt709=True, full_range=True)
    top_half = ((0, 0), (1, 0), (1, 0.5), (0, 0.5))
    view = View((320, 192), False, (0, 0, 0.5, 1), (top_half,), quarter_turns=1, keeps_detail=True)
    detail = view.extract_detail(picture)
    assert detail.shape == (960, 270)
    assert np.unique(detail[:470]).tolist() == [128]
    assert np.unique(detail[490:]).tolist() == [255]
