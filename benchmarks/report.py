"""The size of a run's report and the time that it takes, on ever larger inputs.

`python -m benchmarks.report` needs no reference data. The scenes are noise with faint classes, so
that the map and its confidence compress as badly as any can.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import elnas
from benchmarks.common import RUNS, print_table, remembered

CASES = {  # scenes, rows and columns
    "150×150": (1, 150, 150),
    "1,200×1,200": (1, 1200, 1200),
    "6,000×6,000": (1, 6000, 6000),
    "A belt of 100,000×200": (1, 100_000, 200),
    "200 scenes of 200×200": (200, 200, 200),
}
CLASSES = 8
BANDS = 8
SQUARE = 10  # pixels of one class
LABELLED_SQUARES = 200  # in all scenes together, about
QUICK: dict[str, Any] = {
    "model": "mkl",
    "metric": "euclidean",
    "weighting": "single",
    "front": "pca",
}


def write_list(folder: Path, scenes: int, rows: int, cols: int) -> Path:
    """Write scenes of squares, of which a few are labelled, and return their list."""
    rng = np.random.default_rng(0)
    spectra = rng.integers(40, 100, (CLASSES, BANDS), np.uint8)
    square = np.ones((SQUARE, SQUARE), np.uint8)
    lines = ["scene,labels"]
    for number in range(scenes):
        classes = rng.integers(0, CLASSES, (rows // SQUARE, cols // SQUARE), np.uint8)
        is_labelled = rng.random(classes.shape) < LABELLED_SQUARES / (scenes * classes.size)
        is_labelled[0, 0] = True
        noise = rng.integers(0, 100, (rows, cols, BANDS), np.uint8)
        np.save(folder / f"scene{number}.npy", spectra[np.kron(classes, square)] + noise)
        np.save(folder / f"labels{number}.npy", np.kron((classes + 1) * is_labelled, square))
        lines.append(f"scene{number}.npy,labels{number}.npy")
    (folder / "list.csv").write_text("\n".join(lines))
    return folder / "list.csv"


def measure(scenes: int, rows: int, cols: int) -> dict[str, float]:
    """Return the report's megabytes, and the seconds of the run's stages."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        inputs = write_list(folder, scenes, rows, cols)
        result = elnas.run(
            inputs, output=folder / "out", radius=0, max_per_class=5, folds=2, workers=1, **QUICK
        )
        return {"megabytes": (folder / "out/report.html").stat().st_size / 1e6, **result["seconds"]}


def main() -> None:
    rows = []
    for title, size in CASES.items():
        found = remembered(RUNS / "report" / "{}x{}x{}.json".format(*size), measure, *size)
        rows.append([title, *(f"{found[key]:.1f}" for key in ("megabytes", "report", "map"))])
    print_table(["Input", "Report, MB", "Report, s", "Mapping, s"], rows)


if __name__ == "__main__":
    main()
