#!/usr/bin/env bash
# Turns a base image into one with all that Fracas needs. Usage: prepare.sh nano|orin|cpu|cuda
set -euo pipefail
target=$1
here=$(dirname "$0")
venv=/opt/fracas/venv
work=$(mktemp -d)
export DEBIAN_FRONTEND=noninteractive PIP_NO_CACHE_DIR=1 PATH="$venv/bin:/usr/local/cuda/bin:$PATH"

NANO_PYTHON=https://github.com/astral-sh/python-build-standalone/releases/download/20250317/cpython-3.11.11%2B20250317-aarch64-unknown-linux-gnu-install_only_stripped.tar.gz
NANO_PYTHON_SHA256=3a81577e9b1cddf3d91796d7c22657aadccada8f78fb9e3e64ce8d2bbb95c73a
TENSORRT_TAG=8.2.1
TENSORRT_COMMIT=6f38570b74066ef464744bc789f8512191f1cbc0

# Ubuntu 18.04 stops at Python 3.8, but has the GStreamer that NVIDIA's plugins were built for.
nano_python() {
    curl --fail --location --silent --show-error --output "$work/python.tar.gz" "$NANO_PYTHON"
    echo "$NANO_PYTHON_SHA256  $work/python.tar.gz" | sha256sum --check
    mkdir -p /opt/fracas
    tar -xzf "$work/python.tar.gz" -C /opt/fracas
    # This Python remembers the compiler that built it.
    export CC=gcc CXX=g++ LDSHARED="gcc -shared" LDCXXSHARED="g++ -shared" AR=ar
    /opt/fracas/python/bin/python3 -m venv "$venv"
}

# JetPack 4 has bindings for Python 3.6 only.
nano_tensorrt() {
    local source=$work/TensorRT external=$work/external
    git clone --quiet --depth 1 --branch "$TENSORRT_TAG" https://github.com/NVIDIA/TensorRT "$source"
    [[ $(git -C "$source" rev-parse HEAD) == "$TENSORRT_COMMIT" ]]
    mkdir -p "$external" "$source/parsers/onnx"
    ln -s "$venv/lib/python3.11/site-packages/pybind11" /opt/fracas/python/include/python3.11 "$external"
    ln -s /usr/include/aarch64-linux-gnu/NvOnnxParser.h "$source/parsers/onnx/"
    # Twelve compilers at once do not fit in 4 GB. The script ignores errors; the image's import check does not.
    sed -i 's/-j12/-j2/' "$source/python/build.sh"
    (
        cd "$source/python"
        TRT_OSSPATH=$source EXT_PATH=$external TARGET_ARCHITECTURE=aarch64 \
            PYTHON_MAJOR_VERSION=3 PYTHON_MINOR_VERSION=11 bash ./build.sh
    )
    pip install --no-deps "$source"/python/build/dist/tensorrt-*.whl
}

# Only TensorRT is borrowed from the system's Python, whose numpy and OpenCV are not our pins.
orin_tensorrt() {
    ln -s /usr/lib/python3.10/dist-packages/tensorrt "$venv/lib/python3.10/site-packages/"
}

pinned() {
    pip install --quiet --require-hashes --no-deps --no-build-isolation -r "$here/requirements-$1.txt"
}

if [[ $target == nano && ! -e /usr/include/aarch64-linux-gnu/NvOnnxParser.h ]]; then
    echo "The board's TensorRT is not visible. Make nvidia Docker's default runtime and build with" \
        "DOCKER_BUILDKIT=0; deploy/install.sh does both." >&2
    exit 1
fi

tools=(cmake git libgirepository1.0-dev)
packages=(build-essential ca-certificates curl libgomp1 libglvnd0 pkg-config tzdata
    gir1.2-gst-plugins-base-1.0 gstreamer1.0-{plugins-base,plugins-good,plugins-bad,libav})
[[ $target == nano ]] || packages+=(python3-dev python3-venv)
# NVIDIA's libraries run lsmod before they decode in hardware.
[[ $target != orin ]] || packages+=(kmod)
apt-get update -qq
apt-get install -y -qq --no-install-recommends "${packages[@]}" "${tools[@]}"

if [[ $target == nano ]]; then nano_python; else python3 -m venv "$venv"; fi
"$here/python-packages.sh" "$venv"
case $target in
nano) nano_tensorrt; pinned pycuda ;;
orin) orin_tensorrt; pinned pycuda ;;
cuda) pip uninstall --yes onnxruntime; pinned cuda ;;
esac

apt-get purge -y -qq "${tools[@]}"
rm -rf "$work" /var/lib/apt/lists/*
