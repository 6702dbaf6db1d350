"""A real broker and the fleet's console."""

import json
from contextlib import contextmanager

from broker import CONSOLE
from rigs.product import running


@contextmanager
def fleet_console(folder, broker, *arguments, **options):
    settings = {"broker": broker.login(CONSOLE), "data": "fleet", "silent_seconds": 8}
    (config := folder / "fleet.yaml").write_text(json.dumps(settings))
    with running("--config", config, *arguments, verb="fleet", **options) as console:
        yield console


def folder_for(parent, name):
    (parent / name).mkdir(exist_ok=True)
    return parent / name
