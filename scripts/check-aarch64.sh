#!/usr/bin/env bash
# Installs the base wheel for aarch64 and Python 3.10 under qemu, maps a scene there, and compares
# that map with this machine's. It shows that the packages fit, and nothing about speed or a GPU.
# Needs Debian, qemu-user-static, gcc-aarch64-linux-gnu, micromamba, and the environment that
# `make demo` creates.
# Usage: scripts/check-aarch64.sh SCENE MODEL.onnx
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
bin=$root/${VENV:-.venv}/bin
scene=$(realpath "$1")
model=$(realpath "$2")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

mkdir -p lists/partial && touch status
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
  -o Dir::State::Lists="$work/lists" -o Dir::State::Status="$work/status" -o Dir::Cache="$work")
"${apt[@]}" update
"${apt[@]}" download libc6 libstdc++6 libgcc-s1 zlib1g libexpat1
for package in ./*.deb; do dpkg-deb --extract "$package" sysroot; done
[ -e sysroot/lib ] || ln -s usr/lib sysroot/lib

CONDA_OVERRIDE_GLIBC=2.35 micromamba create --quiet --yes --prefix "$work/python" \
  --platform linux-aarch64 --channel conda-forge --no-pyc python=3.10
CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" ELNAS_REQUIRE_ENGINE=1 \
  CPPFLAGS="-I$work/python/include/python3.10" _PYTHON_HOST_PLATFORM=linux-aarch64 \
  "$bin/python" -m pip wheel --quiet --no-deps --wheel-dir dist "$root"
"$bin/python" -m pip install --quiet --no-compile --target site --python-version 3.10 --only-binary :all: \
  --platform linux_aarch64 \
  --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux2014_aarch64 dist/*.whl

PYTHONPATH=$work/site qemu-aarch64-static -cpu cortex-a76 -L sysroot python/bin/python3.10 \
  -m elnas infer "$scene" --engine "$model" -o arm.npy --confidence
"$bin/elnas" infer "$scene" --engine "$model" -o x86.npy --confidence
"$bin/python" - <<'PYTHON'
import numpy as np

differs = np.load("arm.npy") != np.load("x86.npy")
arm, x86 = np.load("arm.confidence.npy"), np.load("x86.confidence.npy")
gap = np.nanmax(np.abs(arm - x86))
print(f"{differs.sum()} of {differs.size:,} pixels differ; confidence by at most {gap:.1e}")
assert gap < 1e-3 and (x86[differs] < 0.501).all(), "the maps differ by more than ties"
PYTHON
