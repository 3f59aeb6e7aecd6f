"""Peak resident memory and time of `elnas-infer` on a 3 GB scene, and on one a tenth as long.

The peak is the kernel's VmHWM, which counts mapped pages and GDAL's cache. It needs 4 GB of disk.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import files
from benchmarks.accuracy import finished_run
from benchmarks.common import RUNS, print_table, remembered

ROWS = 7680
KINDS = {
    "bsq": "ENVI BSQ",
    "bil": "ENVI BIL",
    "bip": "ENVI BIP",
    "tif": "GeoTIFF, strips",
    "tiled.tif": "GeoTIFF, compressed tiles",
    "mat": "MAT v7.3",
}
CHILD = (
    "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()));"
    "from elnas.cli.infer import main; main()"
)


def measure(kind: str, rows: int) -> list[float]:
    """Megabytes, and processor seconds."""
    model = finished_run("indian_pines_random", 0) / "model.onnx"
    with tempfile.TemporaryDirectory() as folder:
        scene = files.write_scene(Path(folder), kind, rows)
        arguments = [str(scene), "--engine", str(model), "-o", f"{folder}/map.tif"]
        start = sum(os.times()[2:4])
        status = subprocess.run(
            [sys.executable, "-c", CHILD, *arguments], check=True, capture_output=True, text=True
        ).stdout
        return [
            int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6,
            sum(os.times()[2:4]) - start,
        ]


def main() -> None:
    rows = []
    for kind, name in KINDS.items():
        (small, quick), (large, slow) = (
            remembered(RUNS / "memory" / f"{kind}-{n}.json", measure, kind, n)
            for n in (ROWS // 10, ROWS)
        )
        rows.append(
            [name, f"{small:.0f}", f"{large:.0f}", f"{large / small:.2f}", f"{slow / quick:.1f}"]
        )
    print_table(["Format", "MB for 0.3 GB", "MB for 3.1 GB", "Memory ratio", "Time ratio"], rows)


if __name__ == "__main__":
    main()
