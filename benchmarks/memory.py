"""Peak resident memory and processor time on large inputs, and on inputs a tenth as large.

`python -m benchmarks.memory infer` maps a 3 GB scene with `elnas-infer`, and needs 4 GB of disk.
`python -m benchmarks.memory scoring` runs `split`, `audit`, `evaluate` and `compare` on a fully
labelled 10,000×10,000 map, and needs neither a model nor reference data. Without an argument, both
run. The peak is the kernel's VmHWM, which counts mapped pages and GDAL's cache.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks import files
from benchmarks.common import RUNS, print_table, remembered

SCENE_ROWS = 7680
MAP_SIDE = 10_000
KINDS = {
    "bsq": "ENVI BSQ",
    "bil": "ENVI BIL",
    "bip": "ENVI BIP",
    "tif": "GeoTIFF, strips",
    "tiled.tif": "GeoTIFF, compressed tiles",
    "mat": "MAT v7.3",
}
SCORING_COMMANDS = {
    "`split`": "split labels.tif -o split.tif",
    "`split --protocol random`": "split labels.tif -o random.tif --protocol random",
    "`audit`": "audit split.tif --labels labels.tif",
    "`evaluate`, with confidence": (
        "evaluate a.tif labels.tif --split split.tif --radius 4 --confidence confidence.tif"
    ),
    "`compare`, two maps and a report": (
        "compare a.tif b.tif --labels labels.tif --split split.tif --radius 4 -o report.html "
        "--confidence confidence.tif --confidence confidence.tif"
    ),
}
CHILD = (
    "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()));"
    "from {} import main; main()"
)


def measure(program: str, arguments: Sequence[str], folder: str) -> list[float]:
    """Return the megabytes and processor seconds of the `main` in this module, run in `folder`."""
    start = os.times()
    command = [sys.executable, "-c", CHILD.format(program), *arguments]
    status = subprocess.run(command, check=True, capture_output=True, text=True, cwd=folder).stdout
    end = os.times()
    kibibytes = int(re.findall(r"VmHWM:\s*(\d+)", status)[0])
    seconds = end.children_user + end.children_system - start.children_user - start.children_system
    return [kibibytes * 1024 / 1e6, seconds]


def measure_infer(kind: str, rows: int) -> list[float]:
    """Return the cost of mapping a scene of this format and length."""
    from benchmarks.accuracy import finished_run

    model = finished_run("indian_pines_random", 0).absolute() / "model.onnx"
    with tempfile.TemporaryDirectory() as folder:
        scene = files.write_scene(Path(folder), kind, rows)
        arguments = [str(scene), "--engine", str(model), "-o", "map.tif"]
        return measure("elnas.cli.infer_command", arguments, folder)


def measure_scoring(side: int) -> dict[str, list[float]]:
    """Return the cost of each scoring command on square maps of this side."""
    with tempfile.TemporaryDirectory() as folder:
        files.write_label_maps(Path(folder), side)
        return {
            name: measure("elnas.cli.main", command.split(), folder)
            for name, command in SCORING_COMMANDS.items()
        }


def infer_table() -> None:
    """Print the cost of `elnas-infer` for each format."""
    rows = []
    for kind, name in KINDS.items():
        (small, quick), (large, slow) = (
            remembered(RUNS / "memory" / f"{kind}-{length}.json", measure_infer, kind, length)
            for length in (SCENE_ROWS // 10, SCENE_ROWS)
        )
        rows.append(
            [name, f"{small:.0f}", f"{large:.0f}", f"{large / small:.2f}", f"{slow / quick:.1f}"]
        )
    print_table(["Format", "MB for 0.3 GB", "MB for 3.1 GB", "Memory ratio", "Time ratio"], rows)


def scoring_table() -> None:
    """Print the cost of each scoring command on 10 and on 100 million pixels."""
    small, large = (
        remembered(RUNS / "memory" / f"scoring-{side}.json", measure_scoring, side)
        for side in (round(MAP_SIDE / 10**0.5), MAP_SIDE)
    )
    rows = [
        [
            name,
            *(f"{cost[name][0]:.0f}" for cost in (small, large)),
            *(f"{cost[name][1]:.1f}" for cost in (small, large)),
        ]
        for name in SCORING_COMMANDS
    ]
    print_table(
        ["Command", "MB, 10 M pixels", "MB, 100 M", "Seconds, 10 M", "Seconds, 100 M"], rows
    )


def main() -> None:
    parts = {"infer": infer_table, "scoring": scoring_table}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="run only this part")
    chosen = parser.parse_args().part
    for name, print_part in parts.items():
        if chosen in (None, name):
            print_part()


if __name__ == "__main__":
    main()
