"""The real outbox and store, with a scripted destination and a clock that the tests set."""

import json
from pathlib import Path

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from fracas.notifications import coalescing
from fracas.notifications.outbox import Outbox
from fracas.notify.message import DeliveryError, Message
from fracas.service.events import Events
from rigs.storage import (
    DAY_SECONDS,
    EXAMPLE_COUNTS,
    BoxStorage,
    create_memory_directory,
    run_state_machine,
    use_fake_clock,
)


class Sender:
    """An outbox, and the destination that it sends to."""

    def __init__(self, data, clock):
        self.data = data
        self.clock = clock
        self.events = Events("gate")
        self.received = []
        self.outage = None
        self.rejections = {}
        self.restart()

    def restart(self):
        self.storage = BoxStorage(self.data, self.clock)
        self.outbox = Outbox("hook", self, self.storage.ledger)
        for (document,) in self.storage.store.rows("SELECT document FROM outbox ORDER BY rowid"):
            self.outbox.restore(document)

    def send(self, message):
        if error := self.outage or self.rejections.get(message.event["id"]):
            raise error
        self.received.append(message.event)

    def add(self, event_type, record_id, rejection=None):
        event = self.events.make(event_type, {"id": record_id, "camera": "door"})
        self.rejections[event.id] = rejection
        message = Message(json.loads(event.to_json()))
        self.outbox.store(message)
        self.outbox.add(message)
        return event.id

    def run(self, seconds=0, step_seconds=5):
        for _ in range(seconds // step_seconds + 1):
            while self.outbox.attempt_next():
                pass
            self.clock.advance(step_seconds if seconds else 0)

    def get_received_ids(self):
        return [event["id"] for event in self.received]

    def get_dead_letter_ids(self):
        return [letter["event"]["id"] for letter in self.outbox.list_dead_letters()]


@pytest.fixture
def sender(tmp_path):
    with use_fake_clock("fracas.notifications.outbox") as clock:
        yield Sender(tmp_path / "data", clock)


def test_retry_after_is_obeyed_for_at_most_a_minute(sender):
    sender.outage = DeliveryError("busy", retry_after=DAY_SECONDS)
    first = sender.add("incident.started", "a")
    sender.run()
    sender.outage = None
    sender.run(30)
    assert sender.received == []
    sender.run(30)
    assert sender.get_received_ids() == [first]


@pytest.mark.parametrize("later_record_id", ["a", "b"])
@pytest.mark.parametrize("scope", ["message", "unknown"])
def test_an_alert_that_is_always_rejected_blocks_none_and_stays_a_dead_letter(
    scope, later_record_id, sender
):
    rejected = sender.add("camera.lost", "a", DeliveryError("it answered 500", scope=scope))
    later = sender.add("camera.recovered", later_record_id)
    sender.run(60)
    assert (sender.get_received_ids(), sender.outbox.problem) == ([later], None)
    sender.storage.flush()
    sender.restart()
    assert sender.get_dead_letter_ids() == [rejected]
    sender.rejections.clear()
    sender.outbox.retry_dead_letters()
    sender.run()
    assert (sender.get_received_ids(), sender.get_dead_letter_ids()) == ([later, rejected], [])


def test_two_rejected_alerts_of_one_incident_do_not_block_its_third(sender):
    error = DeliveryError("it answered 500", scope="unknown")
    rejected = [sender.add(kind, "a", error) for kind in ("incident.started", "incident.ended")]
    accepted = sender.add("incident.judged", "a")
    sender.run(120)
    assert (sender.get_received_ids(), set(sender.get_dead_letter_ids())) == (
        [accepted],
        {*rejected},
    )


@pytest.mark.parametrize("scope", ["destination", "unknown"])
def test_a_long_outage_makes_no_dead_letter_and_keeps_each_incidents_order(scope, sender):
    sender.outage = DeliveryError("it is down", scope=scope)
    expected = [sender.add(kind, "a") for kind in ("incident.started", "incident.ended")]
    sender.run(3600)
    sender.outage = None
    sender.run(20)
    assert sender.get_received_ids() == expected


def test_a_destination_that_rejects_everything_stays_a_problem(sender):
    sender.outage = DeliveryError("it answered 400", scope="message")
    for record_id in "ab":
        sender.add("incident.started", record_id)
    sender.run(120)
    assert (sender.outbox.dead_letter_count, sender.outbox.problem) == (2, "it answered 400")


def test_an_overflow_goes_to_the_dead_letters(sender, monkeypatch):
    monkeypatch.setattr("fracas.notifications.outbox.MAX_PENDING", 2)
    oldest, *_ = (sender.add("incident.started", record_id) for record_id in "abc")
    assert (sender.get_dead_letter_ids(), sender.outbox.waiting) == ([oldest], 2)


@pytest.mark.parametrize(("period_seconds", "max_count"), [(25, 4), (1000, 8), (4000, 44)])
def test_people_get_few_messages_about_a_camera_that_flaps_all_day(
    period_seconds, max_count, sender
):
    sender.outbox.is_for_people = True
    for index in range(DAY_SECONDS // period_seconds):
        sender.add("camera.lost", str(index))
        sender.run()
        assert sender.received[-1]["type"] == "camera.lost"
        sender.clock.advance(20)
        sender.add("camera.recovered", str(index))
        sender.clock.advance(period_seconds - 20)
        sender.run()
    sender.run(int(coalescing.MAX_DELAY_SECONDS), 60)
    assert sender.received[-1]["type"] == "camera.recovered"
    assert len(sender.received) <= max_count


class OutboxMachine(RuleBasedStateMachine):
    scopes = st.sampled_from([None, None, "message", "unknown"])

    def __init__(self):
        super().__init__()
        self.directory = create_memory_directory()
        self.clock_patch = use_fake_clock("fracas.notifications.outbox")
        self.sender = Sender(Path(self.directory.name), self.clock_patch.__enter__())
        self.event_ids = {}

    def teardown(self):
        try:
            self.sender.outage = None
            self.sender.run(3600, 15)
            received_ids = set(self.sender.get_received_ids())
            dead_letter_ids = set(self.sender.get_dead_letter_ids())
            for event_id, rejection in self.sender.rejections.items():
                if not rejection:
                    assert event_id in received_ids
                elif event_id not in dead_letter_ids:
                    # Nothing has shown that the destination works, so it is reported as failing.
                    assert self.sender.outbox.problem
        finally:
            self.clock_patch.__exit__(None, None, None)
            self.directory.cleanup()

    @rule(record_id=st.sampled_from("abcd"), scope=scopes)
    def raise_alert(self, record_id, scope):
        earlier_ids = self.event_ids.setdefault(record_id, [])
        event_type = "incident.judged" if earlier_ids else "incident.started"
        rejection = scope and DeliveryError("rejected", scope=scope)
        earlier_ids.append(self.sender.add(event_type, record_id, rejection))
        self.sender.run()
        if len(earlier_ids) == 1 and not (rejection or self.sender.outage):
            assert earlier_ids[0] in self.sender.get_received_ids()

    @rule(scope=st.sampled_from([None, "destination", "unknown"]), retry_after=st.integers(0, 9**6))
    def set_outage(self, scope, retry_after):
        self.sender.outage = scope and DeliveryError("down", retry_after, scope)

    @rule(seconds=st.sampled_from([5, 60, 900]), offset_days=st.sampled_from([0, 400, -15000]))
    def wait(self, seconds, offset_days):
        self.sender.clock.offset_seconds = offset_days * DAY_SECONDS
        self.sender.run(seconds)

    @rule()
    def restart(self):
        self.sender.restart()

    @invariant()
    def check_that_every_alert_is_delivered_or_stored(self):
        self.sender.storage.flush()
        stored_ids = {row[0] for row in self.sender.storage.store.rows("SELECT id FROM outbox")}
        assert stored_ids == self.sender.rejections.keys() - self.sender.get_received_ids()

    @invariant()
    def check_that_only_a_dead_letter_is_overtaken(self):
        received_ids = set(self.sender.get_received_ids())
        settled_ids = received_ids.union(self.sender.get_dead_letter_ids())
        for event_ids in self.event_ids.values():
            for index, event_id in enumerate(event_ids):
                assert event_id not in received_ids or settled_ids.issuperset(event_ids[:index])


@pytest.mark.parametrize("example_count", EXAMPLE_COUNTS)
def test_every_alert_is_delivered_or_visibly_not(example_count):
    run_state_machine(OutboxMachine, example_count)
