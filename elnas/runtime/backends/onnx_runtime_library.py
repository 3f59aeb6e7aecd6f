"""Imports ONNX Runtime, unless that would kill the process.

ONNX Runtime 1.19 to 1.23 for aarch64 aborts, at import or at its first session, when CPU cores are
offline, as they are in a Jetson's lower power modes. No exception can catch that, so where cores
are offline a child process tries first.
"""

import functools
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from elnas.errors import ElnasError
from elnas.scene.options import parse_ranges

CPU_FOLDER = Path("/sys/devices/system/cpu")
PROBE_SECONDS = 120
PROBE = """
import sys

sys.path[:] = sys.argv[1:]
if sys.platform != "win32":
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

import onnxruntime
from onnxruntime.datasets import get_example

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = options.inter_op_num_threads = 1
onnxruntime.InferenceSession(get_example("sigmoid.onnx"), options, ["CPUExecutionProvider"])
"""


class Cores(NamedTuple):
    """The number of CPU cores that are online, and that the machine has."""

    online: int
    present: int

    @property
    def some_are_offline(self) -> bool:
        return self.online < self.present


def count_cores() -> Cores | None:
    """Return the counts from sysfs, or None on another system."""
    try:
        lists = [(CPU_FOLDER / name).read_text() for name in Cores._fields]
        return Cores(*(len(parse_ranges(text, sys.maxsize)) for text in lists))
    except (OSError, ValueError):
        return None


def load() -> Any:
    """Return the module `onnxruntime`, or raise with the reason why it cannot run here."""
    cores = count_cores()
    if cores and cores.some_are_offline and (reason := obstacle()):
        raise ElnasError(reason)
    try:
        import onnxruntime
    except ImportError as error:
        raise ElnasError(_advice(f"cannot be imported ({error})", blames_cores=False)) from error
    return onnxruntime


@functools.cache
def obstacle() -> str | None:
    """Try a session in a child process. Return the error message, or None if it works."""
    command = [sys.executable, "-c", PROBE, *map(str, sys.path)]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=PROBE_SECONDS
        )
    except subprocess.TimeoutExpired:
        return _advice(f"did not start within {PROBE_SECONDS} s")
    except OSError as error:
        return _advice(f"could not be tried in a child process ({error})")
    if done.returncode == 0:
        return None
    if done.returncode < 0:
        return _advice(f"kills its process ({signal.strsignal(-done.returncode)})")
    last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return _advice(f"does not start ({last_line or done.returncode})")


def _advice(problem: str, blames_cores: bool = True) -> str:
    if blames_cores and (cores := count_cores()) and cores.some_are_offline:
        return (
            f"ONNX Runtime {problem}. Only {cores.online} of {cores.present} CPU cores are online, "
            "and its releases 1.19 to 1.23 for Arm abort unless all are. On a Jetson, choose a "
            "power mode with all cores: /etc/nvpmodel.conf lists the modes, and "
            "sudo nvpmodel -m ID sets one. Dense models run without ONNX Runtime in any mode, on "
            "the native engine or on TensorRT."
        )
    return f"ONNX Runtime {problem}. Run: pip install --force-reinstall onnxruntime"
