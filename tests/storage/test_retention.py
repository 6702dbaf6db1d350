"""Nothing is deleted before the stored policy allows it, and then every copy is."""

import logging
from pathlib import Path

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from fracas.setup.backup import back_up, restore
from fracas.storage import retention
from rigs.storage import (
    DAY_SECONDS,
    EXAMPLE_COUNTS,
    BoxStorage,
    create_memory_directory,
    find_traces,
    run_state_machine,
    use_fake_clock,
)
from rigs.troubles import damage


def test_a_run_without_a_configuration_applies_the_stored_policy(storage, clock, caplog):
    caplog.set_level(logging.INFO)
    storage.sweep(days=365)
    incident = storage.add_fight()
    clock.advance(60 * DAY_SECONDS)
    storage.flush()
    restarted = BoxStorage(storage.store.data, clock)
    restarted.sweep()
    assert restarted.read_ids() == {incident}

    (trial_features := storage.store.data / "features/trial.npz").touch()
    clock.advance(306 * DAY_SECONDS)
    restarted.sweep()
    entry = "retention deleted incident 1: older than evidence.days (365)"
    assert restarted.read_audit_log() == [entry]
    assert entry in caplog.text
    assert find_traces(storage.store.data, incident) == []
    clock.advance(366 * DAY_SECONDS)
    restarted.sweep()
    assert trial_features.exists()


def test_old_incidents_with_no_stored_policy_stay_until_a_limit_is_stated(storage, clock):
    incident = storage.add_fight()
    clock.advance(60 * DAY_SECONDS)
    storage.sweep()
    assert storage.read_ids() == {incident}
    assert "evidence.days" in storage.retention.warning
    storage.sweep(days=30)
    assert (storage.read_ids(), storage.retention.warning) == (set(), None)


def test_field_21_a_clock_proves_an_age_only_if_it_was_and_is_synchronised(storage, clock):
    storage.sweep()
    synchronised, real = storage.add_fight(), storage.add_fight()
    storage.review(real, verdict="real")
    clock.is_synchronised = False
    unsynchronised = storage.add_fight()
    clock.offset_seconds = 31 * DAY_SECONDS
    storage.sweep()
    assert storage.read_ids() == {synchronised, real, unsynchronised}
    clock.is_synchronised = True
    storage.sweep()
    assert storage.read_ids() == {real, unsynchronised}
    clock.advance(31 * DAY_SECONDS)
    storage.sweep()
    assert storage.read_ids() == {real}


@pytest.mark.parametrize(("missing_bytes", "deleted_indices"), [(150, [1, 5]), (10**6, [])])
def test_a_low_disk_warns_first_and_costs_only_media_and_only_if_that_helps(
    missing_bytes, deleted_indices, storage, clock, monkeypatch
):
    incidents = [storage.add_fight(clip_bytes=100) for _ in range(27)]
    storage.review(incidents[0], verdict="real")
    storage.review(incidents[1], note="Ask the porter.")
    storage.review(incidents[5], verdict="false")
    monkeypatch.setattr(retention, "get_free_bytes", lambda _: 10**9 - missing_bytes)

    def find_deleted():
        return [n for n, key in enumerate(incidents) if not storage.store.clip_of(key).exists()]

    storage.sweep(min_free_gigabytes=1)
    assert "running out of room" in storage.retention.problem
    assert find_deleted() == []
    clock.advance(retention.LOW_DISK_WARNING_SECONDS)
    storage.sweep(min_free_gigabytes=1)
    assert find_deleted() == deleted_indices
    assert storage.read_ids() == set(incidents)
    record = storage.ledger.get(incidents[1])
    assert (record.note, record.media_deleted) == ("Ask the porter.", bool(deleted_indices))
    audited = [entry for entry in storage.read_audit_log() if "deleted the media" in entry]
    assert len(audited) == len(deleted_indices)


def test_the_size_limit_takes_the_oldest_media_but_never_the_newest_twenty(storage):
    incidents = [storage.add_fight(clip_bytes=100) for _ in range(24)]
    for max_bytes, deleted_count, has_problem in ((2250, 2, False), (100, 4, True)):
        storage.sweep(max_gigabytes=max_bytes / 10**9)
        deleted = [key for key in incidents if storage.ledger.get(key).clip == "none"]
        assert deleted == incidents[:deleted_count]
        assert bool(storage.retention.problem) == has_problem


def test_erasing_and_retention_reach_damaged_and_replaced_copies(storage, clock, tmp_path):
    data = storage.store.data
    storage.sweep()
    back_up(archive := tmp_path / "box.zip", None, data, evidence=False)
    erased, expired, real = (storage.add_fight() for _ in range(3))
    storage.review(erased, note="m4rker")
    storage.review(real, verdict="real")
    restore(archive, None, data)
    damage(data / "incidents.db")
    (legacy_directory := data / "damaged-20261201-100000-evidence").mkdir()
    for name in (erased, "unrecorded"):
        (legacy_directory / f"{name}.mp4").touch()
    storage = BoxStorage(data, clock)
    (data / "evidence/unrecorded.mp4").touch()
    assert len(find_traces(data, erased)) >= 6

    storage.erase(storage.ledger.get(erased), "admin")
    assert find_traces(data, erased) == find_traces(data, "m4rker") == []
    storage.sweep()
    assert len(find_traces(data, "unrecorded")) == 2
    storage.release(expired)
    clock.advance(31 * DAY_SECONDS)
    storage.sweep()
    assert find_traces(data, expired) == find_traces(data, "unrecorded") == []
    assert storage.store.clip_of(real).exists()
    assert [*data.glob("damaged-*"), *data.glob("before-restore-*/*")] == []


def test_a_real_fight_that_only_an_old_copy_has_is_not_expired(storage, clock, tmp_path):
    previous = BoxStorage(storage.store.data / "before-restore-20261201-100000-0", clock)
    real, unjudged = previous.add_fight(), previous.add_fight()
    previous.review(real, verdict="real")
    for _ in range(2):
        storage.sweep()
        clock.advance(31 * DAY_SECONDS)
    assert previous.read_ids() == {real}
    assert previous.store.clip_of(real).exists()
    assert find_traces(tmp_path, unjudged) == []


class RetentionMachine(RuleBasedStateMachine):
    """The model knows each incident's true age, whatever the box's clock shows."""

    def __init__(self):
        super().__init__()
        self.directory = create_memory_directory()
        self.clock_patch = use_fake_clock()
        self.clock = self.clock_patch.__enter__()
        self.data = Path(self.directory.name) / "data"
        self.archive = Path(self.directory.name) / "box.zip"
        self.storage = BoxStorage(self.data, self.clock)
        self.days = 30
        self.storage.sweep()
        self.created_at = {}
        self.notes = {}
        self.kept_ids = set()
        self.erased_ids = set()

    def teardown(self):
        self.clock_patch.__exit__(None, None, None)
        self.directory.cleanup()

    def choose_incident(self, index):
        return list(self.created_at)[index % len(self.created_at)]

    @initialize()
    def add_first_fights_and_back_up(self):
        self.add_fight()
        self.add_fight()
        self.back_up(has_evidence=True)

    @rule()
    def add_fight(self):
        incident = self.storage.add_fight()
        self.created_at[incident] = self.clock.elapsed_seconds
        self.notes[incident] = []

    @precondition(lambda self: self.created_at)
    @rule(index=st.integers(0, 9), verdict=st.sampled_from(["real", "real", "false", None]))
    def review(self, index, verdict):
        incident = self.choose_incident(index)
        self.clock.advance(1)
        self.notes[incident].append(f"note {self.clock.elapsed_seconds}")
        self.storage.review(incident, verdict=verdict, note=self.notes[incident][-1])
        if verdict == "real":
            self.kept_ids.add(incident)

    @precondition(lambda self: self.created_at)
    @rule(index=st.integers(0, 9), is_erased=st.booleans())
    def release_or_erase(self, index, is_erased):
        incident = self.choose_incident(index)
        self.kept_ids.discard(incident)
        if is_erased:
            self.storage.erase(self.storage.ledger.get(incident), "admin")
            self.erased_ids.add(incident)
            del self.created_at[incident]
        else:
            self.storage.release(incident)

    @rule(days=st.sampled_from([1, 20, 50]), stated_days=st.sampled_from([None, None, 10, 365]))
    def wait_and_sweep(self, days, stated_days):
        self.clock.advance(days * DAY_SECONDS)
        self.days = stated_days or self.days
        self.storage.sweep(**{"days": stated_days} if stated_days else {})
        for incident in self.created_at.keys() - self.storage.read_ids() - self.kept_ids:
            age = self.clock.elapsed_seconds - self.created_at.pop(incident)
            assert age >= self.days * DAY_SECONDS
        for incident in self.created_at.keys() - self.kept_ids:
            age = self.clock.elapsed_seconds - self.created_at[incident]
            assert age <= (self.days + 1) * DAY_SECONDS or not self.clock.is_synchronised

    @rule(days=st.sampled_from([0, 0, 400, -400, -15000]))
    def set_clock(self, days):
        self.clock.offset_seconds = days * DAY_SECONDS
        self.clock.is_synchronised = days == 0

    @rule()
    def restart(self):
        self.storage = BoxStorage(self.data, self.clock)

    @rule(has_evidence=st.booleans())
    def back_up(self, has_evidence):
        self.archive.unlink(missing_ok=True)
        back_up(self.archive, None, self.data, has_evidence)
        self.backed_up_days = self.days

    @rule()
    def restore(self):
        restore(self.archive, None, self.data)
        self.days = max(self.days, self.backed_up_days)
        self.restart()

    @invariant()
    def check_records(self):
        records = {record.id: record for record in self.storage.store.records("1")}
        assert not self.erased_ids & records.keys()
        for incident in self.created_at:
            assert records[incident].note.splitlines() == self.notes[incident]
            assert records[incident].kept == (incident in self.kept_ids)
            assert self.storage.store.clip_of(incident).exists()


@pytest.mark.parametrize("example_count", EXAMPLE_COUNTS)
def test_no_sequence_of_operations_deletes_anything_early(example_count):
    run_state_machine(RetentionMachine, example_count)
