"""Write the archives in this directory. Run it with the code and test helpers of release 0.3.0:

git archive 75878b3 | tar -x -C OLD
PYTHONPATH=OLD/runtime:OLD/export:OLD/tests:OLD/benchmarks python generate.py
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from broker import Broker
from rigs.desk import box
from rigs.fleet import fleet_console
from rigs.product import configuration, fracas, wait_for
from rigs.receivers import webhook

OUTPUT_DIRECTORY = Path(__file__).parent
CAMERAS = [{"name": "door", "source": "rtsp://192.0.2.10/live"}]
REVIEWS = [
    [{"verdict": "real", "note": "Two people at the door."}],
    [{"verdict": "false"}],
    [{"verdict": "real"}, {"verdict": "false", "note": "It was a hug."}],
    [],
]

with TemporaryDirectory() as name:
    root = Path(name)
    with Broker(root, ["gate"]) as broker, webhook() as hook, fleet_console(root, broker) as fleet:
        hook.status = 503
        settings = {"cameras": CAMERAS, "destinations": [hook.settings]}
        with box(root, fleet=broker.login("gate"), **settings) as site:
            for reviews in REVIEWS:
                incident = site.fight(ends=True)
                for review in reviews:
                    site.admin.post(f"/api/incidents/{incident}/verdict", json=review)
            for console in (site.admin, fleet.admin):
                wait_for(lambda c=console: c.get("/api/incidents").text.count('"ready"') == 4)
        fleet.admin.post(f"/api/incidents/gate.{incident}/verdict", json={"note": "Sent later."})
    for path in root.glob("*/first-password.txt"):
        path.unlink()
    for directory in ("data", "fleet"):
        shutil.make_archive(str(OUTPUT_DIRECTORY / directory), "zip", root / directory)
    config = configuration(root, cameras=CAMERAS, evidence={"days": 3650})
    (OUTPUT_DIRECTORY / "backup.zip").unlink(missing_ok=True)
    fracas("backup", OUTPUT_DIRECTORY / "backup.zip", "--config", config).check_returncode()
