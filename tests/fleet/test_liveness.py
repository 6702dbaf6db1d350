"""A dead box is reported on time, and a shared login is named."""

from contextlib import ExitStack

import pytest

from broker import CONSOLE, Broker
from fracas.config.fleet import FleetSettings
from fracas.evidence.record import Action
from fracas.fleet import wire
from fracas.fleet.roll import Roll
from fracas.fleet.site import FleetSite
from rigs.desk import box
from rigs.fleet import folder_for
from rigs.product import wait_for
from rigs.storage import BoxStorage, use_fake_clock

SILENT_SECONDS = 15


@pytest.fixture
def liveness(tmp_path):
    with use_fake_clock("fracas.fleet.roll") as clock:
        repository = BoxStorage(tmp_path / "fleet", clock).ledger
        yield Roll(repository, "Fleet", SILENT_SECONDS), repository, clock


def create_heartbeat(instance):
    fields = {"store": 1, "count": 0, "digest": 0, "cameras": [], "problems": [], "mutes": []}
    return wire.Pulse(**fields, instance=instance, host=instance)


def get_alarms(repository):
    return [record.camera for record in repository.unfinished() if record.waiting]


def test_a_dead_box_sounds_on_time_while_the_broker_restarts_every_13_seconds(liveness):
    registry, repository, clock = liveness
    registry.hear("dead", create_heartbeat("a"))
    alarms = []
    for second in range(1, 90):
        clock.advance(1)
        if second % 13 >= 6:  # A live box takes longer to reconnect than the console.
            registry.hear("alive", create_heartbeat("b"))
        registry.call("it is down" if second % 13 < 3 else None)
        alarms.append(get_alarms(repository))
    assert alarms.index(["dead"]) < SILENT_SECONDS + 2 * 3
    assert alarms[-1] == ["dead"]


def test_a_box_that_shares_a_login_cannot_die_unannounced(liveness):
    registry, repository, clock = liveness
    for instance in ("first run", "second run", "second run"):
        registry.hear("gate", create_heartbeat(instance))
    assert registry.describe_duplicates("gate") == []
    for instance in ["north", "south"] * 2 + ["north"] * 9:
        assert get_alarms(repository) == []
        clock.advance(1.75)
        registry.hear("gate", create_heartbeat(instance))
        registry.call(None)
    (alarm,) = repository.unfinished()
    assert (alarm.camera, alarm.waiting) == ("gate (south)", True)
    repository.change(alarm, acknowledged=Action.now("Ana"))
    registry.call(None)
    assert (repository.unfinished(), registry.describe_duplicates("gate")) == ([], [])


@pytest.mark.slow
def test_boxes_and_consoles_that_share_a_login_are_named(tmp_path):
    def start_console(name):
        site = FleetSite(FleetSettings(broker=broker.login(CONSOLE), data=tmp_path / name))
        stack.enter_context(site.open())
        stack.callback(site.crew.stop.set)
        return site

    def has_problem(site, text):
        site.tick()
        return text in " ".join(site.health().problems)

    with ExitStack() as stack:
        broker = stack.enter_context(Broker(tmp_path, ["gate"]))
        first = start_console("first")
        with ExitStack() as boxes:
            for name in ("north", "south"):
                boxes.enter_context(
                    box(folder_for(tmp_path, name), box=name, fleet=broker.login("gate"))
                )
            wait_for(lambda: has_problem(first, "north and south share the login gate"))
        for site in (first, start_console("second")):
            wait_for(lambda site=site: has_problem(site, "another console, on "))
