"""Assembles the fleet's console. It needs no camera, model or GStreamer."""

from fracas.config.fleet import FleetSettings
from fracas.files import sole_use_of
from fracas.fleet import wire
from fracas.fleet.site import FleetSite
from fracas.web import boxes
from fracas.web.gate import Gate
from fracas.web.server import log_console, serving


def serve(settings: FleetSettings) -> None:
    site = FleetSite(settings)
    site.crew.take_over_process()
    with (
        sole_use_of(settings.data),
        site.open(),
        serving(gate := Gate(site), [boxes.router]) as url,
    ):
        site.crew.stop_on_signals()
        log_console(url, gate)
        while not site.crew.stop.wait(wire.PULSE_SECONDS):
            site.tick()
    if site.crew.crash:
        raise site.crew.crash
