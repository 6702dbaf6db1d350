from fracas.service.capacity import Capacity


def run_for(capacity, cameras, frames_a_second):
    """Each camera costs 20 ms a second to decode, and each frame 3 ms in the model."""
    cpu = 0
    for second in range(25):
        frames = 10 * cameras if second < 2 else frames_a_second * cameras
        if frames:
            capacity.scored(frames, 0.003 * frames, 0.005 * frames)
        cpu += 0.02 * cameras + 0.003 * frames
        capacity.sample(second, cpu, cameras)
    return capacity.cameras


def test_still_scenes_do_not_flatter_the_capacity():
    busy, still = (run_for(Capacity(3, 10), 4, frames) for frames in (10, 0))
    assert 47 <= busy <= 48 and 47 <= still <= 48


def test_a_gpu_can_be_the_limit():
    assert run_for(Capacity(3, 10, on_gpu=True), 4, 10) == 16


def test_nothing_is_claimed_without_cameras():
    assert run_for(Capacity(3, 10), 0, 10) is None
