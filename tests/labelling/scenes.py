"""A small scene for the labelling tests, and a way to edit its labels without a server."""

import secrets
from pathlib import Path

import numpy as np

from elnas.labelling.endpoints import EditRequest
from elnas.labelling.workspace import LabelJob, open_workspace
from tests.helpers import UTM, write_tiff

SHAPE = (40, 60)
MARKUP = "<img src=x onerror=\"document.title='run'\"> & =小麦"
QUICK = "--radius 0 --effort 0.05"


def stripes(shape=SHAPE, seed=0):
    """Return a cube of three upright stripes, and their classes. The first 4×4 pixels are 0."""
    rng = np.random.default_rng(seed)
    truth = np.broadcast_to(3 * np.arange(shape[1]) // shape[1], shape)
    spectra = 2000 + 700 * np.sin(np.outer([1, 2, 3], np.linspace(0, 3, 16)))
    cube = spectra[truth] * rng.uniform(0.95, 1.05, (*shape, 1)) + rng.normal(0, 20, (*shape, 16))
    cube[:4, :4] = 0
    truth = truth + 1
    truth[:4, :4] = 0
    return cube.astype(np.uint16), truth


def write_scene(path="scene.tif", **options):
    """Write the stripes with georeferencing, and return their classes."""
    cube, truth = stripes(**options)
    write_tiff(path, cube, nodata=0, **UTM)
    return truth


def workspace(scene="scene.tif", output="labels.tif", labels=None, **options):
    return open_workspace(LabelJob(Path(scene), Path(output), labels and Path(labels), **options))


def edit(space, kind, **fields):
    request = EditRequest(id=secrets.token_hex(), edit={"kind": kind, **fields})
    return space.edit(request.id, request.edit)


def square(space, class_id, top, left, side=6, scene=0):
    corners = [(left, top), (left + side, top), (left + side, top + side), (left, top + side)]
    return edit(space, "polygon", scene=scene, class_id=class_id, points=corners)
