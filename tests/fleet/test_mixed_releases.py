"""A box that runs the real code of release 0.3.0 works with this console."""

import json
import os
import subprocess
import sys

import pytest

from broker import Broker
from rigs.fleet import fleet_console
from rigs.product import ROOT, client, wait_for

RELEASE_COMMIT = "75878b3"
OLD_BOX = """
import json, pathlib, sys
from rigs.desk import box

for line in sys.stdin:
    with box(pathlib.Path(sys.argv[1]), web={"login": False}, **json.loads(line)) as site:
        if not site.admin.get("/api/incidents").json():
            site.fight(ends=True)
        print(site.url, flush=True)
        sys.stdin.readline()
"""


@pytest.mark.slow
def test_a_box_of_0_3_0_exchanges_reviews_and_clips_and_loses_no_note(tmp_path):
    command = ["git", "-C", ROOT, "archive", RELEASE_COMMIT, "runtime/fracas", "tests/rigs"]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        pytest.skip("needs the repository's history")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}/runtime:{tmp_path}/tests"}
    with (
        subprocess.Popen(
            [sys.executable, "-c", OLD_BOX, tmp_path],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            bufsize=1,
        ) as process,
        Broker(tmp_path, ["gate"]) as broker,
        fleet_console(tmp_path, broker) as console,
    ):

        def start_box(**settings):
            print(json.dumps(settings), file=process.stdin)
            return client(process.stdout.readline().strip())

        def restart_box(**settings):
            print(file=process.stdin)
            return start_box(**settings)

        def get_review(session, path):
            record = session.get(path).json()
            return record.get("verdict"), record.get("kept"), record.get("note")

        old_box = start_box(fleet=broker.login("gate"))
        (record,) = wait_for(lambda: console.get("/api/incidents?limit=1").json())
        fleet_path = f"/api/incidents/{record['id']}"
        box_path = fleet_path.replace("gate.", "")

        old_box = restart_box()
        console.admin.post(f"{fleet_path}/verdict", json={"verdict": "false", "note": "Fleet."})
        old_box.post(f"{box_path}/verdict", json={"verdict": "real", "note": "Box."})
        assert "history" not in old_box.get(box_path).json()

        old_box = restart_box(fleet=broker.login("gate"))
        expected = ("real", True, "Fleet.\nBox.")
        wait_for(lambda: get_review(old_box, box_path) == expected)
        assert get_review(console, fleet_path) == expected
        wait_for(lambda: console.get("/api/boxes").json()[0]["orders_waiting"] == 0)
        wait_for(lambda: list(tmp_path.glob("fleet/evidence/*.mp4")))
        assert console.admin.delete(fleet_path).status_code == 422

        old_box.post(f"{box_path}/release")
        wait_for(lambda: get_review(console, fleet_path) == ("real", False, "Fleet.\nBox."))
        old_box.delete(box_path)
        wait_for(lambda: not list(tmp_path.glob("fleet/evidence/*")))
