"""The manual's links lead somewhere, its messages are the product's, and its commands run."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from broker import CONSOLE, Broker
from fracas.inference.model import load_model
from fracas.tuning.store import TuningStore
from rigs.cameras import BARS, rtsp_server
from rigs.desk import box
from rigs.product import ROOT, configuration

PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
BLOCKS = {
    name: re.findall(r"```sh\n(.*?)```", path.read_text(), re.S) for name, path in PAGES.items()
}
# These take hours, root, a screen or a cluster, so only their words are checked.
NOT_RUN = re.compile(r"^(make|sudo|chromium|python benchmarks)|RWF-2000|train footage", re.M)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    for path in PAGES.values():
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
            target = path.parent / file if file else path
            assert target.exists() and (not anchor or anchor in anchors(target)), (
                path,
                file,
                anchor,
            )
    assert set(re.findall(r"docs/(\w+)\.md", PAGES["README"].read_text())) == PAGES.keys() - {
        "README"
    }


def test_every_message_in_the_troubleshooting_page_is_one_that_fracas_gives():
    files = [path for path in ROOT.glob("runtime/fracas/**/*.*") if path.suffix in (".py", ".js")]
    source = re.sub(r'"\s+f?"', "", "".join(path.read_text() for path in files))
    messages = re.findall(r"^\| `(.+?)` \|", PAGES["troubleshooting"].read_text(), re.M)
    assert len(messages) > 30
    assert [message for message in messages if message not in source] == []


def test_the_commands_that_are_not_run_name_real_targets_and_options():
    sources = [
        *ROOT.glob("deploy/*.sh"),
        *ROOT.glob("benchmarks/*.py"),
        ROOT / "export/fracas_export/commands.py",
    ]
    known = "".join(path.read_text() for path in sources).replace("_", "-")
    makefile = (ROOT / "Makefile").read_text()
    for block in (b for blocks in BLOCKS.values() for b in blocks if NOT_RUN.search(b)):
        if not re.search("chromium|kubectl", block):
            for option in re.findall(r" --([\w-]+)", block):
                assert re.search(rf"--{option}\b|\b{option}: Annotated", known), option
        for target in re.findall(r"^make (\S+)", block, re.M):
            assert f"\n{target}:" in makefile
        for file in re.findall(r"(?:deploy|benchmarks)/[\w/.]+", block):
            assert (ROOT / file).exists()


# A service is stopped once it is up, training is cut short, and what is installed already is not.
STAND_INS = f"""
set -e
pip() {{ grep -q "^$(tr -dc a-z <<<"$2") = " {shlex.quote(str(ROOT / "pyproject.toml"))}; }}
mosquitto_passwd() {{ command mosquitto_passwd -b "$@" password; }}
torchrun() {{ command torchrun --local-addr 127.0.0.1 "$@" --init motion --steps 2 --batch 4; }}
fracas() {{
  case $1 in
  run | fleet)
    {shlex.quote(sys.executable)} -m fracas "$@" --listen 127.0.0.1:0 --data served 2>log &
    until grep -q "console is at" log; do kill -0 $! || {{ cat log; return 1; }}; sleep 0.1; done
    kill $! && wait $! && rm log ;;
  train) [[ $* == *"--model verifier"* ]] || set -- "$@" --init motion --steps 2 --batch 4
    command fracas "$@" ;;
  calibrate) command fracas "$@" | grep "too little footage" ;;
  learn) command fracas "$@" 2>&1 | grep -E "nothing new to learn|no change to undo" ;;
  *) command fracas "$@" ;;
  esac
}}
"""


@pytest.fixture(scope="module")
def material(clips, tmp_path_factory):
    folder = tmp_path_factory.mktemp("material")
    shutil.copytree(clips / "train", folder / "my-clips")
    (folder / "recordings").mkdir()
    shutil.copy(folder / "my-clips/NonFight/1c.mp4", folder / "recordings/a.mp4")
    (folder / "fights.csv").write_text("path,start,end\nrecordings/a.mp4,0.5,1\n")
    return folder


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.slow] * (page == "training"))
        for page, blocks in BLOCKS.items()
        if not all(map(NOT_RUN.search, blocks))
    ],
)
def test_the_documented_commands_run(page, material, short_scene, tmp_path, request):
    if page in ("detection", "training", "tuning"):
        request.getfixturevalue("verifier_weights")
    folder = shutil.copytree(material, tmp_path / "site")
    script = "".join(block for block in BLOCKS[page] if not NOT_RUN.search(block))
    if page == "evaluation":
        shutil.copy(ROOT / "runtime/fracas/models/motion.onnx", folder / "site.onnx")
    with (
        rtsp_server({"stream2": BARS}, login=("viewer", "password")) as camera,
        Broker(tmp_path, []) as broker,
        box(folder) as site,
    ):
        if page == "tuning":
            judge_some(site, short_scene)
        yard = {"name": "yard", "source": f"rtsp://viewer:password@{camera.place}/stream2"}
        configuration(folder, broker=broker.login(CONSOLE)).rename(folder / "fleet.yaml")
        configuration(folder, cameras=[yard])
        for place, own in (
            ("rtsp://192.0.2.10", f"rtsp://viewer:password@{camera.place}"),
            ("@192.0.2.10", f"@{camera.place}"),
            ("/dev/video0", str(short_scene)),
            ("http://127.0.0.1:8470", f"--fail --noproxy '*' {site.url}"),
        ):
            script = script.replace(place, own)
        assert not re.search("(//|@)192", script)
        environment = os.environ | {
            "PATH": f"{sys.prefix}/bin:{os.environ['PATH']}",
            "GLOO_SOCKET_IFNAME": "lo",
        }
        if page == "api":
            (tmp_path / "data").mkdir()
            (tmp_path / "data/fracas").symlink_to(folder / "data")
            script = script.replace("\ncurl", "\nsleep 1.1; curl")
        result = subprocess.run(
            ["bash", "-xc", STAND_INS + script],
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
    assert result.returncode == 0, result.stdout[-1000:] + result.stderr[-3000:]


def judge_some(site, video):
    for verdict in ("real", "false"):
        stretch = {"camera": "door", "start": 0, "end": 2}
        added = site.admin.post("/api/incidents", params=stretch, content=video.read_bytes()).json()
        site.admin.post(f"/api/incidents/{added['id']}/verdict", json={"verdict": verdict})
    settings = site.desk.settings
    setup = settings.tuning(load_model("default"), None).setup
    TuningStore(settings.data).add_peaks("yard", setup, bytes(60), 0)
