"""Grey levels, measurements and fill never become classes, and real classes stay apart."""

from pathlib import Path

import numpy as np
import pytest

import elnas
from elnas.errors import ElnasError
from elnas.scene.labels.reading import read_labels
from elnas.scene.labels.spectrum_labels import classes_of_spectra
from elnas.scene.options import LabelOptions
from tests.helpers import cli, refused, write_tiff
from tests.toys import toy_scene

NM = np.arange(1000, 1700, 25)
RNG = np.random.default_rng(0)
DISC = np.hypot(*(np.indices((60, 48)) - 22.3)) - 13.3


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("width", "levels"), [(1, 15), (1, 4), (3, 255)])
def test_a_grey_mask_with_smoothed_edges_is_refused(channels, width, levels):
    cover = (0.5 - DISC / width).clip(0, 1)
    grey = ((cover * levels).round() * 255 / levels).astype(np.uint8)
    with pytest.raises(ElnasError, match="smoothed edges"):
        read_labels(write_tiff("mask.tif", np.dstack([grey] * channels)))


HARD_MASKS = {
    "grey blocks": np.kron(RNG.integers(0, 6, (10, 8)), np.full((6, 6), 50)),
    "nested rings": np.digitize(-DISC, [-8, -2, 4, 9]) * 60,
    "an outline": np.digitize(-DISC, [0, 1]) * 120,
    "points": RNG.integers(100, 200, (60, 48)) * (RNG.random((60, 48)) < 0.02),
    "mixed pixels": RNG.integers(100, 110, (60, 48)),
    "dense points": RNG.integers(100, 110, (60, 48)) * (RNG.random((60, 48)) < 0.3),
}


@pytest.mark.parametrize("name", HARD_MASKS)
def test_hard_masks_keep_every_class(name):
    ids = HARD_MASKS[name].astype(np.uint8)
    assert np.array_equal(read_labels(write_tiff("mask.tif", ids)).ids.clip(0), ids)


def test_real_labels_keep_every_class_under_large_ids(reference):
    for path in ("potsdam/potsdam_labels.tif", "masks/PaviaU_gt.mat", "chicken/labels_0.npy"):
        ids = read_labels(reference / "scenes" / path).ids.clip(0) * 25
        assert np.array_equal(read_labels(ids).ids.clip(0), ids)


def spectra_of(names):
    kinds = np.unique(names, return_inverse=True)[1]
    return RNG.uniform(0.3, 0.7, (len(names), len(NM)))[kinds] + RNG.normal(
        0, 0.01, (len(names), 1)
    )


def write_rows(first_cells, rows, header=None):
    lines = [[cell, *row.round(4)] for cell, row in zip(first_cells, rows, strict=True)]
    lines = [header, *lines] if header else lines
    Path("table.csv").write_text("\n".join(";".join(map(str, line)) for line in lines))
    return Path("table.csv")


@pytest.mark.parametrize(
    ("titles", "classes"),
    [
        ("PA6|PA6|PA66|PA66|PA12|PA12", "PA6|PA6|PA66|PA66|PA12|PA12"),
        ("PA6|PA66|PA12|PET", "PA6|PA66|PA12|PET"),
        ("PA 6|PA-66|PA 11|PA 12", "PA 6|PA-66|PA 11|PA 12"),
        ("PA6_1|PA6_2|PA66 1|PA66 2", "PA6|PA6|PA66|PA66"),
        ("PA6|PA6.1|PA66|PA66.1", "PA6|PA6|PA66|PA66"),
        ("asphalt 2|asphalt 7|roof1|roof2|leaf007", "asphalt|asphalt|roof|roof|leaf"),
        ("PET 1|PET 2|grade 1|grade 1|grade 2|grade 2", "PET|PET|grade 1|grade 1|grade 2|grade 2"),
    ],
)
def test_only_a_counter_is_cut_from_a_title(titles, classes):
    titles = titles.split("|")
    path = write_rows(NM, spectra_of(titles).T, ["wavelength", *titles])
    assert classes_of_spectra(path, LabelOptions()).values == classes.split("|")


@pytest.mark.parametrize("scale", [1, 4000])
@pytest.mark.parametrize("is_unique", [False, True])
def test_a_table_without_a_header_is_refused(scale, is_unique):
    names = np.repeat(["PP", "PET", "PVC"], 4)
    cells = [f"{name} sample {index}" for index, name in enumerate(names)] if is_unique else names
    with pytest.raises(ElnasError, match="no header row"):
        elnas.open(write_rows(cells, scale * spectra_of(names)))


def test_uneven_wavelengths_in_the_range_of_the_values_are_a_header():
    nm = [490, 560, 665, 705, 740, 783, 842, 865, 1610, 2190]
    values = np.repeat(RNG.uniform(300, 2500, (3, 10)), 4, 0) + RNG.normal(0, 50, (12, 10))
    path = write_rows(np.repeat(["crop", "soil", "wood"], 4), values, ["label", *nm])
    assert elnas.open(path).wavelengths.tolist() == nm


def test_a_thousands_mark_in_a_wavelength_is_read_or_refused():
    values = [[0.1, 0.2, 0.3]] * np.ones((2, 1))
    path = write_rows(["a", "b"], values, ["label", 665, 842, "1 610"])
    assert elnas.open(path).wavelengths.tolist() == [665, 842, 1610]
    with pytest.raises(ElnasError, match="'1,610' without a thousands mark"):
        elnas.open(write_rows(["a", "b"], values, ["label", 665, 842, "1,610"]))


@pytest.mark.parametrize("pattern", ["{:.1f}", "{:.1f} %", "{:.0f}", "decimal comma"])
def test_a_column_of_measurements_is_refused(pattern):
    moisture = [pattern.format(value) for value in np.linspace(10.3, 60.1, 20)]
    if pattern == "decimal comma":
        moisture = ["42,3", "17,5"] * 10
    path = write_rows(moisture, spectra_of(moisture), ["moisture", *NM])
    with pytest.raises(ElnasError, match="'moisture' holds measurements"):
        classes_of_spectra(path, LabelOptions())


@pytest.mark.trains
@pytest.mark.parametrize("backend", ["native", "onnxruntime"])
@pytest.mark.parametrize(
    ("bands", "options"), [(60, {"max_bands": 6}), (60, {"max_bands": 2}), (4, {})]
)
def test_fill_is_nodata_in_a_few_bands_too(bands, options, backend):
    cube, labels = toy_scene(bands=bands)
    elnas.fit(cube, labels, model="mkl", radius=0, max_per_class=20, **options).save("m.onnx")
    cube[:, :3] = 65535
    cube[0, 5] = 2500  # a grey pixel
    ids = elnas.load("m.onnx", backend=backend).predict(cube)
    assert not ids[:, :3].any()
    assert ids[:, 3:].all()


@pytest.mark.trains
@pytest.mark.parametrize("belt", [0, 1])
def test_the_background_may_be_given_by_its_name(belt):
    cube, labels = toy_scene()
    np.save("x.npy", cube)
    np.save("y.npy", np.where(labels == 1, belt, labels))
    Path("n.csv").write_text(f"id,name\n{belt},Belt\n3,PET\n7,PVC\n")
    run = "run x.npy y.npy --class-names n.csv -o out --model mkl --radius 0 --max-per-class 20"
    assert "'belt', 'pet', 'pvc'" in refused(f"{run} --background band")
    cli(run, "--folds 0 --background belt")
    assert elnas.load("out/model.onnx").card.background == belt
    score = cli("evaluate out/map.tif out/map.tif --background belt --json")
    assert score["background"]["id"] == belt
