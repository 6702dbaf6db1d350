#!/usr/bin/env bash
# Makes a Python 3.10 environment with the images' own pins, for tests. Usage: image-environment.sh VENV
set -euo pipefail
# Without a slash, micromamba would take it for the name of an environment in its own folder.
venv=$(realpath --canonicalize-missing "$1")

for python in python3.10 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.10*/bin/python ""; do
    if [[ -z $python ]]; then
        command -v micromamba >/dev/null || {
            echo "The images' tests need Python 3.10. Install it, or micromamba." >&2
            exit 1
        }
        micromamba create --yes --quiet --prefix "$venv-python" -c conda-forge python=3.10
        python=$venv-python/bin/python
    fi
    if "$python" -m venv --clear "$venv" 2>/dev/null; then break; fi
done

deploy/image/python-packages.sh "$venv"
"$venv/bin/pip" install --quiet hypothesis onnx==1.17.0 pytest
