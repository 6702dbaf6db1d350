"""docker, systemctl and the rest, for a made-up board. Called as: host_tools.py TOOL ARGUMENT..."""

import gzip
import json
import os
import sys
from pathlib import Path

tool, *words = sys.argv[1:]
root = Path(os.environ["FRACAS_ROOT"])
state = Path(f"{root}.docker.json")
tags = json.loads(state.read_text()) if state.exists() else {}
with Path(f"{root}.calls").open("a") as calls:
    print(json.dumps([tool, *words]), file=calls)

match tool, *words:
    case "docker", "info", "--format", "{{.DefaultRuntime}}":
        daemon = root / "etc/docker/daemon.json"
        print("nvidia" if daemon.exists() and "default-runtime" in daemon.read_text() else "runc")
    case "docker", "image", "inspect", *_, name:
        print(tags[name])
    case "docker", "build", *_:
        assert os.environ["DOCKER_BUILDKIT"] == "0"
        # JetPack 6's kernel cannot make Docker 28's bridge network.
        assert "TARGET=orin" not in words or "--network host" in " ".join(words)
        tags[words[words.index("--tag") + 1]] = os.environ["VERSION"]
    case "docker", "tag", source, name:
        tags[name] = tags[source] if source.startswith("fracas:") else source
    case "docker", "rmi", name:
        tags.pop(name, None)
    case "docker", "save", name:
        print(json.dumps({name: tags[name]}))
    case "docker", "load":
        tags |= json.loads(gzip.decompress(sys.stdin.buffer.read()))
    case "docker", "run", *_:
        sys.exit(tags[next(word for word in words if word.startswith("fracas:"))] == "broken")
    case "docker", "exec", *_:
        print(os.environ.get("HEALTH", '{"status":"ok","problems":[]}'))
    case "df", *_:
        print(f"Filesystem\n/dev/root 0 0 {os.environ.get('FREE_KIB', 50 * 2**20)} 1% /")
    case "ip", *_:
        print("default via 192.0.2.1 dev eth0")
    case "nvpmodel", "-q":
        print("NV Power Mode: 5W\n1")
if tool == "docker":
    state.write_text(json.dumps(tags))
