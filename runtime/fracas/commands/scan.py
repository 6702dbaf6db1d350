"""`fracas scan`."""

import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from fracas.commands.options import (
    BackendOption,
    DataOption,
    JsonOption,
    ModelOption,
    VerifierOption,
    require_files,
    settings_from,
)
from fracas.errors import ConfigError
from fracas.progress import clock

if TYPE_CHECKING:
    from fracas.incidents.tracker import Incident
    from fracas.scan.coverage import UnscoredInterval
    from fracas.scan.trace import Trace
    from fracas.video.view import View

log = logging.getLogger(__name__)


def scan(
    videos: Annotated[
        list[Path], Argument(help="Video files, or folders of them.", readable=False)
    ],
    model: ModelOption = None,
    verifier: VerifierOption = None,
    backend: BackendOption = None,
    threshold: Annotated[
        float | None, Option(min=0.01, max=0.99, help="Not the model's own.")
    ] = None,
    config: Annotated[Path | None, Option(help="Scan with this file's settings.")] = None,
    camera: Annotated[
        str | None, Option(help="Use this camera's rotation, region, masks and threshold.")
    ] = None,
    rotate: Annotated[
        int | None, Option("--rotate", help="Degrees clockwise: 0, 90, 180 or 270.")
    ] = None,
    data: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the fights in recordings, with the same decisions as `run`."""
    from contextlib import closing

    from fracas.scan.coverage import describe_unscored, find_unscored_intervals
    from fracas.scan.discovery import discover_videos
    from fracas.scan.scanner import scan_as_camera
    from fracas.tuning.store import TuningStore

    require_files(videos)
    if camera and not config:
        raise ConfigError("--camera names a camera in a configuration. Give --config too.")
    settings = settings_from(config, model=model, verifier=verifier, backend=backend, data=data)
    loaded, failed = settings.load_model(), False
    tuning = settings.tuning(loaded, settings.camera(camera) if camera else None)
    if camera:
        tuning.load(TuningStore(settings.data))
    rules = replace(tuning.rules, threshold=threshold or tuning.threshold)
    if rotate is not None:
        tuning.view = _rotate_view(tuning.view, rotate)
    discovery = discover_videos(videos)
    with closing(scan_as_camera(discovery.videos, settings, tuning, rules.threshold)) as traces:
        for path, trace in traces:
            unscored = find_unscored_intervals(path, trace)
            trace = replace(trace, error=trace.error or describe_unscored(unscored))
            describe = _as_json if as_json else _as_text
            print(describe(path, trace, trace.incidents(rules), unscored), flush=True)
            failed |= trace.error is not None
    for path, reason in discovery.skipped.items():
        log.warning("Skipped %s: %s", _format_path(path), reason)
    raise Exit(1 if failed else 0)


def _rotate_view(view: "View", degrees: int) -> "View":
    from fracas.config.shapes import parse_rotation, to_quarter_turns

    try:
        return replace(view, quarter_turns=to_quarter_turns(parse_rotation(degrees)))
    except ValueError as error:
        raise ConfigError(f"--rotate: {error}") from None


def _as_json(
    path: Path, trace: "Trace", incidents: list["Incident"], unscored: list["UnscoredInterval"]
) -> str:
    line: dict[str, Any] = {"file": str(path)}
    # A file that was only partly scored can show a fight, but never that there was none.
    if incidents or not trace.error:
        line["score"] = round(trace.scores.max(), 4)
        line["fight"] = bool(incidents)
        line["incidents"] = [
            {
                "start": round(found.start, 2),
                "end": round(found.end, 2),
                "peak": round(found.peak, 4),
                "where": trace.where(found),
                **trace.describe_stages(found),
            }
            for found in incidents
        ]
    if unscored:
        line["unscored"] = [
            {"start": round(gap.start, 2), "end": round(gap.end, 2), "reason": gap.reason}
            for gap in unscored
        ]
    if trace.error:
        line["error"] = trace.error
    return json.dumps(line)


def _format_path(path: Path) -> str:
    return str(path) if str(path).isprintable() else ascii(str(path))


def _as_text(
    path: Path, trace: "Trace", incidents: list["Incident"], unscored: list["UnscoredInterval"]
) -> str:
    name = _format_path(path)
    lines = [
        f"{name}: FIGHT from {clock(found.start)} to {clock(found.end)} (peak {found.peak:.2f})"
        for found in incidents
    ]
    lines += [f"{name}: NOT SCORED from {clock(gap.start)} to {clock(gap.end)}" for gap in unscored]
    if trace.error:
        lines.append(f"{name}: ERROR: {trace.error}")
    return "\n".join(lines) or f"{name}: no fight (highest score {trace.scores.max():.2f})"
