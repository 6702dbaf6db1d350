import pytest
from hypothesis import settings

from fracas.inference.model import load_model_file
from fracas.video import drawn
from rigs.product import ROOT

settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

WEIGHTS_PATH = load_model_file("verifier").info.external_weights.path


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.delenv("FRACAS_WEIGHTS", raising=False)


@pytest.fixture
def verifier_weights(monkeypatch):
    """Without this fixture `default` runs its first stage alone, which keeps tests quick."""
    if not WEIGHTS_PATH.exists():
        pytest.skip("needs the verifier's weights; run `fracas fetch`")
    monkeypatch.setenv("FRACAS_WEIGHTS", str(WEIGHTS_PATH.parent))


@pytest.fixture(scope="session")
def footage():
    folder = ROOT.parent / "shared" / "footage"
    if not folder.is_dir():
        pytest.skip("needs the research footage, which is not part of this repository")
    return folder


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    """The demo's scene: calm, a fight, then calm again."""
    drawn.write_scene(path := tmp_path_factory.mktemp("drawn") / "scene.mp4")
    return path


@pytest.fixture(scope="session")
def short_scene(tmp_path_factory):
    drawn.write_scene(path := tmp_path_factory.mktemp("drawn") / "short.mp4", start=3, end=6)
    return path


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    root = tmp_path_factory.mktemp("clips")
    for seed in range(1, 5):
        drawn.write_scene(root / f"train/Fight/{seed}.mp4", seed, 5, 6.5)
        drawn.write_scene(root / f"train/NonFight/{seed}c.mp4", seed, 1, 2.5)
    return root


@pytest.fixture
def new_page():
    from rigs.browser import browsing

    with browsing() as opened:
        yield opened
