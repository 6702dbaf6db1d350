"""How a model's decisions stand up to what happens to real cameras. See docs/evaluation.md.

The changed copies come from ffmpeg's filters, which share nothing with training's augmentation.
"""

import argparse
import hashlib
import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from fracas.board import core_count
from fracas.errors import FracasError
from fracas.files import cache_folder
from fracas.inference.backend_name import BackendName
from fracas.inference.model import load_model
from fracas.video.files import duration_of
from fracas_export.architecture import FIGHT
from fracas_export.evaluation import deployed
from fracas_export.evaluation.footage import Video
from fracas_export.evaluation.results import ALL_SETS
from fracas_export.training import dataset

_LATER = "enable='gte(t,{half})'"
_STREAKS = "scale=iw:ih/12,lutyuv=y=100,noise=c0s=45:allf=t,lutyuv=y='gt(val,165)*90':u=0:v=0"
CALM_CHANGES = {
    "infrared switch": f"hue=s=0:{_LATER},eq=brightness=0.12:contrast=1.3:gamma=1.4:{_LATER}",
    "lights on": "lutyuv=y=16+(val-16)*0.3:enable='lt(t,{half})'",
    "lights off": f"lutyuv=y=16+(val-16)*0.3:{_LATER}",
    "shake": "crop=iw-16:ih-16:8+4*sin(23*t)+3*sin(41*t):8+4*sin(29*t)+3*sin(53*t):exact=1",
    "pan": "split[a][b];[b]hflip[c];[a][c]hstack,crop=iw/2:ih:t*ow/12:0:exact=1",
    "rain": f"split[a][b];[b]{_STREAKS}[s];[s][a]scale2ref[r][p];[p][r]blend=c0_mode=screen",
    "sensor noise": "noise=alls=20:allf=t",
    "frozen, then resumed": "select='not(between(t,{half}-0.5,{half}+0.5))',fps=25",
}
FIGHT_CHANGES = {
    "greyscale": "hue=s=0",
    "just after the lights come on": "lutyuv=y=16+(val-16)*0.3:enable='lt(t,0.3)'",
}
FORMATS = {f"{fps} FPS": f"fps={fps}" for fps in (10, 15, 30)}
FORMATS |= {f"{height}p": f"scale=-2:{height}" for height in (360, 1080)}
NO_SCENE = {
    "black": "color=black:640x360",
    "snow": "color=gray:640x360,noise=alls=100:allf=t,hue=s=0",
    "colour bars": "smptebars=640x360",
}
_SPLICED_SECONDS = 4
# Of the frames between keyframes, one in eight has a damaged byte in each 500.
_LOSS = "noise=amount='500*not(key)*eq(mod(n,8),5)'"


@dataclass(frozen=True)
class Studio:
    """Makes changed copies, and keeps them for the next run."""

    folder: Path

    def made(self, *arguments: object, suffix: str = ".mp4") -> Path:
        words = [str(argument) for argument in arguments]
        path = self.folder / (hashlib.sha256(ascii(words).encode()).hexdigest()[:24] + suffix)
        if not path.exists():
            partial = path.with_name(f"partial-{path.name}")
            encode = ["-an", "-c:v", "libx264", "-preset", "superfast", "-pix_fmt", "yuv420p"]
            command = [
                "ffmpeg",
                "-v",
                "fatal",
                "-y",
                *words,
                *encode,
                "-threads",
                "1",
                str(partial),
            ]
            subprocess.run(command, stdin=subprocess.DEVNULL, check=True)
            partial.replace(path)
        return path

    def filtered(self, clip: Path, filters: str) -> Path:
        half = (duration_of(clip) or 0) / 2
        return self.made("-i", clip, "-filter_complex", filters.format(half=half))

    def smeared(self, clip: Path) -> Path:
        lossy = self.made("-i", clip, "-g", 25, "-bf", 0, "-bsf:v", _LOSS, suffix=".ts")
        return self.made("-max_error_rate", 1, "-i", lossy)

    def spliced(self, clips: Sequence[Path]) -> Path:
        inputs = [word for clip in clips for word in ("-t", _SPLICED_SECONDS, "-i", clip)]
        alike = [f"[{i}]scale=640:360,setsar=1,fps=25[v{i}];" for i in range(len(clips))]
        names = "".join(f"[v{i}]" for i in range(len(clips)))
        return self.made(*inputs, "-filter_complex", f"{''.join(alike)}{names}concat={len(clips)}")


def alerts(model: str, videos: Sequence[Path]) -> list[bool]:
    command = [
        sys.executable,
        "-m",
        "fracas",
        "scan",
        "--json",
        "--model",
        model,
        *map(str, videos),
    ]
    output = subprocess.check_output(command, text=True)
    return [json.loads(line)["fight"] for line in output.splitlines()]


def measure(model: str, clips: Sequence[dataset.Clip], studio: Studio) -> Iterator[tuple[str, str]]:
    paths = [clip.path for clip in clips]
    decided = dict(zip(paths, alerts(model, paths), strict=True))
    fights = [clip.path for clip in clips if clip.label == FIGHT]
    quiet = [clip.path for clip in clips if clip.label != FIGHT and not decided[clip.path]]
    caught = [path for path in fights if decided[path]]
    if not quiet or not caught:
        raise FracasError("This needs fights that alert and calm clips that do not. Add footage.")

    def kept(originals: Sequence[Path], copies: Iterator[Path]) -> str:
        now = zip(originals, alerts(model, list(copies)), strict=True)
        return f"{sum(decided[path] == alert for path, alert in now)} of {len(originals)}"

    def others(index: int, count: int) -> list[Path]:
        return [quiet[(index + 7 * step) % len(quiet)] for step in range(count)]

    with ThreadPoolExecutor(core_count()) as pool:
        for title, originals, changes in (
            ("Still quiet", quiet, CALM_CHANGES),
            ("Still alerts", caught, FIGHT_CHANGES),
            ("Same decision", paths, FORMATS),
        ):
            for name, filters in changes.items():
                copies = pool.map(studio.filtered, originals, [filters] * len(originals))
                yield f"{title}: {name}", kept(originals, copies)
        yield "Still quiet: packet loss", kept(quiet, pool.map(studio.smeared, quiet))
        controls = pool.map(studio.spliced, (others(i, 3) for i in range(len(quiet))))
        yield "Still quiet: two cuts between calm clips", kept(quiet, controls)
        orders = [[others(i, 2)[0], fight, others(i, 2)[1]] for i, fight in enumerate(fights)]
        videos = list(map(_with_its_fight, pool.map(studio.spliced, orders), orders))
    blank = [studio.made("-f", "lavfi", "-t", 10, "-i", source) for source in NO_SCENE.values()]
    yield f"Quiet: {', '.join(NO_SCENE)}", f"{alerts(model, blank).count(False)} of {len(blank)}"
    site = deployed.evaluate(model, load_model(model), videos, BackendName.AUTO, None).site[
        ALL_SETS
    ]
    delay = site.median_seconds_to_alert
    yield "Calm, fight, calm: median time to alert", "never" if delay is None else f"{delay:.2f} s"
    if site.alerted and (delay := site.median_seconds_when_alerted) is not None:
        yield (
            "Calm, fight, calm: alerted",
            f"{site.alerted.value:.0%}, after a median {delay:.2f} s",
        )
    yield "Calm, fight, calm: false alarms", f"{site.false_alarms} in {site.fights} videos"


def _with_its_fight(video: Path, parts: Sequence[Path]) -> Video:
    before, fight = (min(duration_of(part) or 0, _SPLICED_SECONDS) for part in parts[:2])
    return Video(video, "spliced", ((before, before + fight),))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="as for `fracas evaluate`")
    parser.add_argument("--model", default="default")
    parser.add_argument("--validation", type=Path, metavar="GROUPS", help="use held-back clips")
    parser.add_argument("--copies", type=Path, default=cache_folder() / "robustness")
    options = parser.parse_args()
    if options.validation:
        training = dataset.find_clips(options.folders, dataset.read_groups(options.validation))
        clips = sorted(dataset.hold_back(training), key=str)
    else:
        clips = dataset.find_clips(options.folders, {}, "test")
    options.copies.mkdir(parents=True, exist_ok=True)
    print("| Check | Result |\n|---|---|")
    for check, result in measure(options.model, clips, Studio(options.copies)):
        print(f"| {check} | {result} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (FracasError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"robustness.py: {error}")
