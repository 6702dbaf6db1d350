"""A whole site for the soak: cameras, service, receivers and a guard, with seeded faults."""

import json
import random
import signal
import subprocess
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from threading import Event, Thread

import cv2
import httpx
import numpy as np
from paho.mqtt.client import CallbackAPIVersion, Client
from prometheus_client.parser import text_string_to_metric_families

from broker import MOSQUITTO, free_port
from fracas.video import drawn
from rigs.cameras import live_camera, write_reel
from rigs.product import FRACAS, client, configuration, fracas
from rigs.receivers import SECRET, program, webhook
from rigs.troubles import Clock, fill, held_by

CAMERAS = [f"camera-{number}" for number in range(8)]
LOOP_SECONDS = 48
now = time.monotonic


def ahead(camera):
    return CAMERAS.index(camera) * LOOP_SECONDS / len(CAMERAS)


def scene_at():
    scene, noise = drawn.Scene(np.random.RandomState(0)), np.random.default_rng(0)
    grain = cv2.merge([noise.normal(0, 3, (720, 640)).astype(np.int8)] * 3)

    def picture(second):
        # They part, stand, and walk back to where they began, so that the loop has no cut.
        moment = min(second, 16) if second < 32 else 16 - (second - 32) * 3 / 4
        moment = moment if second < 40 else drawn.FIGHT_STARTS - (second - 40) / 2
        return cv2.add(scene.draw(moment), grain[noise.integers(360) :][:360], dtype=cv2.CV_8U)

    return picture


class Site:
    def __init__(self, folder, disk, seed):
        self.folder, self.disk, self.seed, self.clock = folder, disk, seed, Clock(folder)
        self.calm, self.over, self.service_gone = Event(), Event(), Event()
        self.faults = defaultdict(list)
        """For each thing, when it was out of order: (kind, from, to)."""
        self.printed, self.hooked, self.brokered, self.actions = [], [], [], []
        self.scored, self.usage, self.surprises = defaultdict(list), [], []
        self.ports = {name: free_port() for name in ("web", "hook", "broker", *CAMERAS)}
        self.reel = write_reel(folder / "reel", [(640, 360), (480, 270)], LOOP_SECONDS, scene_at())
        self.config = configuration(
            folder,
            data=disk / "data",
            listen=f"127.0.0.1:{self.ports['web']}",
            evidence={"min_free_gigabytes": 0},
            cameras=[{"name": c, "source": f"rtsp://{self._place(c)}/live"} for c in CAMERAS],
            destinations=[
                {"name": "hook", "url": f"http://{self._place('hook')}", "secret": SECRET},
                {"name": "broker", "url": f"mqtt://{self._place('broker')}"},
            ],
        )
        token = fracas("user", "token", "soak", "--role", "guard", "--config", self.config).stdout
        self.api = client(f"http://{self._place('web')}")
        self.api.headers["Authorization"], self.api.timeout = f"Bearer {token.strip()}", 3

    def run(self, seconds, kills):
        """Faults for that long, and then a minute's calm in which all can catch up."""
        jobs = [(self._camera, name) for name in CAMERAS]
        jobs += [(job,) for job in (self._broker, self._hook, self._disk, self._time)]
        jobs += [(self._guard,), (self._observer,), (self._supervisor, seconds, kills)]
        threads = [Thread(target=self._do, args=job) for job in jobs]
        self.began = now()
        for thread in threads:
            thread.start()
        try:
            self.over.wait(seconds)
            self.calm.set()
            self.over.wait(60)
        finally:
            self.ended = now()
            self.calm.set()
            self.over.set()
            for thread in threads:
                thread.join()

    def _place(self, name):
        return f"127.0.0.1:{self.ports[name]}"

    def _do(self, job, *arguments):
        try:
            job(random.Random(f"{self.seed} {job.__name__} {arguments}"), *arguments)
        except Exception as error:
            self.surprises.append(repr(error))
            self.over.set()
            raise

    def _spells(self, dice, every, longest):
        while not self.calm.wait(dice.uniform(15, 2 * every)):
            yield now(), dice.uniform(1, longest)
        self.over.wait()
        self.service_gone.wait(30)

    def _camera(self, dice, name):
        process = live_camera(self.reel, self.ports[name], ahead(name))
        try:
            for began, seconds in self._spells(dice, 300, 50):
                kind = dice.choice(["killed", "stalled", "resized"])
                if kind == "killed":
                    process.kill()
                    process.wait()
                    self.calm.wait(seconds)
                    process = live_camera(self.reel, self.ports[name], ahead(name))
                elif kind == "stalled":
                    process.send_signal(signal.SIGSTOP)
                    self.calm.wait(seconds)
                    process.send_signal(signal.SIGCONT)
                else:
                    process.send_signal(signal.SIGUSR1)
                self.faults[name].append((kind, began, now()))
        finally:
            process.kill()
            process.wait()

    def _broker(self, dice):
        settings = self.folder / "mosquitto.conf"
        settings.write_text(
            f"listener {self.ports['broker']} 127.0.0.1\nallow_anonymous true\nuser root\n"
            f"persistence true\npersistence_location {self.folder}/\nmax_queued_messages 0\n"
        )
        command = self.ports["broker"], MOSQUITTO, "-c", settings
        listener = Client(CallbackAPIVersion.VERSION2, "soak", clean_session=False)
        listener.on_message = lambda *heard: self.brokered.append(json.loads(heard[2].payload))
        listener.reconnect_delay_set(1, 2)
        with ExitStack() as stack:
            broker = stack.enter_context(program(*command))
            listener.connect("127.0.0.1", self.ports["broker"])
            listener.subscribe("fracas/+/events", 1)
            listener.loop_start()
            stack.callback(listener.loop_stop)
            for began, seconds in self._spells(dice, 240, 90):
                broker.terminate()  # It keeps what it has taken; that part is not under test.
                broker.wait()
                self.calm.wait(seconds)
                broker = stack.enter_context(program(*command))
                self.faults["broker"].append(("down", began, now()))

    def _hook(self, dice):
        spells = self._spells(dice, 240, 90)
        while True:
            with webhook(port=self.ports["hook"]) as hook:
                hook.taken = self.hooked
                if (spell := next(spells, None)) is None:
                    return
            self.calm.wait(spell[1])
            self.faults["hook"].append(("down", spell[0], now()))

    def _disk(self, dice):
        for began, seconds in self._spells(dice, 300, 45):
            while now() < began + seconds and not self.calm.wait(0.05):
                fill(self.disk)
            (self.disk / "filler").unlink(missing_ok=True)
            self.faults["disk"].append(("full", began, now()))

    def _time(self, dice):
        for began, seconds in self._spells(dice, 240, 60):
            self.clock.shift(dice.choice([86400 - time.time(), -3600, 3600, 400 * 86400]))
            self.calm.wait(seconds)
            self.clock.shift(0)
            self.faults["clock"].append(("jumped", began, now()))

    def _supervisor(self, dice, seconds, kills):
        moments = sorted(self.began + dice.uniform(10, seconds) for _ in range(kills))
        command = [*FRACAS, "run", "--json", "--config", self.config]
        with (self.folder / "service.log").open("a") as log:
            for moment in [*moments, None]:
                options = {"stdout": subprocess.PIPE, "stderr": log, "env": self.clock.environment}
                with subprocess.Popen(command, **options) as self.process:
                    self.born = now()
                    (reader := Thread(target=self._read, args=[self.process.stdout])).start()
                    self.over.wait(moment and max(moment - now(), dice.random()))
                    if self.process.poll() is not None:
                        self.surprises.append(f"it ended by itself: {self.process.returncode}")
                    self.process.send_signal(signal.SIGKILL if moment else signal.SIGTERM)
                    killed = now()
                    reader.join()
                if moment:
                    self.calm.wait(dice.uniform(30, 45) if dice.random() < 0.08 else 0)
                    self.faults["service"].append(("killed", killed, now()))
        self.service_gone.set()

    def _read(self, output):
        for line in output:
            self.printed.append((now(), json.loads(line)))

    def _guard(self, dice):
        while not self.over.wait(dice.uniform(0, 2)):
            with suppress(httpx.HTTPError):
                for record in self.api.get("/api/state").raise_for_status().json()["waiting"]:
                    path = f"/api/incidents/{record['id']}"
                    self.api.post(f"{path}/acknowledge").raise_for_status()
                    self.actions.append((now(), record["id"], "acknowledged", "soak"))
                    if record["kind"] == "fight":
                        verdict = {"verdict": dice.choice(["real", "false"])}
                        self.api.post(f"{path}/verdict", json=verdict).raise_for_status()
                        self.actions.append((now(), record["id"], "judged", verdict["verdict"]))

    def _observer(self, _dice):
        counts = {}
        while not self.over.wait(0.5):
            with suppress(httpx.HTTPError, OSError, AttributeError):
                born, process, rising = self.born, self.process.pid, 0
                lines = self.api.get("/metrics").raise_for_status().text.splitlines()
                text = "\n".join(line for line in lines if line.startswith("fracas_frames_scored"))
                for sample in (s for f in text_string_to_metric_families(text) for s in f.samples):
                    if sample.value > counts.get(key := (born, sample.labels["camera"]), 0):
                        self.scored[key[1]].append(now())
                        rising += 1
                    counts[key] = sample.value
                if rising == len(CAMERAS):
                    self.usage.append(row := (born, now(), *held_by(process)))
                    with (self.folder / "usage.txt").open("a") as file:
                        print(*row, file=file)
