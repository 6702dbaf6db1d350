"""`fracas calibrate`."""

import json
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from fracas.commands.options import (
    BackendOption,
    ConfigOption,
    DataOption,
    JsonOption,
    ModelOption,
    VerifierOption,
    require_files,
    settings_from,
)
from fracas.errors import ConfigError, VideoError

if TYPE_CHECKING:
    import numpy as np

    from fracas.config.settings import Settings
    from fracas.tuning.camera import Tuning
    from fracas.tuning.store import TuningStore


def calibrate(
    videos: Annotated[
        list[Path] | None,
        Argument(help="Ordinary footage. Left out, the camera's recent scores.", readable=False),
    ] = None,
    camera: Annotated[str | None, Option(help="The camera whose threshold to set.")] = None,
    per_day: Annotated[float, Option(min=0.01, max=1000, help="False alarms to allow.")] = 1.0,
    config: ConfigOption = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what it would set.")] = False,
    forget: Annotated[bool, Option("--forget", help="Go back to the model's threshold.")] = False,
    model: ModelOption = None,
    verifier: VerifierOption = None,
    backend: BackendOption = None,
    data: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Set a camera's threshold for a wanted number of false alarms a day."""
    from fracas.evidence.verdicts import read_verdicts
    from fracas.incidents.calibration import propose
    from fracas.tuning.store import Calibration, TuningStore

    require_files(videos or [])
    settings = settings_from(config, model=model, verifier=verifier, backend=backend, data=data)
    chosen, store = settings.camera(camera) if config else None, TuningStore(settings.data)
    camera = chosen.name if chosen else camera
    if not camera and (forget or not videos):
        raise ConfigError("Give footage to calibrate on, or name a camera with --camera.")
    if camera and forget:
        print(_forget(store, camera, dry_run))
        return
    loaded = settings.load_model()
    tuning = settings.tuning(loaded, chosen, camera or "")
    if chosen and chosen.threshold and not dry_run:
        raise ConfigError(f"{camera} has its own `threshold` in {config}. Remove that line first.")
    if videos:
        if camera and tuning.head:
            tuning.head.load(store.adaptation)
        scores = _score_videos(videos, settings, tuning)
        found = propose(scores, loaded.info.rate, tuning.usual, per_day, loaded.fight_scores)
    else:
        found = tuning.proposal(store, per_day, read_verdicts(settings.data, tuning.name).real_ids)
    stored = bool(camera) and found.outcome == "found" and not dry_run
    if camera and stored:
        store.set_calibration(camera, Calibration(tuning.setup, found.threshold))
    if as_json:
        extras = {"outcome": found.outcome, "most_per_day": found.most_per_day, "set": stored}
        print(json.dumps({"camera": camera} | asdict(found) | extras))
    elif stored:
        print(f"{found.explain()}\nThe threshold of {camera} is now {found.threshold:.2f}.")
        if chosen and chosen.sensitivity != "normal":
            print(f"Its `sensitivity: {chosen.sensitivity}` applies on top of that.")
    else:
        print(f"{found.explain()}\nNothing was set.", end=" ")
        print(f"To use {found.threshold:.2f} all the same, write it as the camera's `threshold`.")
    raise Exit(0 if found.outcome == "found" else 1)


def _forget(store: "TuningStore", camera: str, dry_run: bool) -> str:
    if camera not in store.calibrations():
        raise ConfigError(f"{store.path} has no calibration for {camera!r}. Check --camera.")
    if dry_run:
        return f"{camera} would go back to the model's threshold."
    store.set_calibration(camera, None)
    return f"{camera} is back at the model's threshold."


def _score_videos(videos: list[Path], settings: "Settings", tuning: "Tuning") -> "np.ndarray":
    import numpy as np

    from fracas.scan.scanner import scan_as_camera

    scores = []
    with closing(scan_as_camera(videos, settings, tuning)) as traces:
        for path, trace in traces:
            if trace.error:
                raise VideoError(f"{path}: {trace.error}")
            scores.append(trace.scores)
    return np.concatenate(scores)
