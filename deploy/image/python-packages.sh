#!/usr/bin/env bash
# Installs the pinned packages that every image has. Usage: python-packages.sh VENV
set -euo pipefail
here=$(dirname "$0")
install=("$1/bin/pip" install --quiet --require-hashes --no-deps)

"${install[@]}" --only-binary :all: -r "$here/requirements.txt"
PYGOBJECT_WITHOUT_PYCAIRO=1 "${install[@]}" --no-build-isolation -r "$here/requirements-gstreamer.txt"
