"""What is stored, for how long, and how it leaves the box."""

import csv
import io
import subprocess
from datetime import datetime, timezone
from pathlib import Path
from zipfile import ZipFile

import pytest

from fracas.evidence import shelf
from fracas.evidence.record import Record
from fracas.evidence.store import Store, saving
from fracas.video.files import duration_of
from fracas_export.training.dataset import find_clips
from rigs.desk import NASTY, box
from rigs.product import fracas, wait_for
from rigs.receivers import webhook
from rigs.troubles import damage

DAY = 86400


def stored(folder, *changes):
    store, now = Store(folder), datetime.now(timezone.utc)
    usual = {"kind": "fight", "box": "b", "camera": "door", "started": now, "ended": now}
    usual |= {"clock_synchronised": True, "running_seconds": 40 * DAY, "silenced": "muted"}
    store.run([saving(Record(id=str(n), number=n, **usual | c)) for n, c in enumerate(changes, 1)])
    return store


def finished(site, incident):
    return wait_for(lambda: site.admin.get(f"/api/incidents/{incident}").json()["clip"] == "ready")


def test_an_export_checks_out_and_text_stays_text(tmp_path):
    with box(tmp_path, time_zone="asia/tokyo") as site:
        finished(site, incident := site.fight(NASTY, ends=True))
        site.admin.post(
            f"/api/incidents/{incident}/verdict",
            json={"verdict": "real", "note": f" {NASTY}\nline"},
        )
        ZipFile(
            io.BytesIO(site.admin.get(f"/api/incidents/{incident}/archive.zip").content)
        ).extractall(tmp_path / "out")
        (row,) = csv.DictReader(
            io.StringIO(site.admin.get("/api/incidents.csv").content.decode("utf-8-sig"))
        )
        assert (
            site.admin.get(
                f"/api/incidents/{incident}/clip.mp4", headers={"Range": "bytes=0-1"}
            ).status_code
            == 206
        )
    checked = subprocess.check_output(
        ["sha256sum", "--check", "SHA256SUMS"], cwd=tmp_path / "out", text=True
    )
    assert checked.count("OK") == 4
    sheet = (tmp_path / "out/sheet.html").read_text()
    assert "<img src=x" not in sheet
    assert all(words in sheet for words in ("&lt;img src=x", "JST", "acknowledged", "a admin"))
    assert (row["camera"], row["note"], row["judged_by"]) == (
        f"'{NASTY}",
        f"' {NASTY}\nline",
        "a admin",
    )
    assert row["started"].endswith("+09:00")


@pytest.mark.parametrize("while_recording", [False, True])
def test_erasing_leaves_no_trace_on_the_box(while_recording, tmp_path):
    with webhook() as hook, box(tmp_path, destinations=[hook.settings]) as site:
        hook.status = 503
        incident, spared = site.fight(ends=not while_recording), site.fight(ends=True)
        while_recording or finished(site, incident)
        site.admin.post(f"/api/incidents/{incident}/verdict", json={"note": "m4rker"})
        assert site.admin.delete(f"/api/incidents/{incident}").status_code == 204
        assert site.admin.get(f"/api/incidents/{incident}/snapshot.jpg").status_code == 404
        assert site.admin.get("/api/journal").json()[0]["action"] == "erased"
    files = [path for path in (tmp_path / "data").rglob("*") if path.is_file()]
    everything = b"".join(path.name.encode() + path.read_bytes() for path in files)
    assert [word.encode() in everything for word in (incident, "m4rker", spared)] == [
        False,
        False,
        True,
    ]


def test_history_is_filtered_and_paged(tmp_path):
    old = datetime(2026, 5, 1, tzinfo=timezone.utc)
    stored(
        tmp_path / "data",
        {"started": old, "kept": True},
        {"verdict": "false"},
        {"camera": NASTY},
        {"kind": "lost"},
    )
    with box(tmp_path) as site:
        for query, expected in (
            ({}, "321"),
            ({"limit": 1, "before": 3}, "2"),
            ({"camera": NASTY}, "3"),
            ({"verdict": "none"}, "31"),
            ({"until": "2026-05-01T01:00:00+00:30"}, "1"),
            ({"since": "2026-06-01T00:00:00Z", "kind": "blind"}, "4"),
        ):
            found = site.admin.get("/api/incidents", params=query).json()
            assert "".join(record["id"] for record in found) == expected


def test_field_18_a_damaged_store_is_set_aside(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/incidents.db").write_text("m4rker" * 1000)
    with box(tmp_path) as site:
        site.fight()
        assert len(site.admin.get("/api/incidents").json()) == 1
    assert [path.read_text()[:6] for path in tmp_path.glob("data/damaged-*.db")] == ["m4rker"]


def test_verdicts_and_a_missed_fight_become_a_training_folder(tmp_path, scene):
    with box(tmp_path) as site:
        finished(site, incident := site.fight(ends=True))
        site.admin.post(f"/api/incidents/{incident}/verdict", json={"verdict": "false"})
        for content, start, status in (
            (b"text", 0, 422),
            (scene.read_bytes(), 30, 422),
            (scene.read_bytes(), 5, 201),
        ):
            stretch = {"camera": "door", "start": start, "end": start + 2}
            assert (
                site.admin.post("/api/incidents", params=stretch, content=content).status_code
                == status
            )
    assert fracas("verdicts", tmp_path / "judged", "--data", tmp_path / "data").returncode == 0
    fight, calm = find_clips([tmp_path / "judged"], {})
    assert (fight.label, calm.label, calm.path.stem) == ("fight", "nonfight", incident)
    assert duration_of(fight.path) == pytest.approx(2, abs=0.2)


def test_field_18_a_store_damaged_under_a_running_service_is_set_aside(tmp_path):
    with webhook() as hook:
        hook.status = 503
        with box(tmp_path, destinations=[hook.settings]) as site:
            finished(site, before := site.fight(ends=True))
            site.desk.ledger.writer.wait(5)
            damage(tmp_path / "data/incidents.db")
            after = site.fight()
            wait_for(lambda: site.admin.get("/api/incidents").text.count('"fight"') == 2)
            assert [r["id"] for r in site.admin.get("/api/incidents").json()] == [after, before]
            assert site.admin.get(f"/api/incidents/{before}/clip.mp4").status_code == 200
        hook.status = 204
        with box(tmp_path, destinations=[hook.settings]):
            wait_for(lambda: {event["data"]["id"] for event in hook.taken} == {before, after})
    assert list(tmp_path.glob("data/damaged-*.db"))


def test_evidence_that_the_disk_refused_is_saved_when_it_works_again(tmp_path, monkeypatch):
    monkeypatch.setattr("fracas.evidence.recorder._RETRY_SECONDS", 0)
    with box(tmp_path, incidents={"calm_seconds": 5}) as site:
        (obstacle := site.desk.ledger.store.folder).touch()
        path = f"/api/incidents/{site.fight(ends=True)}"
        wait_for(lambda: site.admin.get(path).json()["clip"] == "none")
        assert "Evidence could not be saved" in site.admin.get("/healthz").text
        obstacle.unlink()
        wait_for(lambda: site.admin.get(f"{path}/clip.mp4").status_code == 200)
        wait_for(lambda: "could not be saved" not in site.admin.get("/healthz").text)
        assert sorted(file.suffix for file in obstacle.iterdir()) == [".jpg", ".mp4"]


def test_the_largest_evidence_is_given_up_when_too_much_waits(tmp_path):
    def exhibit(name, share):
        size = round(share * shelf.MOST_HELD_BYTES)
        return shelf.Exhibit(tmp_path / "away" / name, size, Path.touch, lambda: None)

    held = shelf.Shelf()
    for name, share in (("a", 0.3), ("b", 0.6), ("a", 0.35), ("c", 0.3)):
        held.put(exhibit(name, share))
    (tmp_path / "away").mkdir()
    held.try_again()
    assert sorted(path.name for path in tmp_path.glob("away/*")) == ["a", "c"]
    assert (held.holding, held.problem) == (False, None)


def test_notes_are_appended_with_their_author_and_time(tmp_path):
    with box(tmp_path) as site:
        path = f"/api/incidents/{site.fight()}/verdict"
        site.session("guard").post(path, json={"note": "He ran north."})
        record = site.admin.post(path, json={"note": "She stayed."}).json()
    notes = [entry for entry in record["history"] if entry["kind"] == "noted"]
    assert [(note["by"], note["value"]) for note in notes] == [
        ("a guard", "He ran north."),
        ("a admin", "She stayed."),
    ]
    assert record["started"] < notes[0]["at"] < notes[1]["at"]
    assert record["note"] == "He ran north.\nShe stayed."
