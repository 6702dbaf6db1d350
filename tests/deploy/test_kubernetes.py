"""The manifests, against a real kube-apiserver. No pod is run."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from broker import free_port
from fracas.config.fleet import FleetSettings
from fracas.config.loading import parse_settings
from fracas.config.settings import Settings
from fracas.web.certificate import own_certificate
from rigs.product import ROOT, fracas, wait_for
from rigs.receivers import program

TOOLS = ROOT / ".venv-kubernetes/bin"

pytestmark = pytest.mark.skipif(not TOOLS.exists(), reason="needs Kubernetes, from conda-forge")


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    (port, store, peers), (certificate, key) = (
        (free_port() for _ in range(3)),
        own_certificate(folder, ["127.0.0.1"]),
    )
    (folder / "tokens").write_text("admin,admin,1,system:masters\n")
    etcd = {
        "data-dir": folder / "etcd",
        **dict.fromkeys(
            ("listen-client-urls", "advertise-client-urls"), f"http://127.0.0.1:{store}"
        ),
        **dict.fromkeys(
            ("listen-peer-urls", "initial-advertise-peer-urls"), f"http://127.0.0.1:{peers}"
        ),
        "initial-cluster": f"default=http://127.0.0.1:{peers}",
    }
    server = {
        "etcd-servers": f"http://127.0.0.1:{store}",
        **dict.fromkeys(("bind-address", "advertise-address"), "127.0.0.1"),
        **dict.fromkeys(("tls-private-key-file", "service-account-signing-key-file"), key),
        **dict.fromkeys(("tls-cert-file", "service-account-key-file"), certificate),
        "secure-port": port,
        "endpoint-reconciler-type": "none",
        "token-auth-file": folder / "tokens",
        "service-account-issuer": "test",
        "service-cluster-ip-range": "10.43.0.0/16",
    }

    def run(*arguments, **options):
        access = [
            f"--server=https://127.0.0.1:{port}",
            f"--certificate-authority={certificate}",
            "--token=admin",
        ]
        command = [TOOLS / "kubectl", *access, "--warnings-as-errors", "-n", "fracas", *arguments]
        environment = os.environ | {"HOME": str(folder), "KUBECONFIG": os.devnull}
        return subprocess.run(command, capture_output=True, text=True, env=environment, **options)

    with ExitStack() as stack:
        for name, place, flags in (("etcd", store, etcd), ("kube-apiserver", port, server)):
            stack.enter_context(
                program(place, TOOLS / name, *(f"--{k}={v}" for k, v in flags.items()))
            )
        wait_for(lambda: run("get", "--raw=/readyz").returncode == 0, 90)
        yield run


def applied(kubectl, folder):
    result = kubectl("apply", "--validate=strict", "-k", folder)
    assert result.returncode == 0, result.stderr
    return {item["metadata"]["name"]: item for item in listed(kubectl, "statefulsets")}


def listed(kubectl, kind):
    return json.loads(kubectl("get", kind, "-o", "json").stdout)["items"]


def changed(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_server_takes_them_and_only_an_image_or_model_restarts_boxes(kubectl, tmp_path):
    folder = shutil.copytree(ROOT / "deploy/kubernetes", tmp_path / "site")
    generations = [applied(kubectl, folder)["fracas"]["metadata"]["generation"]]
    for file, old, new in (
        ("boxes/cameras/fracas-0.yaml", "lobby", "hall"),
        ("kustomization.yaml", "newTag: current", "newTag: next"),
        ("boxes/kustomization.yaml", "MODEL=default", "MODEL=mdcn"),
        ("kustomization.yaml", "# components", "components"),
    ):
        changed(folder / file, old, new)
        generations.append((sets := applied(kubectl, folder))["fracas"]["metadata"]["generation"])
    assert [later - generations[0] for later in generations] == [0, 0, 1, 2, 3]

    # A pod is checked further than its template is, for its runtime class and its privileges.
    kubectl("create", "serviceaccount", "default")
    for name, each in sets.items():
        spec = each["spec"]["template"]["spec"]
        spec["volumes"].append({"name": "data", "emptyDir": {}})
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
        result = kubectl("create", "--dry-run=server", "-f", "-", input=json.dumps(pod))
        assert result.returncode == 0, result.stderr
        verb, *options = spec["containers"][0]["args"]
        usage = fracas(verb, "--help", env=os.environ | {"NO_COLOR": "1"}).stdout
        assert all(option.partition("=")[0] in usage for option in options)

    changed(folder / "boxes/boxes.yaml", "minReadySeconds", "minReadySecond")
    assert kubectl("apply", "--validate=strict", "-k", folder).returncode == 1


def test_each_pod_has_a_configuration_that_loads(kubectl, tmp_path, monkeypatch):
    boxes = applied(kubectl, ROOT / "deploy/kubernetes")["fracas"]
    files = {k: v for item in listed(kubectl, "configmaps") for k, v in item["data"].items()}
    (tmp_path / "site").mkdir()
    for place in (tmp_path, tmp_path / "site"):
        shutil.copy(own_certificate(tmp_path, ["a"])[0], place / "broker.pem")
    for secret in ("site/camera-password", "fleet-password"):
        (tmp_path / secret).write_text("x")

    def loaded(name, kind):
        return parse_settings(
            files[name].replace("/run/secrets", str(tmp_path)).encode(), tmp_path, kind
        )

    for pod in (f"fracas-{number}" for number in range(boxes["spec"]["replicas"])):
        monkeypatch.setenv("POD_NAME", pod)
        assert loaded(f"{pod}.yaml", Settings).fleet.username == pod
    assert loaded("fleet.yaml", FleetSettings).broker.username == "fleet-console"
