"""Downloads are audited, safe to open, and cheap for the rest of the service."""

import csv
import io
import time
from contextlib import ExitStack

import pytest

from fracas.evidence.store import saving
from rigs.desk import box
from rigs.product import wait_for


def test_a_clip_download_is_audited_once_for_each_user(tmp_path):
    with box(tmp_path) as site:
        path = f"/api/incidents/{site.fight(ends=True)}/clip.mp4"
        wait_for(lambda: site.admin.get(path).is_success)
        for session in (site.admin, site.session("viewer")):
            session.get(path, headers={"Range": "bytes=0-1"})
        entries = site.admin.get("/api/journal").json()
    users = [entry["user"] for entry in entries if entry["action"] == "downloaded the clip"]
    assert users == ["a viewer", "a admin"]


def test_absurd_filters_are_refused_and_notes_stay_text_with_any_separator(tmp_path):
    with box(tmp_path) as site:
        for path in ("/api/incidents", "/api/incidents.csv"):
            for name, value in (
                ("before", "99999999999999999999"),
                ("before", "-99999999999999999999"),
                ("since", "0001-01-01T00:00:00"),
                ("until", "9999-12-31T23:59:59-23:00"),
            ):
                answer = site.admin.get(path, params={name: value})
                assert (answer.status_code, name in answer.json()["detail"]) == (422, True)
        note = 'ok;=1+1\t@a;"+2\n-3'
        site.admin.post(f"/api/incidents/{site.fight()}/verdict", json={"note": note})
        text = site.admin.get("/api/incidents.csv").text
    for delimiter in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(text), delimiter=delimiter) for cell in row]
        assert [cell for cell in cells if cell.lstrip(' "').startswith(tuple("=+-@"))] == []
    assert "ok;'=1+1" in text


@pytest.mark.slow
def test_ten_unread_exports_use_a_fraction_of_one_core(tmp_path):
    with box(tmp_path) as site, ExitStack() as stack:
        template = site.desk.ledger.get(site.fight()).model_copy(update={"silenced": "muted"})
        records = (template.model_copy(update={"id": str(n), "number": n}) for n in range(2, 6000))
        site.desk.ledger.store.run(list(map(saving, records)))
        for _ in range(10):
            stack.enter_context(site.admin.stream("GET", "/api/incidents.csv"))
        start = time.process_time()
        time.sleep(1.5)
        assert time.process_time() - start < 0.75
