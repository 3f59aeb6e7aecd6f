#!/usr/bin/env bash
# Installs the base wheel for aarch64 and Python 3.10 under qemu, with 4 of 6 cores online as in an
# Orin's lower power modes. There it prints its help, runs doctor, and must make this machine's map.
# That shows that the packages fit, and nothing about speed or a GPU.
# Needs Debian, qemu-user-static, gcc-aarch64-linux-gnu, micromamba, and the environment that
# `make demo` creates.
# Usage: scripts/check-aarch64.sh [SCENE MODEL.onnx]
scene=${1:+$(realpath "$1")}
model=${2:+$(realpath "$2")}
. "$(dirname "$0")/common.sh"
scene=${scene:-$stored/scene.npy}
model=${model:-$stored/model.onnx}

mkdir -p lists/partial && touch status
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
  -o Dir::State::Lists="$work/lists" -o Dir::State::Status="$work/status" -o Dir::Cache="$work")
download_libraries() {
  "${apt[@]}" update || true # a third party's source may fail; the next line tells
  "${apt[@]}" download libc6 libstdc++6 libgcc-s1 zlib1g libexpat1
}
retry download_libraries
for package in ./*.deb; do dpkg-deb --extract "$package" sysroot; done
[ -e sysroot/lib ] || ln -s usr/lib sysroot/lib

# qemu looks for each file in the sysroot first, so only its guest sees these.
cpus=sysroot/sys/devices/system/cpu
mkdir -p $cpus sysroot/proc
echo 0-5 | tee $cpus/possible > $cpus/present
echo 0-3 > $cpus/online
echo 4-5 > $cpus/offline
for core in 0 1 2 3; do
  printf '%s\t: %s\n' processor $core Features 'fp asimd fphp asimdhp asimdrdm asimddp' \
    'CPU implementer' 0x41 'CPU architecture' 8 'CPU variant' 0x0 'CPU part' 0xd42 'CPU revision' 1
  echo
done > sysroot/proc/cpuinfo

CONDA_OVERRIDE_GLIBC=2.35 python_310 "$work/python" --platform linux-aarch64 --no-pyc
copy_sources sources
CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" ELNAS_REQUIRE_ENGINE=1 \
  CPPFLAGS="-I$work/python/include/python3.10" _PYTHON_HOST_PLATFORM=linux-aarch64 \
  retry "$bin/python" -m pip wheel --no-deps --wheel-dir dist ./sources
retry "$bin/python" -m pip install --no-compile --upgrade --target site --python-version 3.10 \
  --only-binary :all: --platform linux_aarch64 --platform manylinux_2_28_aarch64 \
  --platform manylinux_2_27_aarch64 --platform manylinux2014_aarch64 dist/*.whl

# Python takes this script for itself, so its child processes run under qemu too.
arm=$work/python/bin/emulated
cat > "$arm" << SCRIPT
#!/bin/sh
export PYTHONPATH="$work/site"
exec qemu-aarch64-static -cpu cortex-a76 -L "$work/sysroot" -0 "$arm" "$work/python/bin/python3.10" "\$@"
SCRIPT
chmod +x "$arm"

"$arm" -m elnas --help | grep -F doctor > /dev/null
"$arm" -m elnas doctor --json > doctor.json
"$arm" -m elnas infer "$scene" --engine "$model" -o arm.npy --confidence
"$arm" -m elnas infer "$scene" --engine "$model" -o no.npy --backend onnxruntime 2> refusal.txt || true
"$bin/elnas" infer "$scene" --engine "$model" -o x86.npy --confidence
"$bin/python" - << 'PYTHON'
import json
from pathlib import Path

import numpy as np

doctor = json.loads(Path("doctor.json").read_text())
print(*doctor["advice"], sep="\n")
assert (doctor["cores_online"], doctor["cores_present"]) == (4, 6), doctor
assert doctor["native_engine"] == "NEON", doctor
assert any("kills its process" in advice for advice in doctor["advice"]), "the mock has no effect"
refusal = Path("refusal.txt").read_text()
assert refusal.startswith("Error: ") and "nvpmodel" in refusal, refusal

differs = np.load("arm.npy") != np.load("x86.npy")
arm, x86 = np.load("arm.confidence.npy"), np.load("x86.confidence.npy")
gap = np.nanmax(np.abs(arm - x86))
print(f"{differs.sum()} of {differs.size:,} pixels differ; confidence by at most {gap:.1e}")
assert gap < 1e-3 and (x86[differs] < 0.501).all(), "the maps differ by more than ties"
PYTHON
