"""How the processor time of `run` grows with the length of a list of small chips."""

import argparse
import logging
import tempfile
import time
from pathlib import Path

import numpy as np

import elnas
from benchmarks.common import RUNS, print_table, remembered

SIDE = 6
BANDS = 12
CLASSES = 3


def seconds_for(chips: int) -> float:
    """The processor time of a whole run, with its folds, maps and report."""
    rng = np.random.default_rng(0)
    spectra = rng.uniform(0.2, 0.6, (CLASSES, BANDS))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for index in range(chips):
            chip = spectra[index % CLASSES] + rng.normal(0, 0.01, (SIDE, SIDE, BANDS))
            np.save(folder / f"c{index}.npy", chip.astype(np.float32))
            np.save(folder / f"l{index}.npy", np.full((SIDE, SIDE), 1 + index % CLASSES, np.uint8))
        rows = "".join(f"c{index}.npy,l{index}.npy\n" for index in range(chips))
        listing = folder / "list.csv"
        listing.write_text(f"scene,labels\n{rows}")
        start = time.process_time()
        elnas.run(
            listing, output=folder / "out", model="mkl", radius=0, max_per_class=20, workers=1
        )
        return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chips", type=int, nargs="*", default=[300, 3000])
    counts = parser.parse_args().chips
    logging.getLogger("elnas").setLevel(logging.ERROR)
    seconds_for(2 * CLASSES)  # loads the libraries
    found = [remembered(RUNS / "lists" / f"{count}.json", seconds_for, count) for count in counts]
    rows = [
        [f"{count:,}", f"{seconds:.0f}", f"{seconds / found[0]:.1f}"]
        for count, seconds in zip(counts, found, strict=True)
    ]
    print_table(["Chips", "Seconds", "Times the first"], rows)


if __name__ == "__main__":
    main()
