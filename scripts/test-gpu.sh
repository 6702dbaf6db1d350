#!/usr/bin/env bash
# Runs the TensorRT tests on this board's own GPU, in a throwaway container of the installed image.
set -euo pipefail

exec docker run --rm --runtime nvidia --no-healthcheck --env FRACAS_REAL_GPU=1 \
    --volume "$PWD:/checkout:ro" --workdir /checkout --entrypoint bash fracas:current -c '
        pip install --quiet --only-binary :all: httpx hypothesis onnx==1.17.0 pytest &&
        pytest -p no:cacheprovider tests/jetson/test_tensorrt.py'
