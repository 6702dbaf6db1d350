#!/usr/bin/env bash
# Fetches what stands in for a Nano: its CPU under QEMU with the image's pins, and GStreamer 1.14.
# Usage: nano-software.sh FOLDER
set -euo pipefail
folder=$1
command -v micromamba >/dev/null || {
    echo "This needs micromamba: https://mamba.readthedocs.io" >&2
    exit 1
}
create=(micromamba create --yes --quiet -c conda-forge --prefix)

"${create[@]}" "$folder/arm" --platform linux-aarch64 python=3.11 sysroot_linux-aarch64=2.28
"${PIP:-pip}" install --quiet --upgrade --no-compile --target "$folder/site" --no-deps --only-binary :all: \
    --python-version 3.11 --platform=manylinux_2_{26,27}_aarch64 --platform manylinux2014_aarch64 \
    -r deploy/image/requirements.txt

"${create[@]}" "$folder/gstreamer" {gstreamer,gst-plugins-base,gst-plugins-good}=1.14.5
# Only GStreamer's own libraries: its old GLib would not suit the system's PyGObject.
mkdir -p "$folder/gstreamer-libraries"
cp -P "$folder"/gstreamer/lib/libgst*.so* "$folder/gstreamer-libraries"
