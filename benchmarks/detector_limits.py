"""Measures the smallest fight, the share of scenery, and live latency. See docs/models.md."""

import argparse
import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from fracas.errors import FracasError
from fracas.files import cache_folder
from fracas.inference.model import Model, load_model
from fracas.inference.scorer import Scorer
from fracas.inference.selection import open_backend
from fracas.inference.verifier import Candidate, FrameRing, Verifier, open_verifier
from fracas.scan.scanner import scan_files
from fracas.video.files import read_frames
from fracas_export.architecture import FIGHT
from fracas_export.evaluation.clip_measures import measure_clips
from fracas_export.training import dataset
from robustness import Studio

SCALES = (0.7, 0.5, 0.35, 0.25)


def count_alerts(model: Model, paths: Sequence[Path]) -> int:
    traces = scan_files(paths, model, model.view)
    return sum(bool(trace.scores.max() >= model.threshold) for _, trace in traces)


def measure_shrunken_fights(model: Model, fights: Sequence[Path], studio: Studio) -> None:
    """Each picture is shrunk and padded back to its size, as if seen from further away."""
    print(
        f"Fights alerted at full size: {count_alerts(model, fights)} of {len(fights)}", flush=True
    )
    for scale in SCALES:
        filters = (
            f"scale=2*trunc(iw*{scale}/2):2*trunc(ih*{scale}/2):flags=area,"
            f"pad=2*trunc(iw/{scale}/2):2*trunc(ih/{scale}/2):-1:-1:gray"
        )
        copies = [studio.filtered(path, filters) for path in fights]
        print(f"At {scale:.0%} of their size: {count_alerts(model, copies)}", flush=True)


def find_strongest_candidate(model: Model, scorer: Scorer, path: Path) -> Candidate:
    assert model.verifier is not None
    ring = FrameRing(model.verifier.info.window)
    strongest = None
    for frame in read_frames(path, model.view, model.info.rate):
        ring.add(frame)
        for score in scorer.score(frame):
            if strongest is None or score.value > strongest.first_stage_score:
                strongest = Candidate(ring.get_frames(), score.where, score.value, False)
    assert strongest is not None
    return strongest


def measure_still_control(model: Model, verifier: Verifier, clips: Sequence[dataset.Clip]) -> None:
    """The verifier alone on the crop at the first stage's peak, with its last frame held still."""
    scorer = Scorer(model.info, open_backend(model).new_state())
    logits = []
    for clip in clips:
        candidate = find_strongest_candidate(model, scorer, clip.path)
        # The first stage's frames still move, so the crop stays where the motion was.
        last_detail = candidate.frames[-1].detail
        frames = [replace(frame, detail=last_detail) for frame in candidate.frames]
        logits.append(verifier.verify(replace(candidate, frames=frames)).logit)
    auc = measure_clips([clip.label == FIGHT for clip in clips], logits, 0).roc_auc
    if auc is None:
        raise FracasError("The still-frame control needs fights and calm clips. Add footage.")
    print(f"ROC-AUC from one still frame: {auc.value:.2f} ({auc.low:.2f} to {auc.high:.2f})")


def time_live_alert(path: Path, model_options: Sequence[str]) -> float | None:
    """Play one clip in real time, and return the seconds from its first frame to its alert."""
    with TemporaryDirectory() as data_directory:
        options = ["--json", "--listen", "127.0.0.1:0", "--data", data_directory, *model_options]
        command = [sys.executable, "-m", "fracas", "run", str(path), *options]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as service:
            assert service.stdout is not None
            timestamps = {}
            for event in map(json.loads, service.stdout):
                timestamps[event["type"]] = datetime.fromisoformat(event["timestamp"])
                if event["type"] == "incident.started":
                    service.kill()
                    return (timestamps[event["type"]] - timestamps["camera.online"]).total_seconds()
    return None


def measure_latency(fights: Sequence[Path], model_options: Sequence[str]) -> None:
    delays = [time_live_alert(path, model_options) for path in fights]
    alerted = sorted(round(delay, 2) for delay in delays if delay is not None)
    if not alerted:
        raise FracasError("No fight alerted. Try one with `fracas run` to see why.")
    print(f"{len(alerted)} of {len(fights)} alerted, after a median {median(alerted):.2f} s")
    print(alerted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["size", "still", "latency"])
    parser.add_argument("directories", nargs="+", type=Path, help="as for `fracas evaluate`")
    parser.add_argument("--model", default="default")
    parser.add_argument("--verifier", default="default")
    options = parser.parse_args()
    model = load_model(options.model, options.verifier)
    clips = dataset.find_clips(options.directories, {}, "test")
    fights = [clip.path for clip in clips if clip.label == FIGHT]
    if options.measure == "latency":
        measure_latency(fights, ["--model", options.model, "--verifier", options.verifier])
        return
    if options.measure == "size":
        studio = Studio(cache_folder() / "robustness")
        studio.folder.mkdir(parents=True, exist_ok=True)
        measure_shrunken_fights(model, fights, studio)
        return
    with open_verifier(model) as verifier:
        if verifier is None:
            raise FracasError("The still-frame control measures a verifier. Drop --verifier none.")
        measure_still_control(model, verifier, clips)


if __name__ == "__main__":
    try:
        main()
    except (FracasError, OSError) as error:
        sys.exit(f"detector_limits.py: {error}")
