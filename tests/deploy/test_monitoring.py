"""The shipped rules and dashboard, against promtool and a real Prometheus."""

import json
import re
import shutil
import subprocess

from broker import Broker, free_port
from rigs.boards import NANO, lay_out
from rigs.cameras import LIVE_H264, rtsp_server
from rigs.fleet import fleet_console, folder_for
from rigs.product import ROOT, client, configuration, fracas, running, wait_for
from rigs.receivers import program, webhook

SHIPPED = ROOT / "deploy/monitoring"
RULES = (SHIPPED / "rules.yaml").read_text()


def test_every_rule_is_quiet_and_then_fires():
    cases = ROOT / "tests/deploy/rules.test.yaml"
    result = subprocess.run(["promtool", "test", "rules", cases], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert set(re.findall(r"alertname: (\w+)", cases.read_text())) == set(
        re.findall(r"alert: (\w+)", RULES)
    )


def test_every_query_finds_data_in_a_prometheus_that_scrapes_the_service(tmp_path):
    lay_out(root := tmp_path / "board", NANO)
    board = "import fracas.service.metrics as m, pathlib; Board = m.Board\n"
    board += f"m.Board = lambda: Board(pathlib.Path('{root}'))"
    with (
        rtsp_server({"live": LIVE_H264}) as server,
        Broker(tmp_path, ["a"]) as broker,
        webhook() as hook,
    ):
        config = configuration(
            folder := folder_for(tmp_path, "a"),
            cameras=[{"name": "door", "source": f"{server.url}/live"}],
            destinations=[hook.settings],
            fleet=broker.login("a"),
            web={"https": True},
        )
        tokens = [
            fracas("user", "token", "p", "--data", d).stdout
            for d in (folder / "data", tmp_path / "fleet")
        ]
        with (
            running("--config", config, prelude=board) as service,
            fleet_console(tmp_path, broker) as console,
        ):
            settings = (SHIPPED / "prometheus.yaml").read_text().replace("15s", "1s")
            settings = settings.replace("192.0.2.2:8470", service.url.removeprefix("https://"))
            fleet = {
                "job_name": "fracas-fleet",
                "authorization": {"credentials": tokens[1].strip()},
                "static_configs": [{"targets": [console.url.removeprefix("http://")]}],
            }
            (folder / "prometheus.yaml").write_text(f"{settings}  - {json.dumps(fleet)}\n")
            (folder / "gatehouse.token").write_text(tokens[0])
            shutil.copy(folder / "data/certificate.pem", folder / "gatehouse.pem")
            shutil.copy(SHIPPED / "rules.yaml", folder)
            options = [
                f"--config.file={folder}/prometheus.yaml",
                f"--storage.tsdb.path={folder}/series",
                f"--web.listen-address=127.0.0.1:{(port := free_port())}",
            ]
            with program(port, "prometheus", *options):
                api = client(f"http://127.0.0.1:{port}/api/v1")
                wait_for(lambda: api.get("/rules").status_code == 200)

                def found(query):
                    answer = api.get("/query", params={"query": query}).raise_for_status().json()
                    return [r for r in answer["data"]["result"] if r["value"][1] != "NaN"]

                for query in [
                    *dashboard_queries(),
                    *re.findall(r"\b(?:fracas|process)_\w+", RULES),
                ]:
                    print(query)
                    wait_for(lambda query=query: found(query))
                (group,) = api.get("/rules").json()["data"]["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}


def dashboard_queries():
    dashboard = json.loads((SHIPPED / "dashboard.json").read_text())
    yield re.fullmatch(
        r"label_values\((.*), instance\)", dashboard["templating"]["list"][1]["query"]
    )[1]
    for target in (target for panel in dashboard["panels"] for target in panel["targets"]):
        yield re.sub(r"\$__\w+", "1m", target["expr"]).replace("$box", ".+")
