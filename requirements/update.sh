#!/bin/sh
# Rewrites the lock files from pyproject.toml. Needs uv. They hold pins alone, never an address.
set -eu
cd "$(dirname "$0")/.."

lock() {
    name=$1
    shift
    uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
        --output-file "requirements/$name.txt" "$@"
}

lock dev pyproject.toml --extra onnx --extra postgres --group dev
for cuda in 12 13; do
    echo "cupy-cuda${cuda}x[ctk]>=14,<15" | lock "cuda$cuda" - --constraint requirements/dev.txt
done
# Without a driver the tests still compile every kernel and look up the CuPy names we call.
printf '%s; sys_platform == "linux"\n' cupy-cuda13x nvidia-cuda-nvrtc nvidia-cuda-runtime |
    lock no-gpu - --constraint requirements/cuda13.txt
