"""Follows every planted fight to the store and each destination, through seeded faults."""

import json
import os
from collections import Counter
from itertools import pairwise

import av
import numpy as np
import pytest

from fracas.evidence.store import Store
from fracas.video import drawn
from rigs.soak import CAMERAS, LOOP_SECONDS, Site, ahead
from rigs.troubles import small_disk

MINUTES, SEED = float(os.environ.get("MINUTES", 60)), int(os.environ.get("SEED", 0))
KILLS_AN_HOUR = 60
RETURN_SECONDS, UNWATCHED_SECONDS = 10, 30
REPORTS = ("camera.lost", "camera.unscored", "box.resumed")
FLAT = {"megabytes": 15, "descriptors": 4, "threads": 2}
"""The most by which each may rise."""


@pytest.mark.parametrize("run", ["kills", "steady"])
def test_soak(run, tmp_path):
    minutes = MINUTES if run == "kills" else MINUTES / 2
    with small_disk(tmp_path / "disk", f"{200 + round(25 * minutes)}m") as disk:
        site = Site(tmp_path, disk, SEED)
        site.run(60 * minutes, round(KILLS_AN_HOUR * minutes / 60) if run == "kills" else 0)
        store = Store(disk / "data")
        records = {record.id: record for record in store.records("1")}
        faults = Counter(
            f"{name.partition('-')[0]} {kind}"
            for name, spells in site.faults.items()
            for kind, _, _ in spells
        )
        result = {"run": run, "minutes": minutes, "seed": SEED, "faults": faults}
        result |= fights(site) | deliveries(site, records) | clips(store, records)
        result |= returns(site) | stretches(site) | growth(site)
    print("", *(f"{key}: {json.dumps(value)}" for key, value in result.items()), sep="\n")
    assert site.surprises == []
    assert {key: value for key, value in result.items() if key.startswith("!") and value} == {}
    assert min(result["fights in view"], result["actions"], result["clips played"]) > minutes


def disturbed(site, camera, start, end, grace=RETURN_SECONDS):
    spells = [("start", site.began, site.began), *site.faults[camera], *site.faults["service"]]
    return [spell for spell in spells if spell[1] < end and spell[2] + grace > start]


def fights(site):
    alerts = [
        (at, e["data"]["camera"]) for at, e in site.printed if e["type"] == "incident.started"
    ]
    planted, in_view, caught, missed = 0, 0, set(), []
    for camera in CAMERAS:
        first = site.began + (drawn.FIGHT_STARTS - ahead(camera) - site.began) % LOOP_SECONDS
        for start in np.arange(first, site.ended - 10, LOOP_SECONDS).tolist():
            end = start + drawn.FIGHT_ENDS - drawn.FIGHT_STARTS
            own = [at for at, name in alerts if name == camera and start < at < end + 3]
            clear = not disturbed(site, camera, start, end)
            planted, in_view = planted + 1, in_view + clear
            caught |= {(camera, start)} if own else set()
            missed += [(camera, round(start - site.began))] * (clear and not own)
    return {
        "fights planted": planted,
        "fights alerted": len(caught),
        "fights in view": in_view,
        "! in view and missed": missed,
    }


def deliveries(site, records):
    heard = {
        name: {(event["type"], event["data"]["id"]) for event in events}
        for name, events in (("webhook", site.hooked), ("broker", site.brokered))
    }
    told = [
        (at, e["data"]["id"], "started", None)
        for at, e in site.printed
        if e["type"] == "incident.started"
    ]
    printed_ids = {record_id for _, record_id, _, _ in told}
    lost = []
    for at, record_id, kind, value in told + site.actions:
        record = records.get(record_id)
        stored = record and {
            "started": None,
            "acknowledged": record.acknowledged and record.acknowledged.by,
            "judged": record.verdict,
        }
        places = [name for name, got in heard.items() if (f"incident.{kind}", record_id) not in got]
        places += ["store"] * (not stored or stored[kind] != value)
        if places:
            lost.append((round(at - site.began), record_id, kind, places))
    lost += {i for got in heard.values() for _, i in got} - records.keys() - printed_ids
    return {
        "incidents announced": len(told),
        "actions": len(site.actions),
        "! lost": lost,
    }


def clips(store, records):
    def plays(path):
        try:
            with av.open(str(path)) as file:
                return sum(1 for _ in file.decode(video=0)) > 0
        except av.FFmpegError:
            return False

    fights = [record for record in records.values() if record.kind == "fight"]
    promised = {store.clip_of(record.id) for record in fights if record.clip != "none"}
    paths = promised | set(store.folder.glob("*.mp4"))
    return {
        "clips played": len(paths),
        "incidents without a clip": len(fights) - len(promised),
        "! clips that do not play": [path.name for path in paths if not plays(path)],
    }


def returns(site):
    """Only those that no other fault cut into can be timed."""
    waits = {"camera": [], "service": []}
    for camera in CAMERAS:
        scored = np.array([*site.scored[camera], np.inf])
        for kind, spells in zip(waits, (site.faults[camera], site.faults["service"]), strict=True):
            for _, _, back in spells:
                if not disturbed(site, camera, back, back + RETURN_SECONDS, grace=0):
                    waits[kind].append(scored[scored > back][0] - back)
    return {
        **{f"{kind} returns timed": len(each) for kind, each in waits.items()},
        **{
            f"slowest {kind} return": round(max(each, default=0), 1) for kind, each in waits.items()
        },
        "! slow returns": [
            round(w, 1) for each in waits.values() for w in each if w > RETURN_SECONDS
        ],
    }


def stretches(site):
    long, unreported = 0, []
    for camera in CAMERAS:
        reports = [
            at
            for at, event in site.printed
            if event["type"] in REPORTS and event["data"]["camera"] in (camera, event["box"])
        ]
        for start, end in pairwise([site.began, *site.scored[camera], site.ended]):
            if end - start > UNWATCHED_SECONDS:
                long += 1
                if not any(start < at < end + 2 for at in reports):
                    unreported.append((camera, round(start - site.began), round(end - start)))
    return {"stretches unwatched": long, "! unreported": unreported}


def growth(site):
    """The second quarter against the last, of each life that is long enough to have warmed up."""
    usage, lives = np.array(site.usage), []
    for born in np.unique(usage[:, 0]):
        life = usage[usage[:, 0] == born]
        if len(life) >= 160:
            quarters = [np.median(part[:, 2:], 0) for part in np.array_split(life, 4)]
            lives.append((quarters[1], quarters[3] - quarters[1]))
    levels, rises = np.array(lives).transpose(1, 0, 2)
    worst = dict(zip(FLAT, rises.max(0).round(1).tolist(), strict=True))
    return {
        "lives measured": len(lives),
        "usual": dict(zip(FLAT, np.median(levels, 0).round().tolist(), strict=True)),
        "largest rise": worst,
        "! not flat": {name: rise for name, rise in worst.items() if rise > FLAT[name]},
    }
