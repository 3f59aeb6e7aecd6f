"""What this machine has and can run, and what to do about whatever is missing."""

import importlib.metadata
import os
import platform
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from elnas.errors import ElnasError
from elnas.runtime.backends import onnx_runtime_library
from elnas.runtime.backends.cpu import default_threads
from elnas.runtime.backends.cuda.driver import Cuda
from elnas.runtime.backends.cuda.toolchain import Toolchain
from elnas.runtime.backends.native.library import NOT_BUILT, available_kernels
from elnas.runtime.backends.trt import library as tensorrt
from elnas.runtime.profiling import power

BASE = ("numpy", "onnxruntime", "rasterio", "scipy", "h5py", "pydantic")
TRAINING = ("torch", "onnx", "scikit-learn", "matplotlib", "jinja2")
CUDA_BINDINGS = ("cuda-python", "cuda-bindings", "cuda-pathfinder")

JETSON_RELEASE = Path("/etc/nv_tegra_release")
BOARD_NAME = Path("/proc/device-tree/model")
DEVICES = Path("/dev")
GPU_FILES = ("nvmap", "nvhost-gpu", "nvgpu/*/ctrl", "dri/renderD*")


class SystemCheck(NamedTuple):
    """The result of one check: what was found, or advice on what is missing."""

    found: str | None
    advice: str | None = None


def describe_system() -> dict[str, Any]:
    """Return the Python, the processor and, on a Jetson, its name, release and power mode."""
    cores = onnx_runtime_library.count_cores()
    return {
        "python": platform.python_version(),
        "machine": f"{platform.system()} {platform.machine()}",
        "kernel": platform.release(),
        "board": _first_line(BOARD_NAME),
        "jetson_release": _first_line(JETSON_RELEASE),
        "power_mode": power.power_mode(),
        "cpu_threads": default_threads(),
        "cores_online": cores.online if cores else None,
        "cores_present": cores.present if cores else None,
    }


def package_versions() -> dict[str, str | None]:
    """Return the version of each package that matters, without importing any."""
    return {name: _version(name) for name in (*BASE, *CUDA_BINDINGS, *TRAINING)}


def probe_all() -> dict[str, SystemCheck]:
    """Try each thing that can run a model."""
    return {
        "native_engine": _probe_native_engine(),
        "onnxruntime": _probe_onnxruntime(),
        "cuda_engine": _probe_cuda_engine(),
        "tensorrt": _probe_tensorrt(),
        "gpu": _probe_gpu(),
        "torch_gpu": _probe_torch_gpu(),
    }


def _probe_native_engine() -> SystemCheck:
    kernels = available_kernels()
    return SystemCheck(kernels[0].name) if kernels else SystemCheck(None, NOT_BUILT)


def _probe_onnxruntime() -> SystemCheck:
    if reason := onnx_runtime_library.obstacle():
        return SystemCheck(None, reason)
    return SystemCheck(_version("onnxruntime") or _version("onnxruntime-gpu") or "unknown version")


def _probe_cuda_engine() -> SystemCheck:
    try:
        cuda = Cuda()
    except ElnasError:  # which the GPU's own probe explains
        return SystemCheck(None)
    try:
        return SystemCheck(f"{cuda.architecture}, {Toolchain.find(cuda).compiler.name}")
    except ElnasError as error:
        return SystemCheck(None, str(error))


def _probe_tensorrt() -> SystemCheck:
    try:
        return SystemCheck(tensorrt.load().name)
    except ElnasError as error:
        return SystemCheck(None, str(error))


def _probe_gpu() -> SystemCheck:
    try:
        return SystemCheck(Cuda().gpu)
    except ElnasError as error:
        advice = str(error).removesuffix(" Run elnas doctor.")
    files = [path for pattern in GPU_FILES for path in sorted(DEVICES.glob(pattern))]
    if closed := [str(path) for path in files if not os.access(path, os.R_OK | os.W_OK)]:
        advice += (
            f" This user may not open {', '.join(closed)}. Run "
            'sudo usermod -aG video,render "$USER" and log in again, or start the container with '
            "--group-add and the host's number of each of these two groups."
        )
    return SystemCheck(None, advice)


def _probe_torch_gpu() -> SystemCheck:
    if not find_spec("torch"):
        return SystemCheck(None)
    try:
        import torch

        return SystemCheck(torch.cuda.get_device_name() if torch.cuda.is_available() else None)
    except (ImportError, OSError, RuntimeError) as error:
        return SystemCheck(None, f"torch is installed but does not work: {error}")


def _first_line(path: Path) -> str | None:
    try:
        return path.read_text(errors="replace").partition("\n")[0].rstrip("\0")
    except OSError:
        return None


def _version(name: str) -> str | None:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None
