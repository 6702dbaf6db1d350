import pytest

from rigs.storage import BoxStorage, use_fake_clock


@pytest.fixture
def clock():
    with use_fake_clock() as fake_clock:
        yield fake_clock


@pytest.fixture
def storage(tmp_path, clock):
    return BoxStorage(tmp_path / "site", clock)
