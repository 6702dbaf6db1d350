"""Records survive a locked or damaged database, a full disk and a killed restore."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from unittest.mock import patch
from zipfile import ZipFile

import pytest

from fracas.errors import StoreError
from fracas.evidence.store import Store
from fracas.files import create_temporary_file, sole_use_of, write_atomically
from fracas.setup.backup import back_up, restore
from fracas.storage import writer
from rigs.desk import box
from rigs.product import ROOT, configuration, wait_for
from rigs.receivers import webhook
from rigs.storage import DAY_SECONDS, BoxStorage, use_fake_clock
from rigs.troubles import damage

KILL_ON_FULL_DISK = """
import os, pathlib, sys
from fracas.evidence.store import Store
from rigs.desk import box
from rigs.receivers import webhook
from rigs.troubles import fill, small_disk

root = pathlib.Path(sys.argv[1])
with small_disk(root / "disk", "12m") as disk:
    for _ in range(2):
        if not os.fork():
            with webhook() as hook:
                # Before the box starts, or it could deliver an alert from the first run.
                hook.status = 503
                with box(root, data=disk, destinations=[hook.settings]) as site:
                    for _ in range(10):
                        fill(disk)
                        site.fight()
                        assert site.desk.ledger.writer.wait(10)
                    os.kill(os.getpid(), 9)
        assert os.wait()[1] == 9
        (disk / "filler").unlink()
    store = Store(disk)
    alerts = store.rows("SELECT 1 FROM outbox WHERE document LIKE '%incident.started%'")
    print(len(store.records("1")), len(alerts))
"""


def test_incidents_and_alerts_survive_a_kill_on_a_full_disk(tmp_path):
    unshare = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace for a small disk")
    search_path = os.pathsep.join([*sys.path, str(ROOT / "tests"), str(ROOT / "benchmarks")])
    result = subprocess.run(
        [*unshare, sys.executable, "-c", KILL_ON_FULL_DISK, tmp_path],
        env=os.environ | {"PYTHONPATH": search_path},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.stdout.split() == ["20", "20"], result.stderr


def test_a_long_disk_failure_drops_no_record_and_counts_dropped_audit_entries(storage, monkeypatch):
    monkeypatch.setattr(writer, "MAX_PENDING_WRITES", 5)
    storage.flush = lambda: None
    with patch.object(Store, "run", side_effect=StoreError("The disk failed.")):
        incidents = {storage.add_fight() for _ in range(10)}
        storage.ledger.note("Ana", "logged in")
        assert not storage.ledger.writer.flush()
        assert "1 audit entries" in storage.ledger.writer.problem
    assert storage.ledger.writer.flush()
    assert storage.read_ids() == incidents


def test_a_database_that_is_locked_at_the_start_is_loaded_later(tmp_path, monkeypatch):
    with webhook() as hook:
        hook.status = 503
        with box(tmp_path, destinations=[hook.settings]) as site:
            earlier = site.fight(ends=True)
        hook.status = 204
        monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, timeout=0.1))
        with closing(sqlite3.connect(tmp_path / "data/incidents.db")) as lock:
            lock.execute("PRAGMA locking_mode = EXCLUSIVE")
            lock.execute("REPLACE INTO totals VALUES ('running_seconds', ?)", [20 * DAY_SECONDS])
            lock.commit()
            with box(tmp_path, destinations=[hook.settings]) as site:
                later = site.fight()
                wait_for(lambda: hook.taken)
                assert "not being stored" in site.admin.get("/healthz").text
                lock.close()
                wait_for(lambda: earlier in {event["data"]["id"] for event in hook.taken})
                records = wait_for(lambda: site.admin.get("/api/incidents").json())
    assert [(r["id"], r["number"]) for r in records] == [(later, 2), (earlier, 1)]
    assert (records[0]["ended"], records[0]["running_seconds"] > 20 * DAY_SECONDS) == (None, True)


def test_a_damaged_database_keeps_real_fights_in_the_console_and_says_so(tmp_path):
    with use_fake_clock() as clock:
        storage = BoxStorage(tmp_path / "data", clock)
        curve = tuple((index / 7, 0.9) for index in range(500))  # It needs overflow pages.
        incidents = [storage.add_fight(curve=curve if n % 2 else ()) for n in range(30)]
        originals = [storage.review(key, verdict="real", note=key) for key in incidents]
    path = storage.store.database.path
    content = bytearray(path.read_bytes())
    lost_page = content.index(f'{{"id":"{incidents[10]}"'.encode()) // 4096 * 4096
    content[lost_page : lost_page + 4096] = bytes(4096)
    path.write_bytes(content)
    damage(path)  # This destroys the table's root page, so SQL finds no record at all.
    with box(tmp_path) as site:
        assert "incidents.db was damaged" in site.admin.get("/healthz").text
        assert len(site.admin.get("/api/incidents").json()) == 30
        recovered = [site.desk.ledger.get(key) for key in incidents]
        assert site.admin.get(f"/api/incidents/{incidents[10]}/clip.mp4").status_code == 200
        assert site.admin.get("/api/journal", params={"incident": incidents[0]}).json()
    reconstructed = [record for record in recovered if record not in originals]
    assert 1 <= len(reconstructed) <= 4
    assert all(record.reconstructed and record.kept for record in reconstructed)


def run_until_killed(action, replace_count):
    """Run `action` in a child that SIGKILL ends at a rename. Return whether it was killed."""
    process_id = os.fork()
    if not process_id:
        replace, counter = Path.replace, count()

        def replace_or_die(path, target):
            if next(counter) == replace_count:
                os.kill(os.getpid(), signal.SIGKILL)
            return replace(path, target)

        try:
            with patch.object(Path, "replace", replace_or_die):
                action()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitpid(process_id, 0)[1]
    assert status in (0, signal.SIGKILL)
    return status == signal.SIGKILL


def create_site(directory, clock):
    storage = BoxStorage(directory / "data", clock)
    (directory / "secrets.env").write_text(directory.name)
    return configuration(directory, cameras=[], box=directory.name), storage.add_fight()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_restore_that_is_killed_at_any_rename_leaves_the_old_state_or_the_new(tmp_path, clock):
    source_config, restored_incident = create_site(tmp_path / "source", clock)
    back_up(archive := tmp_path / "box.zip", source_config, tmp_path / "source/data", True)
    outcomes = []
    for replace_count in count():
        directory = tmp_path / f"target-{replace_count}"
        config, own_incident = create_site(directory, clock)
        is_killed = run_until_killed(partial(restore, archive, config, None), replace_count)
        # The service reads its configuration before it locks the data directory.
        is_new = config.read_bytes() == source_config.read_bytes()
        assert is_new or directory.name in config.read_text()
        with sole_use_of(directory / "data"):
            storage = BoxStorage(directory / "data", clock)
        expected_ids = {own_incident, restored_incident} if is_new else {own_incident}
        assert storage.read_ids() == expected_ids
        assert {path.stem for path in storage.store.folder.iterdir()} == expected_ids
        assert (directory / "secrets.env").read_text() == ("source" if is_new else directory.name)
        assert list(directory.rglob(".*")) == []
        outcomes.append(is_new)
        if not is_killed:
            break
    assert outcomes == sorted(outcomes)
    assert min(outcomes.count(False), outcomes.count(True)) > 3


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_temporary_files_go_at_the_next_start_unless_they_are_in_use(tmp_path, storage):
    data = storage.store.data
    assert run_until_killed(partial(back_up, tmp_path / "usb/box.zip", None, data, True), 0)
    assert run_until_killed(partial(write_atomically, data / "upload", b"video"), 0)
    assert len(list(tmp_path.rglob(".*.partial"))) == 3
    with create_temporary_file(data / "running") as in_use:
        in_use.write_bytes(b"video")
        with sole_use_of(data):
            assert list(tmp_path.rglob(".*.partial")) == [in_use]


def test_a_backup_includes_features_and_the_adaptation_database(tmp_path, storage):
    incident = storage.add_fight()
    with closing(sqlite3.connect(storage.store.data / "adaptation.db")) as database:
        database.execute("CREATE TABLE weights (value REAL)")
    back_up(archive := tmp_path / "box.zip", None, storage.store.data, evidence=False)
    expected = {"data/incidents.db", "data/adaptation.db", f"data/features/{incident}.npz"}
    with ZipFile(archive) as file:
        assert set(file.namelist()) == {"fracas-backup.json", *expected}
    restore(archive, None, tmp_path / "new/data")
    assert all((tmp_path / "new" / name).exists() for name in expected)
