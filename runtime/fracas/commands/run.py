"""`fracas run` and `fracas demo`."""

import logging
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from fracas.access.roles import Role
from fracas.commands.options import (
    SOURCE,
    BackendOption,
    DataOption,
    JsonOption,
    ListenOption,
    ModelOption,
    SourcesArgument,
    VerifierOption,
    watching_settings,
)

if TYPE_CHECKING:
    from fracas.web.gate import Gate

log = logging.getLogger(__name__)

_DEMO_REPORT_SECONDS = 2
_DEMO_USER = "demo"


def run(
    sources: SourcesArgument = None,
    config: Annotated[Path | None, Option(help="A YAML file, in place of sources.")] = None,
    model: ModelOption = None,
    verifier: VerifierOption = None,
    backend: BackendOption = None,
    listen: ListenOption = None,
    data: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Watch cameras and raise alerts. Files play in real time."""
    from fracas.setup.keeper import Keeper

    options = {
        "model": model,
        "verifier": verifier,
        "backend": backend,
        "listen": listen,
        "data": data,
    }
    from_file = config and not sources and Keeper(config, **options)
    configured = from_file or watching_settings(sources, config, **options)

    from fracas.app import serve, serve_with_fallback

    if isinstance(configured, Keeper):
        raise Exit(0 if serve_with_fallback(configured, as_json) else 1)
    raise Exit(0 if serve(configured, as_json) else 1)


def demo(
    video: Annotated[str | None, Argument(help=f"In place of the drawn scene. {SOURCE}")] = None,
    once: Annotated[bool, Option("--once", help="On a terminal too, end with the video.")] = False,
    model: ModelOption = None,
    verifier: VerifierOption = None,
    backend: BackendOption = None,
    listen: ListenOption = None,
    data: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run the service on a scene that Fracas draws itself."""
    from fracas.app import serve
    from fracas.config.editing import added
    from fracas.config.settings import settings_for_sources
    from fracas.inference.selection import sharing_engines
    from fracas.setup.keeper import Keeper
    from fracas.video import drawn

    with TemporaryDirectory() as folder:
        if not video:
            drawn.write_scene(scene := Path(folder) / "drawn-scene.mp4")
            video = str(scene)
            log.info(
                "This is a drawn scene, not real footage: two figures fight from %.0f s to %.0f s. "
                "The shipped models were also trained on scenes like it.",
                drawn.FIGHT_STARTS,
                drawn.FIGHT_ENDS,
            )
        # A file of its own, so that the console's Setup page can be tried too.
        (camera,) = settings_for_sources([video]).cameras
        source = (
            str(Path(camera.source.location).absolute()) if camera.source.kind == "file" else video
        )
        content = added(b"cameras: []\n", "cameras", [{"name": camera.name, "source": source}])
        (config := Path(folder) / "fracas.yaml").write_bytes(content)
        data = data or sharing_engines(Path(folder))
        keeper = Keeper(
            config, model=model, verifier=verifier, backend=backend, listen=listen, data=data
        )
        # Someone at a terminal needs time to open the console. A script needs it to end.
        repeat = sys.stdout.isatty() and not once

        def greet(url: str, gate: "Gate") -> None:
            password = gate.accounts.put(_DEMO_USER, Role.ADMIN)
            lines = f"\n  Console:  {url}\n  Name:     {_DEMO_USER}\n  Password: {password}\n"
            lines += "  The video repeats until you press Ctrl-C.\n" * repeat
            print(lines, file=sys.stderr if as_json else sys.stdout, flush=True)

        report_seconds = 15 if repeat else _DEMO_REPORT_SECONDS
        raise Exit(0 if serve(keeper, as_json, report_seconds, repeat, greet) else 1)
