"""A georeferenced scene of mixed classes, and tiles that are cut from it."""

from itertools import pairwise, product
from pathlib import Path

import numpy as np
import rasterio

from tests.helpers import UTM, write_tiff
from tests.toys import toy_scene

ROWS, COLS = 24, 30
BATCH = "infer tiles --engine model.onnx -o maps"


def mixed_scene(seed=0):
    """A cube in which every pixel's class depends on its neighbours, and its labels."""
    cube, labels = toy_scene(ROWS, COLS, seed=seed)
    order = np.random.default_rng(seed).permutation(ROWS * COLS)
    return cube.reshape(-1, 12)[order].reshape(cube.shape), labels.ravel()[order].reshape(ROWS, -1)


def placed(top=0, left=0):
    return {**UTM, "transform": UTM["transform"] * rasterio.Affine.translation(left, top)}


def write_tile(values, top, left, bottom, right, folder="tiles", **profile):
    Path(folder).mkdir(exist_ok=True)
    path = Path(folder, f"t_{top}_{left}.tif")
    return write_tiff(path, values[top:bottom, left:right], **placed(top, left), **profile)


def cut(values, rows=(0, 11, ROWS), cols=(0, 9, 20, COLS), folder="tiles", overlap=0, **profile):
    """Write a tile between each two rows and columns, and return the files."""
    return [
        write_tile(values, top, left, bottom + overlap, right + overlap, folder, **profile)
        for (top, bottom), (left, right) in product(pairwise(rows), pairwise(cols))
    ]


def bands_of(path):
    with rasterio.open(path) as raster:
        return raster.read()
