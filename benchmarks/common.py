"""What the benchmarks share: the scenes, and results that survive a kill."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from benchmarks import draws
from elnas.errors import ElnasError
from elnas.files import atomic, write_atomic
from elnas.pipeline.data import Sources
from elnas.scene.datasets import fetch_scene
from elnas.scene.labels.reading import read_ids

RUNS = Path(os.environ.get("ELNAS_RUNS", "runs"))
OWN_SCENES = ("pavia-university", "houston", "salinas", "chikusei")  # that users bring
SHOWN_PATHS = 3  # of those that a scene lacks
SPLITS = 5  # of each kind, from the seeds 0 to 4

GENERATORS: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {  # from labels and a seed
    "indian_pines_random": partial(draws.random_split, sizes=draws.three_percent),
    "indian_pines_disjoint": partial(draws.field_ends_split, radius=2),
    "potsdam_random": partial(draws.random_split, sizes=draws.three_percent),
    "indian_pines_10": partial(draws.random_split, sizes=draws.fixed_count(10)),
    "indian_pines_20": partial(draws.random_split, sizes=draws.fixed_count(20)),
}
RADIUS = dict.fromkeys(GENERATORS, 4) | {"indian_pines_disjoint": 2}


class PublicFiles(NamedTuple):
    """Files that the user puts into the folder that ELNAS_REFERENCE_DATA names."""

    paths: tuple[str, ...]
    origin: str


def _array_files(folder: str, numbers: Iterable[int]) -> tuple[str, ...]:
    """Each cube, as `[rows, columns, bands]`, followed by its labels."""
    kinds = ("scene", "labels")
    return tuple(f"scenes/{folder}/{kind}_{number}.npy" for number in numbers for kind in kinds)


WEEDS_TRAIN = (2, 6, 8, 12, 16, 18, 20, 24, 27, 33, 36, 38, 41, 43, 46, 50, 52, 55, 57, 59)
WEEDS_TEST = (1, 4, 10, 15, 22, 28, 30, 35, 44, 48, 60)

PUBLIC_FILES = {
    "potsdam": PublicFiles(
        ("scenes/potsdam/potsdam.tif", "scenes/potsdam/potsdam_labels.tif"),
        "the mosaic of the EnMAP tiles of Potsdam, with labels from the EnMAP-Box example data",
    ),
    "salinas_a": PublicFiles(
        ("scenes/salinas_a/SalinasA_corrected.mat", "scenes/salinas_a/SalinasA_gt.mat"),
        "scene.mat and labels.mat of `elnas data salinas-a`",
    ),
    "airports": PublicFiles(
        tuple(f"scenes/airports/abu-airport-{number}.mat" for number in (1, 2, 3)),
        "three scenes of the ABU set of Kang et al. 2017",
    ),
    "crowns": PublicFiles(
        (
            "scenes/crowns/boxes/train_MLBS.shp",
            "scenes/crowns/boxes/species.csv",
            *(f"scenes/crowns/chips/MLBS_{number}.tif" for number in range(1, 47)),
        ),
        "the IDTReeS training set's crown boxes, their indvdID and taxonID, and its NEON chips",
    ),
    "floods": PublicFiles(
        tuple(f"scenes/floods/Spain_7370579_{kind}Hand.tif" for kind in ("S2", "Label")),
        "a chip of Sen1Floods11",
    ),
    "houston_pixels": PublicFiles(
        ("scenes/houston_pixels/HSI_TrSet.mat", "scenes/houston_pixels/TrLabel.mat"),
        "the 2,832 training spectra of the 2013 GRSS contest, and their classes",
    ),
    "salami": PublicFiles(
        tuple(
            f"scenes/salami/{name}"
            for day in ("01", "06", "13", "20", "28")
            for name in (f"multispectral_day{day}.mat", f"annotation_day{day}.png")
        ),
        "the DTU course set by Christensen and Dahl",
    ),
    "samson": PublicFiles(
        ("scenes/samson/Samson.mat", "scenes/samson/Samson_GT.mat"),
        "Samson and its abundances, from Feiyun Zhu's unmixing sets",
    ),
    "weeds": PublicFiles(
        _array_files("weeds", WEEDS_TRAIN + WEEDS_TEST),
        "images of CWFID by Haug and Ostermann 2014, reduced four times to 241×324×2",
    ),
    "zurich": PublicFiles(
        _array_files("zurich", [0]),
        "the 622×782×4 scene of Zurich Summer, labelled by Volpi and Ferrari 2015",
    ),
    "chicken": PublicFiles(
        _array_files("chicken", [0]),
        "a 400×601×7 fillet from the repository thortom/multispectral-chicken, with its labels",
    ),
    "powders": PublicFiles(
        _array_files("powders", [0, 1]),
        "two 256×192×96 captures by HACARUS Inc., with masks of background, sugar, salt and flour",
    ),
    "salinas_labels": PublicFiles(
        ("scenes/masks/Salinas_gt.mat",), "labels.mat of `elnas data salinas`"
    ),
    "pavia_labels": PublicFiles(
        ("scenes/masks/PaviaU_gt.mat",), "labels.mat of `elnas data pavia-university`"
    ),
}


def reference() -> Path:
    """The folder of the files that users bring, which docs/benchmarks.md lists."""
    return Path(os.environ.get("ELNAS_REFERENCE_DATA", "reference"))


def public_files(name: str) -> list[Path]:
    """The paths of a scene other than Indian Pines, or of the scene that a split belongs to."""
    files = PUBLIC_FILES[name.removesuffix("_random")]
    paths = [reference() / path for path in files.paths]
    if lacking := [str(path) for path in paths if not path.is_file()]:
        more = f" and {len(lacking) - SHOWN_PATHS} more" if lacking[SHOWN_PATHS:] else ""
        raise ElnasError(f"{name} takes {', '.join(lacking[:SHOWN_PATHS])}{more}: {files.origin}.")
    return paths


def at_hand(names: Iterable[str]) -> list[str]:
    """Those of the scenes and splits that can be run. For each other, say which files it takes."""
    found = []
    for name in names:
        try:
            if name.removesuffix("_random") in PUBLIC_FILES:
                public_files(name)
            found.append(name)
        except ElnasError as error:
            print(f"Left out: {error}", file=sys.stderr)
    return found


def scene_files(name: str) -> tuple[Path, Path]:
    """The cube and the labels of a scene, or of the scene that a split belongs to."""
    if not name.startswith("indian_pines"):
        scene, labels = public_files(name)
        return scene, labels
    folder = RUNS / "indian_pines"
    if not (folder / "labels.npy").is_file():
        fetch_scene("indian-pines", folder, overwrite=True)
    return folder / "scene.npy", folder / "labels.npy"


def split_file(name: str, seed: int) -> Path:
    """The raster of a split's roles, which is generated at its first use."""
    path = RUNS / "splits" / f"{name}_{seed}.npy"
    if not path.is_file():
        labels = np.maximum(read_ids(scene_files(name)[1])[0], 0)
        with atomic(path) as draft, draft.open("wb") as file:
            np.save(file, GENERATORS[name](labels, seed))
    return path


def sources(name: str, index: int | None = None) -> Sources:
    """A scene, with the split of this seed if one is given."""
    scene, labels = scene_files(name)
    return Sources(
        scene=scene, labels=labels, split=None if index is None else split_file(name, index)
    )


def add_scene_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scene",
        nargs=3,
        metavar=("NAME", "CUBE", "LABELS"),
        help=f"your own files of one of {', '.join(OWN_SCENES)}",
    )


def own_scene(given: Sequence[str]) -> tuple[str, Sources]:
    name, cube, labels = given
    if name not in OWN_SCENES:
        raise SystemExit(f"--scene takes one of {', '.join(OWN_SCENES)}, not {name}.")
    return name, Sources(scene=Path(cube), labels=Path(labels))


def remembered(path: Path, compute: Callable[..., Any], *arguments: Any) -> Any:
    """The JSON result stored at `path`, computed first if an earlier run did not get to it."""
    if not path.exists():
        write_atomic(path, json.dumps(compute(*arguments), indent=1))
    return json.loads(path.read_text())


def mean_and_deviation(fractions: Iterable[float], digits: int = 1) -> str:
    values = 100 * np.array(list(fractions))
    deviation = f" ± {values.std(ddof=1):.{digits}f}" if len(values) > 1 else ""
    return f"{values.mean():.{digits}f}{deviation}"


def mean_and_interval(fractions: Iterable[float], sign: str = "") -> str:
    """The mean in percent, and half the width of its 95% interval by Student's t."""
    values = 100 * np.array(list(fractions))
    if len(values) < 2:
        return f"{values.mean():{sign}.1f}"
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{values.mean():{sign}.1f} ± {half:.1f}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, as the docs hold it."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(str(cell) for cell in row) + " |")
    print(flush=True)
