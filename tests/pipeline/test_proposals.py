"""`elnas sample --for training`, and giving the filled-in patches back."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

import elnas
from elnas.evaluate.proposals.candidates import find_candidates
from elnas.evaluate.proposals.selection import choose_patches
from elnas.pipeline.data import Sources
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.pipeline.job import Job
from elnas.scene.labels.reading import read_labels
from elnas.scene.options import LabelOptions
from tests.filling import fields_of, fill, pixels_of
from tests.helpers import UTM, cli, refused, write_tiff
from tests.scene.test_labels import PLACED, box, drawing
from tests.toys import toy_model, toy_scene

pytestmark = pytest.mark.filterwarnings("ignore:'crs' was not provided")

PROPOSE = "sample scene.tif --for training --engine model.onnx"
QUICK = "--model mkl --max-per-class 20 --folds 0 --radius 0"
CUBE, TRUTH = toy_scene(60, 64)  # the stripes meet at the columns 22 and 43
DRAWN = TRUTH * (np.arange(60) < 20)[:, None]


@pytest.fixture
def files():
    toy_model(Path("model.onnx"))
    write_tiff("scene.tif", CUBE, **UTM)
    write_tiff("labels.tif", DRAWN, **UTM)


def covered(proposals):
    inside = np.zeros(TRUTH.shape, int)
    side = proposals["patch_size"]
    for patch in proposals["patches"]:
        inside[patch["row"] :, patch["col"] :][:side, :side] += 1
    return inside


def test_patches_go_to_edges_and_to_a_foreign_material(files):
    cube = CUBE.copy()
    cube[48:54, 6:12] = CUBE[48:54, 6:12] // 2 + CUBE[48:54, 6:12, ::-1] // 2
    write_tiff("scene.tif", cube, **UTM, tiled=True, blockxsize=16, blockysize=16)
    proposals = cli(PROPOSE, "-o patches.gpkg --json")
    fields = fields_of("patches.gpkg")
    rows, cols = pixels_of("patches.gpkg", UTM["transform"])
    assert cols.tolist() == [patch["col"] for patch in proposals["patches"]]
    assert fields["class"] == [None] * 10
    is_foreign = (rows >= 48) & (rows < 54) & (cols >= 6) & (cols < 12)
    assert {fields["reason"][index] for index in np.flatnonzero(is_foreign)} == {"novel"}
    assert {21, 42} <= set(cols)
    assert np.isin(cols, [21, 42]).sum() >= 5
    assert pdist(np.column_stack([rows, cols]), "chebyshev").min() > 3


def test_patches_avoid_labels_earlier_patches_nodata_and_what_is_masked(files):
    cube = CUBE.copy()
    cube[50:] = 0
    write_tiff("scene.tif", cube, **UTM)
    write_tiff("clouds.tif", (TRUTH == 7).astype(np.uint8), **UTM)
    options = "--labels labels.tif --mask clouds.tif --invert-mask --patch-size 2 -n 25 --json"
    first = covered(cli(PROPOSE, "-o first.geojson", options))
    second = covered(cli(PROPOSE, "-o second.gpkg --more-labels first.geojson", options))
    assert (first + second).max() == 1
    assert (first + second)[20:50, :43].sum() == 2 * 25 * 4


def test_filled_in_patches_train_beside_the_first_labels(files):
    proposals = cli(PROPOSE, "--labels labels.tif -o patches.gpkg --json")
    Path("names.csv").write_text("id,name\n1,crop\n3,soil\n7,weed\n")
    fill("patches.gpkg", ["Soil", 7, "rock", *[None] * 7])
    sources = {"scene": "scene.tif", "labels": "labels.tif"}
    meaning = LabelOptions(class_names="names.csv", more_labels=["patches.gpkg"])
    expected = np.where(DRAWN > 0, DRAWN.astype(int), -1)
    for patch, key in zip(proposals["patches"], (3, 7, 8), strict=False):
        expected[covered({**proposals, "patches": [patch]}) > 0] = key
    (member,) = load_dataset(Sources(**sources, meaning=meaning), 0).members
    assert np.array_equal(member.labels.ids, expected)
    cli("run scene.tif labels.tif -o out --more-labels patches.gpkg --class-names names.csv", QUICK)
    assert elnas.load("out/model.onnx").classes == {1: "crop", 3: "soil", 7: "weed", 8: "rock"}

    job = Job(sources=Sources(**sources, meaning=meaning))
    assert job.absolute().sources.meaning.more_labels == [Path("patches.gpkg").absolute()]
    before = job.fingerprint()
    fill("patches.gpkg", [1] * 10)
    assert job.fingerprint() != before


def test_the_loop_runs_from_python_on_arrays():
    model = elnas.load(toy_model(Path("model.onnx")))
    proposals = elnas.propose(CUBE, model, "patches.gpkg", 4, labels=DRAWN, patch_size=1)
    rows, cols = pixels_of("patches.gpkg")
    assert [(patch.row, patch.col) for patch in proposals.patches] == [
        *zip(rows, cols, strict=True)
    ]
    assert rows.min() >= 20
    fill("patches.gpkg", [9] * 4)
    again = elnas.fit(
        CUBE, DRAWN, more_labels="patches.gpkg", model="mkl", radius=0, max_per_class=9
    )
    assert list(again.classes) == [1, 3, 7, 9]


def test_sampling_needs_nothing_beyond_the_base_install(files):
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["torch", "sklearn", "onnx", "matplotlib", "jinja2"]))
import elnas
from elnas.cli.main import app
app("{PROPOSE} -o patches.gpkg".split(), standalone_mode=False)
elnas.sample("labels.tif", "points.gpkg")
print(elnas.areas("labels.tif", "labels.tif"))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "Overall accuracy: 100.00" in done.stdout, done.stderr
    assert len(fields_of("patches.gpkg")["id"]) == 10


def test_more_labels_keep_the_first_ids_and_win_where_they_overlap():
    def cell(col):
        return box(*UTM["transform"] * (col, 0), *UTM["transform"] * (col + 1, 1))

    drawing("first.geojson", (cell(0), "soil"), (cell(1), "weed"), (cell(2), "weed"))
    drawing("more.geojson", (cell(2), "Soil"), (cell(3), "crop"), (cell(1), None))
    drawing("last.geojson", (cell(4), "CROP"))
    options = LabelOptions(more_labels=["more.geojson", "last.geojson"], background=0)
    labels = read_labels("first.geojson", PLACED, options)
    assert labels.ids.tolist() == [[1, 2, 1, 3, 3], *[[0] * 5] * 3]
    assert [labels.names[key] for key in (1, 2, 3)] == ["soil", "weed", "crop"]


def test_the_first_labels_class_field_is_not_looked_for_in_patches(files):
    cli(PROPOSE, "-o patches.geojson")
    Path("filled.geojson").write_text(Path("patches.geojson").read_text().replace("null", "30"))
    options = LabelOptions(class_field="id", more_labels=["filled.geojson"])
    labels = read_labels("patches.geojson", read_labels("labels.tif").grid, options)
    assert np.unique(labels.ids).tolist() == [-1, 30]


def test_more_labels_that_cannot_be_matched_or_placed_are_refused(files):
    cli(PROPOSE, "-o patches.gpkg")
    run = f"run scene.tif labels.tif -o out {QUICK} --more-labels"
    assert "Fill that field in" in refused(f"{run} patches.gpkg")
    fill("patches.gpkg", ["soil"] * 10)
    assert "--class-names" in refused(f"{run} patches.gpkg")
    assert "polygons or points" in refused(f"{run} labels.tif")
    for name in "ab":
        np.save(name, CUBE)
    np.save("labels", DRAWN)
    Path("list.csv").write_text("scene,labels\na.npy,labels.npy\nb.npy,labels.npy\n")
    assert "which scene" in refused(f"run list.csv -o out {QUICK} --more-labels patches.gpkg")
    assert "is a list" in refused("sample list.csv --for training --engine model.onnx -o p.gpkg")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o p.csv", "suffix"),
        ("-o p.gpkg -n 1000", "1 to 300"),
        ("-o p.gpkg --patch-size 61", "too small"),
        ("-o p.gpkg --labels labels.tif --patch-size 50", "no square"),
        ("-o p.gpkg --min-per-class 3", "no effect"),
    ],
)
def test_patches_that_cannot_be_proposed_are_refused(files, options, message):
    assert message in refused(f"{PROPOSE} {options}")


def test_a_small_scene_gets_as_many_patches_as_fit(files):
    assert len(cli(PROPOSE, "-o p.gpkg --patch-size 30 --json")["patches"]) == 1


@given(st.integers(1, 4), st.lists(st.integers(1, 12), max_size=4, unique=True))
def test_squares_are_judged_alike_however_the_scene_is_cut(side, cuts):
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet([1, 1, 1], (13, 11))
    novelty = rng.random((13, 11))
    novelty[5, 5] = np.nan
    labelled = rng.random((13, 11)) < 0.03
    strips = zip(
        *(np.split(layer, sorted(cuts)) for layer in (probabilities, novelty)), strict=True
    )
    squares = find_candidates(strips, side, labelled, rng).doubtful
    ranked = np.sort(probabilities)
    expected = {}
    for row in range(0, 14 - side, side):
        for col in range(0, 12 - side, side):
            window = np.s_[row : row + side, col : col + side]
            if not (labelled | np.isnan(novelty))[window].any():
                expected[row, col] = np.mean(1 - ranked[window][..., 2] + ranked[window][..., 1])
    found = dict(zip(map(tuple, squares.corners.tolist()), squares.doubt, strict=True))
    assert found == pytest.approx(expected)


def test_a_bounded_choice_stands_for_the_whole_scene_and_covers_each_kind_of_doubt():
    kinds = np.repeat([0, 1, 2, 3], [140, 30, 20, 10])[:, None].repeat(200, 1)  # 0 is certain
    second = np.array([0.01, 0.49, 0.4, 0.4])[kinds]
    strips = [(np.dstack([1 - second, second]), np.zeros(kinds.shape))]
    candidates = find_candidates(strips, 1, None, np.random.default_rng(0))
    is_doubtful = kinds[tuple(candidates.doubtful.corners.T)] > 0
    assert len(candidates.doubtful) == 1500
    assert candidates.stands_for[is_doubtful].sum() == pytest.approx(60 * 200, rel=0.1)
    chosen = choose_patches(candidates, 3, 1, lambda corners: np.eye(4)[kinds[tuple(corners.T)]])
    assert sorted(kinds[tuple(chosen.corners.T)]) == [1, 2, 3]
