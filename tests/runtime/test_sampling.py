from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fracas.inference.inputs import InputMaker
from fracas.video.picture import Picture, resize
from fracas.video.sampling import Sampler

SIZE = (640, 360)


def ticks_for(times):
    sampler = Sampler(10)
    return [tick for time in times if (tick := sampler.offer(time, SIZE))]


@pytest.mark.parametrize("fps", [3, 5, 10, 12.5, 15, 20, 25, 29.97, 30, 60])
def test_every_frame_rate_gives_ten_steps_a_second(fps):
    ticks = ticks_for([*np.arange(0, 20, 1 / fps), 20])
    assert sum(tick.steps for tick in ticks) == 200
    assert [tick.fresh for tick in ticks].count(True) == 1


@given(st.floats(0, 1e6), st.lists(st.floats(0.001, 0.34), min_size=1, max_size=200))
def test_steps_keep_pace_with_uneven_timestamps(start, gaps):
    times = list(accumulate(gaps, initial=start))
    assert sum(t.steps for t in ticks_for(times)) == pytest.approx(10 * sum(gaps), abs=0.56)


def test_a_jittery_camera_at_the_analysis_rate_loses_no_frame():
    jitter = np.random.default_rng(0).uniform(-0.02, 0.02, 100)
    assert len(ticks_for(np.arange(100) / 10 + jitter)) == 100


@pytest.mark.parametrize(("time", "steps"), [(5.3, 3), (5.4, 0), (9, 0), (1, 0)])
def test_short_gaps_are_bridged_and_others_start_afresh(time, steps):
    assert ticks_for([5, time])[1].steps == steps


@given(st.sets(st.integers(1, 32)), st.sampled_from([-7200, 3600, 1e5]))
def test_single_frames_stamped_hours_off_are_left_out(wrong, error):
    ticks = ticks_for([n / 15 + error * (n % 3 == 0 and n // 3 in wrong) for n in range(106)])
    assert ([t.fresh for t in ticks].count(True), sum(t.steps for t in ticks)) == (1, 70)


def test_a_lasting_leap_starts_afresh_at_its_second_frame():
    ticks = ticks_for([5, 3600, 3600.1, 3600.2])
    assert [(tick.time, tick.steps) for tick in ticks] == [(5, 0), (3600.1, 0), (3600.2, 1)]


def test_a_change_of_size_starts_afresh():
    sampler = Sampler(10)
    sampler.offer(0, SIZE)
    assert sampler.offer(0.03, (352, 288)).fresh


def test_flow_is_scaled_by_the_real_time_between_frames():
    noise = np.random.default_rng(0).integers(0, 255, (30, 30, 3), np.uint8)
    texture = resize(noise, (224, 224))

    def flow(pixels, seconds):
        maker = InputMaker(["flow"], "dis")
        maker.make(texture, None)
        return np.median(maker.make(np.roll(texture, pixels, 1), seconds)["flow"][0, 0])

    assert flow(2, 0.05) == pytest.approx(flow(4, 0.1), rel=0.05)
    assert flow(4, 0.1) == pytest.approx(2 / 3, rel=0.05)


@pytest.mark.parametrize(
    ("yuv", "bt709", "full_range"),
    [((81, 90, 240), False, False), ((63, 102, 240), True, False), ((76, 85, 255), False, True)],
)
def test_red_is_red_in_every_matrix_and_range(yuv, bt709, full_range):
    planes = tuple(np.full((8, 8), value, np.uint8) for value in yuv)
    assert Picture(planes, bt709, full_range).to_rgb((4, 4))[0, 0].tolist() == pytest.approx(
        [254, 1, 1], abs=1
    )


def test_scaling_averages_and_loses_no_edge():
    picture = np.zeros((1080, 1920), np.uint8)
    picture[:, ::2], picture[:, -8:] = 200, 255
    small = resize(picture, (224, 224)).astype(int)
    assert np.abs(small[:, :-2] - 100).max() <= 1
    assert small[:, -1].min() > 200
