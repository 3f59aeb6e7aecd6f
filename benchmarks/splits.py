"""What the default disjoint split keeps of public label maps, and its time on a large one."""

import time

import numpy as np

from benchmarks import common
from benchmarks.common import print_table
from elnas.evaluate.leakage.audit import audit_split
from elnas.evaluate.splits import SplitOptions
from elnas.evaluate.splits.protocols import make_splits
from elnas.scene.labels.reading import read_labels

TITLES = {"salinas_labels": "Salinas", "pavia_labels": "Pavia University"}


def main() -> None:
    maps = {"Indian Pines": read_labels(common.scene_files("indian_pines")[1]).ids}
    for name in common.at_hand(TITLES):
        maps[TITLES[name]] = read_labels(common.public_files(name)[0]).ids
    rows = [[name, radius, *kept(ids, radius)] for name, ids in maps.items() for radius in (2, 4)]
    print_table(["Labels", "Radius", "Train", "Validation", "Test", "Kept", "Classes tested"], rows)

    if "Pavia University" not in maps:
        return
    large = np.tile(maps["Pavia University"], (5, 7))[:2517, :2335]
    start = time.perf_counter()
    (split,) = make_splits([large], SplitOptions())
    middle = time.perf_counter()
    audit_split(large, split, 4)
    print(f"2517×2335: split {middle - start:.1f} s, audit {time.perf_counter() - middle:.1f} s")


def kept(ids: np.ndarray, radius: int) -> list[str]:
    """Return the pixels in each role, the share of labels kept, and the classes tested."""
    (split,) = make_splits([ids], SplitOptions(radius=radius))
    found = audit_split(ids, split, radius)
    return [
        *(f"{pixels:,}" for pixels in found.pixels.values()),
        f"{sum(found.pixels.values()) / (ids >= 0).sum():.0%}",
        f"{found.classes['test']} of {found.classes['train']}",
    ]


if __name__ == "__main__":
    main()
