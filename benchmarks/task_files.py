"""The labelling tasks, made from public files by seeded draws.

A task is a folder with two lists of scenes: `train.csv` to learn from, and `test.csv` to map.
"""

import os
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
from scipy import ndimage
from scipy.io import loadmat

from benchmarks import common, draws
from benchmarks.common import RUNS, public_files
from elnas.evaluate.splits import TEST, TRAIN
from elnas.files import write_atomic
from elnas.pipeline.fitting.label_loading import scene_grid
from elnas.scene.labels.reading import read_label_maps
from elnas.scene.opening import open_scene
from elnas.scene.options import LabelOptions, ReadOptions

SPECIES = ("QURU", "ACRU", "QUAL", "QUCO2", "AMLA", "NYSY")  # those with the most pixels
STROKE_COLORS = ((0, 255, 0), (0, 0, 255))  # of fat and of meat
SPECTRA_OF_A_CLASS = 20
GAP_ROWS = 16  # between the training and the test rows of Zurich


class Labelled(NamedTuple):
    """A scene's file or cube, and its labels with 0 where there are none."""

    scene: Path | np.ndarray
    labels: np.ndarray


class Task(NamedTuple):
    """The scenes to learn from, and those to score on."""

    train: list[Labelled]
    test: list[Labelled]


def aircraft() -> Task:
    """Every pixel of two airports, and of a third."""
    scenes = [Labelled(path, loadmat(path)["map"] + 1) for path in public_files("airports")]
    return Task(scenes[:2], scenes[2:])


def crowns() -> Task:
    """Six tree species in two thirds of the chips, and in every third chip by name."""
    boxes, species, *chips = public_files("crowns")
    chips.sort(key=lambda chip: chip.name)
    grids = [(boxes, scene_grid(chip, boxes, ReadOptions())) for chip in chips]
    known = dict(enumerate(SPECIES, 1))
    task = Task([], [])
    for index, labels in enumerate(read_label_maps(grids, LabelOptions(join=species), known)):
        ids = np.where(np.isin(labels.ids, list(known)), labels.ids, 0)
        if ids.any():
            (task.train if index % 3 else task.test).append(Labelled(chips[index], ids))
    return task


def houston() -> Task:
    """A few spectra of each class, and the others, each as a shuffled scene one pixel wide."""
    spectra_file, labels_file = public_files("houston_pixels")
    spectra = loadmat(spectra_file)["HSI_TrSet"].astype(np.float32)[:, None]
    labels = loadmat(labels_file)["TrLabel"]
    roles = draws.random_split(labels, 0, draws.fixed_count(SPECTRA_OF_A_CLASS))
    shuffled = np.random.default_rng(0).permutation(len(labels))
    train, test = (shuffled[roles[shuffled, 0] == role] for role in (TRAIN, TEST))
    return Task([Labelled(spectra[train], labels[train])], [Labelled(spectra[test], labels[test])])


def salami() -> Task:
    """The strokes on fat and meat on the first day, and on four later ones."""
    files = public_files("salami")
    days = []
    for scene, annotation in zip(files[::2], files[1::2], strict=True):
        with rasterio.open(annotation) as picture:
            colors = picture.read().transpose(1, 2, 0)
        strokes = [(colors == color).all(2) for color in STROKE_COLORS]
        days.append(Labelled(scene, np.select(strokes, [1, 2])))
    return Task(days[:1], days[1:])


def floods(seed: int) -> Task:
    """Squares on land and on water."""
    scene, labels = public_files("floods")
    with rasterio.open(labels) as raster:
        return _drawn(Labelled(scene, raster.read(1) + 1), seed, count=6, side=5)


def pines(seed: int) -> Task:
    """Squares in the fields of Indian Pines."""
    scene, labels = common.scene_files("indian_pines")
    return _drawn(Labelled(scene, np.load(labels)), seed, count=4, side=3)


def samson(seed: int) -> Task:
    """Squares on soil, trees and water. A pixel's class is its largest abundance."""
    scene, abundances = map(loadmat, public_files("samson"))
    shape = scene["nRow"].item(), scene["nCol"].item()
    cube = scene["V"].T.reshape((*shape, -1), order="F").astype(np.float32, order="C")
    labels = abundances["A"].argmax(0).reshape(shape, order="F") + 1
    return _drawn(Labelled(cube, labels), seed, count=6, side=5)


def weeds() -> Task:
    """Every pixel of 20 images of soil, crop and weed, and of 11 others."""
    images = _array_scenes("weeds")
    return Task(images[: len(common.WEEDS_TRAIN)], images[len(common.WEEDS_TRAIN) :])


def zurich_drawn(seed: int) -> Task:
    """Squares on roads, buildings, trees, grass and water."""
    return _drawn(_array_scenes("zurich")[0], seed, count=12, side=5)


def zurich_dense() -> Task:
    """Every label in the first and third quarters of the rows, and the others beyond a gap."""
    ((scene, labels),) = _array_scenes("zurich")
    quarters = 4 * np.arange(len(labels)) // len(labels)
    is_train = quarters[:, None] % 2 == 0
    is_test = ~ndimage.maximum_filter1d(is_train, 2 * GAP_ROWS + 1, axis=0)
    return Task([Labelled(scene, labels * is_train)], [Labelled(scene, labels * is_test)])


def chicken(seed: int) -> Task:
    """Squares on a belt, on meat and fat, and on four foreign materials."""
    return _drawn(_array_scenes("chicken")[0], seed, count=4, side=5)


def powders() -> Task:
    """One capture of sugar, salt and flour, and a second that is twice as bright."""
    first, second = _array_scenes("powders")
    return Task([first], [second])


def _array_scenes(source: str) -> list[Labelled]:
    files = public_files(source)
    pairs = zip(files[::2], files[1::2], strict=True)
    return [Labelled(scene, np.load(labels)) for scene, labels in pairs]


def _drawn(whole: Labelled, seed: int, count: int, side: int) -> Task:
    """A few squares of each class, and every other labelled pixel."""
    drawn = draws.drawn_squares(whole.labels, seed, count, side)
    rest = whole.labels * (drawn == 0)
    return Task([whole._replace(labels=drawn)], [whole._replace(labels=rest)])


class TaskSource(NamedTuple):
    """The name of a task's public files, and what makes it from them."""

    source: str
    make: Callable[[], Task]


RECIPES = {
    "aircraft": TaskSource("airports", aircraft),
    "chicken_drawn_0": TaskSource("chicken", partial(chicken, 0)),
    "crowns_mlbs": TaskSource("crowns", crowns),
    **{f"floods_drawn_{seed}": TaskSource("floods", partial(floods, seed)) for seed in (0, 1)},
    "houston_pixels": TaskSource("houston_pixels", houston),
    **{f"pines_drawn_{seed}": TaskSource("indian_pines", partial(pines, seed)) for seed in (0, 1)},
    "powders": TaskSource("powders", powders),
    "salami_days": TaskSource("salami", salami),
    **{f"samson_drawn_{seed}": TaskSource("samson", partial(samson, seed)) for seed in (0, 1)},
    "weeds": TaskSource("weeds", weeds),
    "zurich_dense": TaskSource("zurich", zurich_dense),
    "zurich_drawn_0": TaskSource("zurich", partial(zurich_drawn, 0)),
}


def task_names() -> list[str]:
    """The tasks whose public files are present, and the user's own."""
    own = {path.parent.name for path in (common.reference() / "tasks").glob("*/train.csv")}
    others = {name: task.source for name, task in RECIPES.items() if name not in own}
    sources = common.at_hand(dict.fromkeys(others.values()))
    return sorted(own | {name for name, source in others.items() if source in sources})


def task_folder(name: str) -> Path:
    """The user's own folder of this name, or else one that is written at its first use."""
    own = common.reference() / "tasks" / name
    if name not in RECIPES or own.is_dir():
        return own
    folder = RUNS / "generated" / name
    if not (folder / "test.csv").is_file():
        write_task(name, folder)
    return folder


def write_task(name: str, folder: Path) -> None:
    """Write a task's label rasters, any cubes that it has rearranged, and last its two lists."""
    folder.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        for role, scenes in RECIPES[name].make()._asdict().items():
            rows = [_write_scene(item, folder / f"{role}_{i}") for i, item in enumerate(scenes)]
            write_atomic(folder / f"{role}.csv", "scene,labels\n" + "".join(rows))


def _write_scene(labelled: Labelled, stem: Path) -> str:
    """Write the labels on their scene's grid, and return the row of a list that names both."""
    scene, labels = labelled
    if isinstance(scene, np.ndarray):
        np.save(stem.with_suffix(".npy"), scene)
        scene = stem.with_suffix(".npy")
    rows, cols = labels.shape
    with open_scene(scene, grid=(rows, cols)) as opened:
        place = {"crs": opened.grid.crs, "transform": opened.grid.transform}
    path = stem.with_suffix(".tif")
    with rasterio.open(path, "w", "GTiff", cols, rows, 1, dtype="uint8", **place) as raster:
        raster.write(labels.astype(np.uint8), 1)
    return f"{os.path.relpath(scene, stem.parent)},{path.name}\n"
