"""The real repository, deleter and retention job with no threads, and a clock that tests set."""

import time
from contextlib import ExitStack, contextmanager
from datetime import datetime, timezone
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch
from zipfile import ZipFile

import pytest
from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test

from fracas.config.sections import EvidenceSettings
from fracas.evidence import review
from fracas.evidence.record import Action, Handling
from fracas.evidence.store import Store
from fracas.service.events import new_id
from fracas.storage.deletion import Deleter
from fracas.storage.repository import Ledger
from fracas.storage.retention import RetentionJob
from fracas.storage.writer import Writer
from rigs.product import ROOT

DAY_SECONDS = 86400
RELEASE_0_3_0 = ROOT / "tests/data/release-0.3.0"


# The seed is fixed in tests/conftest.py. `make soak` runs the longer search.
EXAMPLE_COUNTS = [8, pytest.param(150, marks=pytest.mark.slow)]


def run_state_machine(machine_class, example_count):
    run_state_machine_as_test(
        machine_class, settings=settings(max_examples=example_count, stateful_step_count=25)
    )


def create_memory_directory():
    """A state machine commits thousands of transactions, which a disk would sync one by one."""
    return TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None)


class FakeClock:
    """Takes the place of the `time` module."""

    def __init__(self):
        self.elapsed_seconds = 1000.0
        self.offset_seconds = 0.0
        self.is_synchronised = True
        self._start = time.time()

    def monotonic(self):
        return self.elapsed_seconds

    def time(self):
        return self._start + self.elapsed_seconds + self.offset_seconds

    def get_datetime(self):
        return datetime.fromtimestamp(self.time(), timezone.utc)

    def advance(self, seconds):
        self.elapsed_seconds += seconds


@contextmanager
def use_fake_clock(*module_names):
    clock = FakeClock()
    with ExitStack() as stack:
        for name in module_names or ("fracas.storage.repository", "fracas.storage.retention"):
            stack.enter_context(patch(f"{name}.time", clock))
        stack.enter_context(
            patch("fracas.wall_clock.is_synchronised", lambda: clock.is_synchronised)
        )
        # These tests restart and restore many times, and both would take most of their time.
        stack.enter_context(patch("fracas.storage.reserve.RESERVE_BYTES", 4096))
        stack.enter_context(patch("os.sync"))
        yield clock


class BoxStorage:
    """One run of a box. Every method commits its changes."""

    def __init__(self, data, clock):
        self.clock = clock
        self.store = Store(data)
        self.ledger = Ledger(self.store, Writer(self.store))
        self.deleter = Deleter(self.ledger, lambda _: None)
        self.retention = RetentionJob(self.ledger, self.deleter)
        self.ledger.load()
        self.flush()

    def flush(self):
        self.ledger.save_running_time()
        assert self.ledger.writer.flush()

    def add_fight(self, clip_bytes=10, **fields):
        now = self.clock.get_datetime()
        defaults = {"id": new_id(), "kind": "fight", "box": "gate", "camera": "door"}
        defaults |= {"started": now, "ended": now, "clip": "ready"}
        record = self.ledger.create(**defaults | fields)
        features_path = self.store.data / "features" / f"{record.id}.npz"
        for path, size in ((self.store.clip_of(record.id), clip_bytes), (features_path, 1)):
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(bytes(size))
        self.flush()
        return record.id

    def review(self, record_id, by="Ana", **fields):
        record = self.ledger.get(record_id)
        handling = Handling(action=Action(by=by, at=self.clock.get_datetime()), **fields)
        return self.merge_reviews(record, review.create_entries(record, handling))

    def release(self, record_id):
        record = self.ledger.get(record_id)
        action = Action(by="admin", at=self.clock.get_datetime())
        return self.merge_reviews(record, review.create_release_entries(record, action))

    def merge_reviews(self, record, entries):
        record = self.ledger.add_entries(record, entries)
        self.flush()
        return record

    def erase(self, record, user):
        self.deleter.erase(record, user)
        self.flush()

    def sweep(self, **settings):
        self.retention.sweep(EvidenceSettings(**{"min_free_gigabytes": 0} | settings))
        self.flush()

    def read_ids(self):
        return {record.id for record in self.store.records("1")}

    def read_audit_log(self):
        return [f"{e.user} {e.action} {e.detail}" for e in self.ledger.journal(None, 1000)]


def extract_release_0_3_0(name, directory):
    with ZipFile(RELEASE_0_3_0 / f"{name}.zip") as archive:
        archive.extractall(directory)
    return directory


def find_traces(directory, text):
    """Return the files that have `text` in their name or content."""
    paths = filter(lambda path: path.is_file(), directory.rglob("*"))
    return [path for path in paths if text in path.name or text.encode() in path.read_bytes()]
