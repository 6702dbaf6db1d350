"""Using Fracas as people do: through its command."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from threading import Thread

import httpx
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parents[2]
FRACAS = [sys.executable, "-m", "fracas"]
# A real board takes minutes to build an engine.
PATIENCE = 3600 if os.environ.get("FRACAS_REAL_GPU") else 300
FROM_PAPERS = ["mdcn", "mdcn-rgb", "spike"]
SHIPPED = [*FROM_PAPERS, "motion"]


def fracas(*arguments, **options):
    command = [*FRACAS, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)
    return arguments[-1]


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.05)
    return found


def client(url):
    return httpx.Client(base_url=url, trust_env=False, verify=False, timeout=30)


def logged_in(url, name, password):
    session = client(url)
    session.post("/api/login", json={"name": name, "password": password}).raise_for_status()
    return session


def configuration(folder, **settings):
    (path := folder / "fracas.yaml").write_text(
        json.dumps({"data": "data"} | settings, default=str)
    )
    return path


class Service:
    def __init__(self, process):
        self.process, self.output, self.log = process, [], []
        self.readers = [
            Thread(target=lambda s=stream, into=into: [into.append(line) for line in s])
            for stream, into in ((process.stdout, self.output), (process.stderr, self.log))
        ]
        for reader in self.readers:
            reader.start()

    def events(self, kind, camera=None):
        events = [event for event in json_lines("".join(self.output)) if event["type"] == kind]
        return [event for event in events if camera in (None, event["data"]["camera"])]

    @cached_property
    def url(self):
        return wait_for(lambda: re.search(r"console is at (\S+)", "".join(self.log)), PATIENCE)[1]

    @cached_property
    def password(self):
        path = wait_for(lambda: re.search("the password in (.+)", "".join(self.log)), PATIENCE)[1]
        return Path(path).read_text().strip()

    @cached_property
    def admin(self):
        return logged_in(self.url, "admin", self.password)

    def get(self, path, **options):
        return self.admin.get(path, **options)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        (value,) = (s.value for s in samples if (s.name, s.labels) == (name, labels))
        return value


@contextmanager
def running(*arguments, prelude=None, verb="run", **options):
    """`prelude` is code that runs in the service's process first, to plant a fault."""
    main = [sys.executable, "-c", f"{prelude}\nfrom fracas.cli import main; main()"]
    command = [
        *(main if prelude else FRACAS),
        verb,
        *["--json"] * (verb == "run"),
        "--listen",
        "127.0.0.1:0",
        *map(str, arguments),
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes, **options) as process:
        service = Service(process)
        try:
            yield service
        finally:
            process.terminate()
            try:
                process.wait(15)
            finally:
                process.kill()
                for reader in service.readers:
                    reader.join()
                print("".join(service.log + service.output))
