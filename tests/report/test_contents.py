"""The report's parts against brute force, and the bounds on its size."""

import base64
import json
import math
import tracemalloc
import zlib
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.special import softmax

from elnas.evaluate.scores import suspects
from elnas.evaluate.scores.score import score_arrays
from elnas.evaluate.scores.suspects import HeldOut, find_suspects
from elnas.report import map_layout
from elnas.report.band_importance import band_importance, leading_bands
from elnas.report.class_spectra import class_spectra
from elnas.report.false_colour import read_cutouts
from elnas.report.map_data import MappedScene, scene_data
from elnas.report.map_layout import arrange, reductions
from elnas.runtime.model.card import ModelCard
from elnas.scene.base import Grid
from elnas.scene.opening import open_scene
from elnas.scene.options import ReadOptions
from elnas.scene.sampling.samples import Windows, unplaced
from elnas.scene.schema import Bands, ClassInfo
from tests.helpers import coded_cube, write_tiff

SIDES = st.one_of(st.integers(2, 300), st.integers(2, 100_000))
SHAPES = st.lists(st.tuples(SIDES | st.just(100_000_000), SIDES), min_size=1, max_size=60)


def classes_of(ids):
    return [ClassInfo(id=key, name=f"class {key}", color=(0, 0, 0)) for key in ids]


def suspects_of(labels, ids, background=None):
    classes = classes_of(np.union1d(labels[labels >= 0], ids[ids >= 0]).tolist())
    score = score_arrays([labels], [ids], classes, background=background)
    return find_suspects([HeldOut(labels, ids, np.full(ids.shape, 0.9))], score)


def spectra_as_windows(spectra, targets, wavelengths=None):
    """Return windows of radius 0, and their bands."""
    count, size = spectra.shape
    values = spectra[:, None, None].astype(np.float32)
    statistics = {"means": [1] * size, "deviations": [1] * size, "low": 0, "high": 1}
    bands = Bands(count=size, used=tuple(range(size)), wavelengths=wavelengths, **statistics)
    return Windows(values, np.ones((count, 1, 1), bool), targets, unplaced(count)), bands


@given(st.integers(0, 1000))
def test_suspects_are_the_objects_that_brute_force_finds(seed):
    rng = np.random.default_rng(seed)
    labels = np.kron(rng.choice([-1, 2, 5, 900], (4, 4)), np.ones((3, 4), int))
    guesses = np.kron(rng.choice([-1, 2, 5, 900], (6, 4)), np.ones((2, 4), int))
    ids = np.where(labels >= 0, guesses, -1)
    expected = []
    for key in (2, 5, 900):
        objects, count = ndimage.label(labels == key, np.ones((3, 3)))
        for number, (rows, cols) in enumerate(ndimage.find_objects(objects, count), 1):
            given_ids = ids[(objects == number) & (ids >= 0)]
            most = np.bincount(given_ids[given_ids != key], minlength=1).max()
            if most and most >= len(given_ids) / 4:
                box = rows.start, cols.start, rows.stop - rows.start, cols.stop - cols.start
                expected.append((key, box, len(given_ids), most / len(given_ids)))
    found = suspects_of(labels, ids)
    assert sorted((item.label, item.box, item.pixels, item.share) for item in found) == sorted(
        expected
    )
    assert all((labels[item.place], ids[item.place]) == (item.label, item.other) for item in found)


def test_a_wrong_label_comes_before_classes_that_are_always_confused(monkeypatch):
    monkeypatch.setattr(suspects, "BLOCK", 12)
    squares = np.array([[1, 2, 1, 2, 1, 2, 3, 3, 3, 1]] * 8)
    guesses = np.array([[2, 1, 1, 2, 2, 1, 3, 3, 3, 1]] * 8)
    guesses[7, 9] = 3
    square = np.pad(np.ones((5, 5), int), (1, 0))
    found = suspects_of(np.kron(squares + 1, square) - 1, np.kron(guesses + 1, square) - 1)
    assert len(found) == suspects.MAX_SUSPECTS
    assert (found[0].box, found[0].other) == ((43, 55, 5, 5), 3)


def test_a_forgotten_piece_is_a_suspect_but_not_a_rim_or_speckle():
    labels = np.zeros((40, 40), int)
    labels[5:15, 5:15] = 1
    ids = np.zeros_like(labels)
    ids[4:16, 4:16] = 1
    ids[25:29, 20:25] = 1
    ids[35, 3:6] = 1
    assert [item.box for item in suspects_of(labels, ids, background=0)] == [(25, 20, 4, 5)]


def test_a_linear_models_bands_share_as_their_weight_times_the_classes_difference():
    rng = np.random.default_rng(0)
    targets = np.arange(400) % 2
    difference = np.zeros(96)
    difference[[30, 31, 32, 33, 90]] = 1
    spectra = targets[:, None] * difference + np.repeat(rng.normal(0, 0.3, (200, 96)), 2, axis=0)
    windows, bands = spectra_as_windows(spectra, targets, np.arange(400, 1360, 10).tolist())
    costs = {"parameters": 96, "multiply_adds": 96, "bytes_per_pixel": 96}
    card = ModelCard(
        family="nas", mode="dense", radius=0, bands=bands, classes=classes_of([1, 2]), **costs
    )
    weights = np.where(np.arange(96) == 90, 4.0, 1.0)

    def model(values):
        return softmax(np.outer((values[:, 0, 0] - difference / 2) @ weights, [0, 1]), axis=1)

    groups = band_importance(model, card, windows)
    expected = (weights * difference).reshape(32, 3).sum(1) / 8
    assert [group.share for group in groups] == pytest.approx(expected, abs=1e-4)
    assert {group.name for group in leading_bands(groups)} == {"700 to 750 nm", "1300 to 1320 nm"}
    assert band_importance(lambda values: np.full((len(values), 2), 0.5), card, windows) == []


def test_spectra_ascend_break_at_gaps_and_are_bounded():
    wavelengths = np.delete(np.arange(2500, 400, -1), np.s_[500:700])
    targets = np.concatenate([np.arange(150), np.arange(50, 150)])
    windows, bands = spectra_as_windows(
        wavelengths + targets[:, None], targets, wavelengths.tolist()
    )
    found = class_spectra(windows, bands, classes_of(range(150)))
    assert [item["id"] for item in found["classes"]] == list(range(50, 150))
    assert found["classes"][0]["median"] == [50 + position for position in found["positions"]]
    assert len(found["positions"]) <= 512
    (_, stop), _ = found["runs"]
    assert found["positions"][stop - 1] <= 1800 < 2000 < found["positions"][stop]


@given(SHAPES)
def test_any_scenes_keep_a_bounded_number_of_pixels(shapes):
    kept = [
        (math.ceil(rows / row_step), math.ceil(cols / col_step))
        for (rows, cols), (row_step, col_step) in zip(shapes, reductions(shapes), strict=True)
    ]
    assert sum(map(math.prod, kept)) <= map_layout.MAX_PIXELS
    assert np.max(kept) <= map_layout.MAX_SIDE
    if sum(map(math.prod, shapes)) <= map_layout.MAX_PIXELS and np.max(shapes) <= 16_000:
        assert kept == shapes


@given(SHAPES)
def test_panels_cover_each_scene_once_and_lie_apart(shapes):
    panels = arrange(shapes)
    assert len(panels) <= map_layout.MAX_PIECES
    for scene, (rows, cols) in enumerate(shapes):
        assert sum(p.rows * p.cols for p in panels if p.scene == scene) == rows * cols
    for first, second in combinations(panels, 2):
        assert second.x > first.x + first.cols or second.y > first.y + first.rows


@given(st.integers(0, 49), st.integers(0, 29), st.integers(1, 40), st.integers(1, 9))
def test_cutouts_are_slices_of_the_scene(top, left, row_step, col_step):
    cube = coded_cube(50, 40)
    write_tiff("tiles.tif", cube, tiled=True, blockxsize=16, blockysize=16, compress="deflate")
    cutout = slice(top, 50, row_step), slice(left, 30, col_step)
    with pytest.MonkeyPatch.context() as patch, open_scene("tiles.tif") as scene:
        patch.setattr("elnas.scene.regions.REGION_BYTES", 3000)
        (found,) = read_cutouts(scene, [cutout], [3, 0])
    assert np.array_equal(found, cube[cutout][:, :, [3, 0]])


def test_the_maps_size_and_memory_do_not_grow_with_the_scene(monkeypatch):
    monkeypatch.setattr(map_layout, "MAX_PIXELS", 40_000)
    rng = np.random.default_rng(0)
    costs = []
    for side in (400, 1600):
        ids = rng.integers(1, 301, (side, side), np.int32)
        np.save("scene.npy", rng.integers(1, 256, (side, side, 3), np.uint8))
        write_tiff("map.tif", ids.astype(np.uint16), nodata=0)
        write_tiff("map.confidence.tif", rng.random((side, side), np.float32))
        layers = {"labels": ids, "roles": ids % 4, "held_out": ids}
        scene = MappedScene("scene.npy", ReadOptions(), Grid(side, side), Path("map.tif"), **layers)
        (steps,) = reductions([ids.shape])
        tracemalloc.start()
        data = scene_data(scene, classes_of(range(1, 301)), steps, [(200, 200)], lossless=False)
        costs.append((len(json.dumps(data)), tracemalloc.get_traced_memory()[1]))
        tracemalloc.stop()
        packed = zlib.decompress(base64.b64decode(data["cutouts"][0]["packed"]["map"]))
        assert np.array_equal(np.frombuffer(packed, "<u2"), ids[:: steps[0], :: steps[1]].ravel())
    assert np.max(np.divide(costs[1], costs[0])) < 1.2
