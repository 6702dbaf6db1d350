"""What release 0.3.0 stored opens whole. `tests/data/release-0.3.0/generate.py` wrote it."""

import json
import sqlite3
from contextlib import closing

import pytest

from fracas.database import Database
from fracas.errors import StoreError
from fracas.fleet import wire
from fracas.fleet.mirror import Mirror
from fracas.setup.backup import restore
from rigs.desk import box
from rigs.product import wait_for
from rigs.receivers import webhook
from rigs.storage import RELEASE_0_3_0, extract_release_0_3_0, find_traces


def read_rows(path, query):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(query).fetchall()


@pytest.mark.parametrize("source", ["data directory", "backup"])
def test_the_history_of_0_3_0_opens_whole(source, tmp_path):
    original = extract_release_0_3_0("data", tmp_path / "original")
    data = tmp_path / "data"
    if source == "backup":
        restore(RELEASE_0_3_0 / "backup.zip", tmp_path / "fracas.yaml", None)
    else:
        extract_release_0_3_0("data", data)
    query = "SELECT document FROM records ORDER BY number"
    expected = [json.loads(row[0]) for row in read_rows(original / "incidents.db", query)]
    undelivered_ids = {
        row[0] for row in read_rows(original / "incidents.db", "SELECT id FROM outbox")
    }
    assert (len(expected), len(undelivered_ids)) == (4, 15)

    with (
        webhook() as hook,
        box(tmp_path, destinations=[hook.settings], evidence={"days": 3650}) as site,
    ):
        wait_for(lambda: {event["id"] for event in hook.taken} == undelivered_ids)
        for record in expected:
            path = f"/api/incidents/{record['id']}"
            assert site.admin.get(path).json() == record
            clip = (original / f"evidence/{record['id']}.mp4").read_bytes()
            assert site.admin.get(f"{path}/clip.mp4").content == clip
        review = {"verdict": "false", "note": "One had a key."}
        path = f"/api/incidents/{expected[0]['id']}"
        reviewed = site.admin.post(f"{path}/verdict", json=review).json()
        assert (reviewed["verdict"], reviewed["kept"]) == ("false", True)
        assert reviewed["note"] == "Two people at the door.\nOne had a key."
        assert reviewed["acknowledged"] == expected[0]["acknowledged"]
        if source != "backup":
            backup_path = data / "before-migration-v1-incidents.db"
            assert read_rows(backup_path, query) == read_rows(original / "incidents.db", query)
            assert read_rows(backup_path, "PRAGMA user_version") == [(1,)]
        assert site.admin.delete(path).status_code == 204
    assert read_rows(data / "incidents.db", "PRAGMA user_version") == [(2,)]
    assert find_traces(data, expected[0]["id"]) == []


def test_the_fleet_database_of_0_3_0_keeps_its_checksums_and_orders(tmp_path):
    mirror = Mirror(extract_release_0_3_0("fleet", tmp_path / "fleet"))
    mirror.ledger.load()
    mirror.load()
    data = extract_release_0_3_0("data", tmp_path / "box")
    ((identity,),) = read_rows(
        data / "incidents.db", "SELECT value FROM totals WHERE name = 'identity'"
    )
    documents = read_rows(data / "incidents.db", "SELECT document FROM records")
    records = [wire.Record.model_validate_json(document) for (document,) in documents]
    expected = {record.id: wire.version_of(record) for record in records}
    assert mirror.versions("gate", int(identity)) == expected
    (request,) = mirror.orders("gate")
    assert request.wish.handlings[0].note == "Sent later."


def test_a_failed_migration_changes_nothing_and_a_newer_format_is_refused(tmp_path):
    path = tmp_path / "example.db"
    schema = "CREATE TABLE items (name TEXT); INSERT INTO items VALUES ('a;b')"
    addition = "ALTER TABLE items ADD COLUMN size INTEGER"
    with Database(path, schema).opened():
        pass
    with pytest.raises(StoreError), Database(path, schema, [addition, "DROP TABLE none"]).opened():
        pass
    assert read_rows(path, "SELECT * FROM items, pragma_user_version") == [("a;b", 1)]
    with Database(path, schema, [addition]).opened() as database:
        assert database.execute("SELECT * FROM items").fetchall() == [("a;b", None)]
    with pytest.raises(StoreError, match="newer release"), Database(path, schema).opened():
        pass
