"""What this machine has and can run, and what to do about whatever is missing."""

import importlib.metadata
import os
import platform
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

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


def probe_all() -> tuple[dict[str, str | None], list[str]]:
    """Try each thing that can run a model. Return what was found, and advice on what was not."""
    probes: dict[str, Callable[[], str | None]] = {
        "native_engine": _probe_native_engine,
        "onnxruntime": _probe_onnxruntime,
        "cuda_engine": _probe_cuda_engine,
        "tensorrt": lambda: tensorrt.load().name,
        "gpu": _probe_gpu,
        "torch_gpu": _probe_torch_gpu,
    }
    found = dict.fromkeys(probes)
    advice = []
    for name, probe in probes.items():
        try:
            found[name] = probe()
        except ElnasError as error:
            advice.append(str(error))
    return found, advice


def _probe_native_engine() -> str:
    if not available_kernels():
        raise ElnasError(NOT_BUILT)
    return available_kernels()[0].name


def _probe_onnxruntime() -> str:
    if reason := onnx_runtime_library.obstacle():
        raise ElnasError(reason)
    return _version("onnxruntime") or _version("onnxruntime-gpu") or "unknown version"


def _probe_cuda_engine() -> str | None:
    try:
        cuda = Cuda()
    except ElnasError:  # which the GPU's own probe explains
        return None
    return f"{cuda.architecture}, {Toolchain.find(cuda).compiler.name}"


def _probe_gpu() -> str:
    try:
        return Cuda().gpu
    except ElnasError as error:
        advice = str(error).removesuffix(" Run elnas doctor.")
    files = [path for pattern in GPU_FILES for path in sorted(DEVICES.glob(pattern))]
    if closed := [str(path) for path in files if not os.access(path, os.R_OK | os.W_OK)]:
        advice += (
            f" This user may not open {', '.join(closed)}. Run "
            'sudo usermod -aG video,render "$USER" and log in again, or start the container with '
            "--group-add and the host's number of each of these two groups."
        )
    raise ElnasError(advice)


def _probe_torch_gpu() -> str | None:
    if not find_spec("torch"):
        return None
    try:
        import torch

        return torch.cuda.get_device_name() if torch.cuda.is_available() else None
    except (ImportError, OSError, RuntimeError) as error:
        raise ElnasError(f"torch is installed but does not work: {error}") from error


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
