"""What the whole search and training deliver, on scenes that are built to ask one question."""

import json
from pathlib import Path

import numpy as np
import pytest

from elnas.network.genotype import Genotype
from tests.helpers import cli, mapped

SPECTRA = np.random.default_rng(0).uniform(1000, 4000, (4, 16))


def render(materials, noise, seed, spectra=SPECTRA):
    values = spectra[materials]
    return (values + np.random.default_rng(seed).normal(0, noise, values.shape)).astype(np.float32)


def learn(cube, labels, options="", folder="out"):
    """Run on all labels; gives the genotype, if there is one, and the card's summary."""
    np.save("scene.npy", cube)
    np.save("labels.npy", labels)
    cli("run scene.npy labels.npy --folds 0 -o", folder, options)
    metrics = json.loads(Path(folder, "metrics.json").read_text())
    path = Path(folder, "genotype.json")
    return path.exists() and Genotype.read(path), metrics["model"]


def squares(truth, corners, side=3):
    labels = np.zeros_like(truth)
    for top, left in corners:
        square = np.s_[top : top + side, left : left + side]
        labels[square] = truth[square]
    return labels


def test_found_cells_tell_textures_apart_where_plain_layers_cannot():
    rows, cols = np.indices((40, 48))
    truth = 1 + (cols >= 24)
    materials = np.where(truth == 1, rows % 2, (rows + cols) % 2)  # stripes, and a chessboard
    labels = squares(truth, [(r, c) for r in (3, 17, 31) for c in (3, 13, 28, 38)], side=6)
    options = "--radius 2 --effort 0.7"
    genotype, _ = learn(render(materials, 100, 0), labels, options)
    learn(render(materials, 100, 0), labels, options + " --no-keep-cells", "plain")
    fresh = render(materials, 100, 1)
    assert genotype.reach > 0
    assert np.mean(mapped(fresh, "out/model.onnx") == truth) > 0.93
    assert np.mean(mapped(fresh, "plain/model.onnx") == truth) < 0.7


def test_where_spectra_suffice_the_cells_are_cheap_and_the_model_reads_one_pixel():
    truth = 1 + np.indices((40, 48))[1] // 16
    labels = squares(truth, [(r, c) for r in (3, 13, 23, 33) for c in (3, 9, 19, 25, 35, 41)])
    genotype, model = learn(render(truth, 100, 0), labels, "--effort 0.5")
    operations = [edge.op for cell in genotype.cells for edge in cell]
    assert len(operations) == 20
    assert operations.count("skip") >= 18
    assert (genotype.radius, model["radius"]) == (4, 0)
    assert model["multiply_adds"] < 2000
    assert np.array_equal(mapped(render(truth, 100, 1), "out/model.onnx"), truth)


def test_a_class_that_is_rare_in_the_scene_does_not_flood_it_when_labelled_as_often():
    spectra = np.stack([SPECTRA[0], SPECTRA[0] + np.random.default_rng(2).normal(0, 110, 16)])
    is_rare = np.random.default_rng(3).random((120, 120)) < 0.01
    labels = 2 * is_rare
    labels[0][~is_rare[0]] = 1
    cube = render(is_rare * 1, 150, 0, spectra)
    learn(cube, labels, "--radius 0 --effort 0.3")
    at_equal_priors = np.square(cube[:, :, None] - spectra).sum(3).argmin(2)
    false_alarms = np.sum((mapped(cube, "out/model.onnx") == 2) & ~is_rare)
    assert false_alarms < 0.75 * np.sum(at_equal_priors & ~is_rare)


def test_fields_come_out_smooth_while_a_road_and_a_small_piece_survive():
    spectra = SPECTRA.copy()
    spectra[2] = spectra[1] + np.random.default_rng(1).normal(0, 90, 16)  # two look-alike crops
    fields = 1 + np.indices((48, 60))[1] // 20
    labels = squares(fields, [(r, c) for r in range(4, 44, 9) for c in (5, 12, 25, 32, 45, 52)])
    genotype, _ = learn(render(fields, 150, 0, spectra), labels, "--effort 0.5")
    truth = fields.copy()
    truth[10, :40] = 3
    truth[np.arange(20, 35), np.arange(2, 17)] = 3
    truth[30:33, 28:31] = 3
    cube = render(truth, 150, 1, spectra)
    found = mapped(cube, "out/model.onnx")
    by_pixel = 1 + np.square(cube[:, :, None] - spectra[1:]).sum(3).argmin(2)
    assert genotype.pool >= 2
    assert np.mean(found[truth != fields] == truth[truth != fields]) > 0.97
    assert np.mean(by_pixel == truth) < 0.95
    inside = np.abs(np.arange(60) - 19.5) > 2  # no window can see where look-alikes meet
    assert np.mean((found == truth)[:, inside]) > 0.99


@pytest.mark.parametrize("options", ["--effort 0.4", "--model mkl"])
def test_a_rare_class_neither_floods_the_map_nor_starves(options):
    spectra = np.stack([SPECTRA[0], SPECTRA[0] + np.random.default_rng(2).normal(0, 150, 16)])
    is_rare = np.random.default_rng(3).random((2, 120, 120)) < 0.01
    learn(render(is_rare[0] * 1, 150, 0, spectra), 1 + is_rare[0], f"--radius 0 {options}")
    found = mapped(render(is_rare[1] * 1, 150, 1, spectra), "out/model.onnx") == 2
    assert 0.6 < found.sum() / is_rare[1].sum() < 1.6
    assert 2 * np.sum(found & is_rare[1]) / (found.sum() + is_rare[1].sum()) > 0.6


def test_hot_pixels_far_from_the_labels_do_not_spoil_the_model():
    truth = 1 + np.indices((80, 48))[1] // 16
    labels = squares(truth, [(r, c) for r in (3, 13, 23) for c in (3, 9, 19, 25, 35, 41)])
    cube = render(truth, 100, 0)
    cube[50::3, ::3, 5] = -3e5
    learn(cube, labels, "--effort 0.2")
    assert np.array_equal(mapped(render(truth, 100, 1), "out/model.onnx"), truth)
