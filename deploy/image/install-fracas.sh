#!/usr/bin/env bash
# Installs Fracas from the current folder, and fails the build if anything does not import.
# Usage: install-fracas.sh [MODULE...]
set -euo pipefail

pip install --quiet --no-cache-dir --no-deps --no-build-isolation .
for module in fracas.cli fracas.app fracas.fleet_app fracas.scan fracas.setup.{doctor,onvif} "$@"; do
    python -c "import $module"
done
if python -c "import torch" 2>/dev/null; then
    echo "torch does not belong in this image." >&2
    exit 1
fi
# In the image, so that an offline bundle and a rollback have the weights that their model needs.
fracas fetch
# A plugin list cached now would lack the plugins that the board mounts at run time.
rm -rf build runtime export "$HOME/.cache/gstreamer-1.0"
