"""Assembles the service from its settings. Only the command line imports this."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial

from fracas.config.settings import CameraSettings, Settings
from fracas.config_validation import validate_edit, validate_server
from fracas.desk.box_site import BoxSite
from fracas.desk.desk import Desk
from fracas.desk.office import Office
from fracas.files import sole_use_of
from fracas.inference.backends.base import Backend
from fracas.inference.model import Model
from fracas.inference.selection import open_backend
from fracas.inference.verifier import open_verifier
from fracas.memory import share_arenas, spare_what_is_loaded
from fracas.service.events import new_id
from fracas.service.printing import Printer
from fracas.service.watch import Post, Watch
from fracas.setup.keeper import Keeper
from fracas.video.feed import Feed
from fracas.video.gstreamer_source import GStreamerSource
from fracas.web import custody, setup
from fracas.web.gate import Gate
from fracas.web.server import log_console, serving

log = logging.getLogger(__name__)

# Several engines may have to be built, on a slow board.
_START_SECONDS = 2 * 3600


def serve_with_fallback(keeper: Keeper, as_json: bool) -> bool:
    """Serve until stopped. If the settings fail to start, use the last that did."""
    while True:
        try:
            return serve(keeper, as_json, exit_after_files=False)
        except Exception as error:
            if keeper.started:
                raise
            keeper.fall_back(error)


def serve(
    configured: Settings | Keeper,
    as_json: bool,
    report_seconds: float = 60,
    repeat_files: bool = False,
    greet: Callable[[str, Gate], None] | None = None,
    exit_after_files: bool = True,
) -> bool:
    """Watch until stopped or every file has ended. False if a file could not be played.

    `greet` is told the console's address, and says how to log in.
    """
    keeper = configured if isinstance(configured, Keeper) else None
    settings = configured.settings if isinstance(configured, Keeper) else configured
    share_arenas()
    model = settings.load_model()
    validate_server(settings)
    watch = Watch(model.info, settings.box, settings.data, blind_seconds=settings.blind_seconds)
    watch.ends = exit_after_files
    watch.crew.take_over_process(_START_SECONDS)
    office = Office(desk := Desk(settings, watch, {c.name: Feed() for c in settings.cameras}))
    fitter, printer = _Fitter(model, office, repeat_files), Printer(watch, as_json, report_seconds)
    start_cameras, site = fitter.prepare(settings), BoxSite(office)
    office.reporters.append(printer)
    with (
        sole_use_of(settings.data),
        serving(gate := Gate(site), [custody.router, setup.router], keeper=keeper) as url,
        office.open(partial(gate.link, settings.web.url or url)),
        _fleet_link(site, office),
        closing(open_backend(model, settings.backend, settings.data, watch.building)) as backend,
        open_verifier(model, settings.backend, settings.data, watch.building) as verifier,
    ):
        watch.metrics.describe(model.name, backend.name, backend.precision)
        watch.crew.stop_on_signals()
        fitter.backend = backend
        spare_what_is_loaded()
        start_cameras()
        if keeper:
            _follow_configuration(keeper, fitter, office)
        log.info("Watching with %s on %s (%s).", model.name, backend.name, backend.precision)
        (greet or log_console)(url, gate)
        for event in watch.run(verifier):
            printer.show(event)
    printer.finish()
    files = {camera.name for camera in desk.settings.cameras if camera.source.kind == "file"}
    return not any(c.name in files and c.state == "offline" for c in watch.cameras())


def _follow_configuration(keeper: Keeper, fitter: "_Fitter", office: Office) -> None:
    watch = office.desk.watch
    keeper.mark_started()
    keeper.validate = validate_edit
    keeper.prepare = fitter.prepare
    office.reporters.append(keeper)
    if keeper.start_error:
        reason = f"It could not start with its configuration file. {keeper.problem}"
        box = keeper.settings.box
        watch.events.announce("box.resumed", id=new_id(), camera=box, seconds=0, reason=reason)
    watch.crew.start("settings", partial(keeper.follow, watch.stop))


def _fleet_link(site: BoxSite, office: Office) -> AbstractContextManager[None]:
    if site.settings.fleet is None:
        return nullcontext()
    from fracas.fleet.link import Link

    office.reporters.append(link := Link(site, site.settings.fleet))
    return link.open()


class _Fitter:
    """Puts settings in force, restarting only the cameras and destinations that they change."""

    backend: Backend

    def __init__(self, model: Model, office: Office, repeat_files: bool) -> None:
        self._model, self._office, self._repeat_files = model, office, repeat_files
        self._running: dict[str, object] | None = None

    def prepare(self, settings: Settings) -> Callable[[], None]:
        desk, shared = self._office.desk, (settings.incidents, settings.skip_still)
        wanted: dict[str, object] = {
            camera.name: (dict(camera) | {"schedule": ()}, *shared, settings.evidence.record)
            for camera in settings.cameras
        }
        feeds = {name: desk.feeds.get(name) or Feed() for name in wanted}
        posts = [
            self._post(settings, camera, feeds[camera.name])
            for camera in settings.cameras
            if (self._running or {}).get(camera.name) != wanted[camera.name]
        ]

        if self._running is not None:
            desk.watch.reserve_states(len(posts), self.backend)

        def apply() -> None:
            if self._running is not None:
                # An edit must not end the service, even one that leaves only files.
                desk.watch.ends = False
            desk.watch.lookout.limit = settings.blind_seconds
            for feed in feeds.values():
                feed.recorded = settings.evidence.record
            desk.feeds = {**desk.feeds, **feeds}
            self._office.configure(settings)
            # If set_posts fails, the rollback must restart every camera that it has touched.
            running = (self._running or {}).items()
            self._running = {name: spec for name, spec in running if wanted.get(name) == spec}
            desk.watch.set_posts(list(wanted), posts, self.backend)
            desk.feeds, self._running = feeds, wanted
            desk.listeners.wake()

        return apply

    def _post(self, settings: Settings, camera: CameraSettings, feed: Feed) -> Post:
        tuning, rate = settings.tuning(self._model, camera), self._model.info.rate
        source = GStreamerSource(camera.address, tuning.view, rate, feed, self._repeat_files)
        main = camera.main_address if settings.evidence.record else None
        rotation = camera.quarter_turns
        recorded = GStreamerSource(main, None, rate, feed, main_rotation=rotation) if main else None
        return Post(tuning, source, feed, recorded, settings.skip_still)
