"""Reviews converge on a box and in the fleet through partitions, restores and wrong clocks."""

import shutil
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from fracas.errors import NotFoundError
from fracas.evidence import review
from fracas.evidence.record import Action, Handling
from fracas.fleet import media, wire
from fracas.fleet.mirror import Mirror, is_safe_to_send
from fracas.fleet.sync import RecordSync
from fracas.setup.backup import back_up, restore
from rigs.storage import (
    DAY_SECONDS,
    EXAMPLE_COUNTS,
    BoxStorage,
    create_memory_directory,
    find_traces,
    run_state_machine,
    use_fake_clock,
)


def transmit(message):
    return type(message).model_validate_json(message.model_dump_json())


class Deployment:
    """A box and a console that exchange messages only in `synchronise`."""

    def __init__(self, directory, clock):
        self.directory = directory
        self.clock = clock
        self.restart_box()
        self.restart_console()

    def restart_box(self):
        self.box = BoxStorage(self.directory / "box", self.clock)

    def restart_console(self):
        self.mirror = Mirror(self.directory / "fleet")
        self.mirror.ledger.load()
        self.mirror.load()
        self.media = media.MediaReplica(self.mirror.ledger, self.mirror.deleter, self.read_clip)

    def read_clip(self, _box, request):
        path = self.box.store.clip_of(request.record)
        if not path.exists():
            raise NotFoundError
        return path.read_bytes()[request.offset :]

    def back_up_box(self):
        (self.directory / "box.zip").unlink(missing_ok=True)
        back_up(self.directory / "box.zip", None, self.directory / "box", True)

    def replace_box(self, is_restored):
        shutil.rmtree(self.directory / "box")
        if is_restored:
            self.restore_box()
        self.restart_box()

    def restore_box(self):
        restore(self.directory / "box.zip", None, self.directory / "box")
        self.restart_box()

    def get_replica(self, incident):
        return self.mirror.ledger.get(f"gate.{incident}")

    def review_in_fleet(self, incident, offset_days=0, **fields):
        record = self.get_replica(incident)
        at = self.clock.get_datetime() + timedelta(days=offset_days)
        handling = Handling(action=Action(by="Ben (fleet)", at=at), **fields)
        self.mirror.add_entries(record, review.create_entries(record, handling), wire.PROTOCOL)
        assert self.mirror.ledger.writer.flush()

    def synchronise(self, delivery_order=None):
        """Exchange messages until nothing differs, or only in the given directions."""
        sync = RecordSync(self.box)
        sync.load_versions()
        for direction in delivery_order or ["down", "up", "down", "up"]:
            if direction == "up":
                self.mirror.take_erasures("gate", transmit(sync.list_erasures()))
                known_versions = self.mirror.versions("gate", sync.store_identity)
                changed_ids = sync.find_differing(known_versions)
            else:
                changed_ids = [self.deliver(sync, each) for each in self.mirror.orders("gate")]
            for incident in changed_ids:
                self.mirror.take("gate", transmit(sync.create_change(incident)))
        assert self.mirror.ledger.writer.flush()
        if not delivery_order:
            assert self.mirror.versions("gate", sync.store_identity) == sync.versions
            assert self.mirror.orders("gate") == []

    def deliver(self, sync, request):
        if self.box.ledger.get(request.wish.record):
            sync.apply_order(transmit(request).wish)
        return request.wish.record


@pytest.fixture
def site(tmp_path):
    with use_fake_clock() as clock:
        yield Deployment(tmp_path, clock)


def summarize(record):
    return record.verdict, record.kept, record.note, record.acknowledged


@pytest.mark.parametrize("is_restored", [False, True])
def test_an_old_incident_of_a_replaced_box_stays_with_its_clip_once_judged_real(
    is_restored, site, monkeypatch
):
    site.back_up_box()
    replicated, viewed, unjudged = (site.box.add_fight() for _ in range(3))
    site.box.review(replicated, verdict="real")
    site.synchronise()
    site.media.replicate_kept()
    for incident in (viewed, unjudged):
        site.media.fetch(site.get_replica(incident), "clip")
    site.replace_box(is_restored)
    site.review_in_fleet(viewed, verdict="real")
    site.synchronise()
    monkeypatch.setattr(media, "CACHED_BYTES", 0)
    site.media.trim_cache()
    assert site.get_replica(viewed).kept
    clips = {path.stem for path in site.mirror.ledger.store.folder.iterdir()}
    assert clips == {f"gate.{replicated}", f"gate.{viewed}"}


def test_a_restored_box_gets_back_its_verdict_and_loses_what_was_erased(site):
    judged, erased = site.box.add_fight(), site.box.add_fight()
    site.back_up_box()
    site.synchronise()
    site.review_in_fleet(judged, verdict="real", note="Police called.")
    site.box.erase(site.box.ledger.get(erased), "admin")
    site.synchronise()
    site.replace_box(is_restored=True)
    assert site.box.read_ids() == {judged, erased}
    site.synchronise()
    assert summarize(site.box.ledger.get(judged))[:3] == ("real", True, "Police called.")
    assert (site.box.read_ids(), site.get_replica(erased)) == ({judged}, None)
    assert find_traces(site.directory / "box", erased) == []


def test_what_a_restored_box_erases_before_it_reconnects_goes_in_the_fleet_too(site):
    incident = site.box.add_fight()
    site.synchronise()
    site.back_up_box()
    site.replace_box(is_restored=True)
    site.box.erase(site.box.ledger.get(incident), "admin")
    site.synchronise()
    assert site.get_replica(incident) is None


@pytest.mark.parametrize("delivery_order", [["up"], ["down"]])
@pytest.mark.parametrize(
    ("fleet_verdict", "box_verdict", "box_offset_days", "expected"),
    [
        ("false", "real", 0, "real"),
        ("real", "false", 0, "false"),
        ("false", "real", -15000, "real"),
    ],
)
def test_the_newer_of_two_concurrent_verdicts_stands_and_both_notes_stay(
    delivery_order, fleet_verdict, box_verdict, box_offset_days, expected, site
):
    incident = site.box.add_fight()
    site.synchronise()
    site.review_in_fleet(incident, verdict=fleet_verdict, note="From the fleet.")
    site.clock.advance(60)
    site.clock.offset_seconds = box_offset_days * DAY_SECONDS
    site.box.review(incident, verdict=box_verdict, note="From the box.")
    site.synchronise(delivery_order)
    site.synchronise()
    record = site.box.ledger.get(incident)
    assert summarize(record) == summarize(site.get_replica(incident))
    assert (record.verdict, record.kept) == (expected, True)
    assert sorted(record.note.splitlines()) == ["From the box.", "From the fleet."]


def test_a_verdict_replaces_one_that_its_author_saw_whatever_the_clocks_say(site):
    incident = site.box.add_fight()
    site.synchronise()
    site.review_in_fleet(incident, offset_days=400, verdict="real")
    site.synchronise()
    site.box.review(incident, verdict="false")
    site.synchronise()
    assert site.get_replica(incident).verdict == "false"


def test_a_fight_judged_real_during_a_partition_outlives_its_expiry_on_the_box(site):
    site.box.sweep()
    real, unjudged = site.box.add_fight(), site.box.add_fight()
    site.synchronise()
    site.review_in_fleet(real, verdict="real")
    site.clock.advance(31 * DAY_SECONDS)
    site.box.sweep()
    site.synchronise()
    assert site.box.read_ids() == set()
    assert (site.get_replica(real).kept, site.get_replica(unjudged)) == (True, None)


def test_a_box_of_protocol_1_gets_the_merged_state_as_handlings(site):
    def report(record):
        change = wire.Change(id=record.id, store=1, version=wire.version_of(record), record=record)
        site.mirror.take("gate", transmit(change))
        return site.mirror.orders("gate")

    incident = site.box.add_fight()
    record = site.box.ledger.get(incident)
    assert report(record) == []
    handling = Handling(action=Action.now("Ben (fleet)"), verdict="real", note="Fleet.")
    replica = site.get_replica(incident)
    _, request = site.mirror.add_entries(replica, review.create_entries(replica, handling), 1)
    assert not is_safe_to_send(request, is_box_in_sync=False)

    later = Action.now("Ana")
    fields = {"acknowledged": later, "judged": later, "verdict": "false", "note": "Box."}
    (request,) = report(record := record.model_copy(update=fields))
    expected = [("real", None), (None, "Fleet.\nBox.")]
    assert [(each.verdict, each.note) for each in request.wish.handlings] == expected
    fields = {"judged": handling.action, "verdict": "real", "kept": True, "note": "Fleet.\nBox."}
    (request,) = report(record.model_copy(update=fields))
    assert request.wish.handlings == [Handling(action=later, verdict="false")]
    assert summarize(site.get_replica(incident))[:3] == ("false", True, "Fleet.\nBox.")


class ConvergenceMachine(RuleBasedStateMachine):
    indices = st.integers(0, 3)
    verdicts = st.sampled_from(["real", "false", None])

    def __init__(self):
        super().__init__()
        self.directory = create_memory_directory()
        self.clock_patch = use_fake_clock()
        self.site = Deployment(Path(self.directory.name), self.clock_patch.__enter__())
        self.notes = {}
        self.real_ids = set()
        self.erased_ids = set()

    def teardown(self):
        try:
            self.converge()
        finally:
            self.clock_patch.__exit__(None, None, None)
            self.directory.cleanup()

    def choose_incident(self, index, get_record):
        incidents = [key for key in self.notes if get_record(key)]
        return incidents[index % len(incidents)] if incidents else None

    def create_review(self, incident, verdict):
        self.site.clock.advance(1)
        note = f"note {self.site.clock.elapsed_seconds}"
        self.notes[incident].add(note)
        if verdict == "real":
            self.real_ids.add(incident)
        return {"verdict": verdict, "note": note}

    @initialize()
    def start(self):
        self.add_fight()
        self.add_fight()
        self.site.synchronise()
        self.site.back_up_box()

    @rule()
    def add_fight(self):
        self.notes[self.site.box.add_fight()] = set()

    @rule(index=indices, verdict=verdicts, offset_days=st.sampled_from([0, 400, -15000]))
    def review_on_box(self, index, verdict, offset_days):
        if incident := self.choose_incident(index, self.site.box.ledger.get):
            self.site.clock.offset_seconds = offset_days * DAY_SECONDS
            self.site.box.review(incident, **self.create_review(incident, verdict))
            self.site.clock.offset_seconds = 0

    @rule(index=indices, verdict=verdicts, offset_days=st.sampled_from([0, -5]))
    def review_in_fleet(self, index, verdict, offset_days):
        if incident := self.choose_incident(index, self.site.get_replica):
            self.site.review_in_fleet(
                incident, offset_days, **self.create_review(incident, verdict)
            )

    @rule(index=indices, is_erased=st.booleans())
    def release_or_erase(self, index, is_erased):
        if incident := self.choose_incident(index, self.site.box.ledger.get):
            self.real_ids.discard(incident)
            if is_erased:
                self.site.box.erase(self.site.box.ledger.get(incident), "admin")
                self.erased_ids.add(incident)
            else:
                self.site.box.release(incident)

    @rule(directions=st.lists(st.sampled_from(["up", "down"]), min_size=1, max_size=2))
    def connect_briefly(self, directions):
        self.site.synchronise(directions)

    @rule(action=st.sampled_from(["restart_box", "restart_console", "back_up_box", "restore_box"]))
    def operate(self, action):
        getattr(self.site, action)()

    @rule(is_restored=st.booleans())
    def replace_box(self, is_restored):
        self.converge()  # What only a destroyed box held cannot survive.
        self.site.replace_box(is_restored)

    def converge(self):
        self.site.synchronise()
        for incident, notes in self.notes.items():
            on_box, replica = self.site.box.ledger.get(incident), self.site.get_replica(incident)
            if incident in self.erased_ids:
                assert (on_box, replica) == (None, None)
                continue
            assert sorted(replica.note.splitlines()) == sorted(notes)
            assert replica.kept or incident not in self.real_ids
            assert on_box is None or summarize(on_box) == summarize(replica)


@pytest.mark.parametrize("example_count", EXAMPLE_COUNTS)
def test_no_sequence_of_operations_loses_a_note_or_a_real_fight(example_count):
    run_state_machine(ConvergenceMachine, example_count)
