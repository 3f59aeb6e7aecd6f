"""Reads a Jetson's power mode and power draw. Other machines report neither."""

import re
import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DRIVERS = Path("/sys/bus/i2c/drivers")
TOTALS = (  # the rails that add up to the total; the first set that is complete counts
    ("VDD_IN",),  # Orin Nano and NX
    ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"),  # AGX Orin
    ("VIN",),  # Thor with its carrier board
    ("VDD_GPU", "VDD_CPU_SOC_MSS", "VIN_SYS_5V0"),  # Thor on a board without that monitor
)
INTERVAL = 0.05


def power_mode() -> str | None:
    """Return the name that `nvpmodel` reports, or None where there is none."""
    if not (program := shutil.which("nvpmodel")):
        return None
    try:
        answer = subprocess.run([program, "-q"], capture_output=True, text=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    match = re.search(r"NV Power Mode: *(\S+)", answer)
    return match[1] if match else None


def watts() -> float | None:
    """Return the total power, or None if its rails are missing or need root."""
    try:
        rails = _read_rails()
    except (OSError, ValueError):
        return None
    total = next((names for names in TOTALS if all(name in rails for name in names)), None)
    return sum(rails[name] for name in total) if total else None


def _read_rails() -> dict[str, float]:
    """Return the watts on each rail, by its name."""
    rails = {}
    for label in DRIVERS.glob("ina*/*/hwmon/hwmon*/in[123]_label"):
        if (name := label.read_text().strip()) != "NC":
            files = (f"{kind}{label.name[2]}_input" for kind in ("in", "curr"))
            millivolts, milliamperes = (int(label.with_name(f).read_text()) for f in files)
            rails[name] = millivolts * milliamperes / 1e6
    for microwatts in DRIVERS.glob("ina238/*/hwmon/hwmon*/power1_input"):  # it has no label
        rails["VIN"] = int(microwatts.read_text()) / 1e6
    return rails


@contextmanager
def sampled_watts() -> Iterator[list[float]]:
    """Yield a list that fills with readings while the block runs."""
    readings: list[float] = []
    done = threading.Event()

    def sample() -> None:
        while (reading := watts()) is not None:
            readings.append(reading)
            if done.wait(INTERVAL):
                return

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield readings
    finally:
        done.set()
        thread.join()
