"""Without a split, `run` scores by cross-validation and delivers a model of all labels."""

import json
import time
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from elnas.errors import ElnasError
from elnas.evaluate.splits import TEST
from elnas.pipeline import workers
from elnas.pipeline.fitting import cross_validation, families
from tests.helpers import cli, ids_of, refused
from tests.toys import toy_scene

RUN = "run scene.npy labels.npy"
MKL = "--model mkl --radius 1 --metric euclidean --weighting single"
NETWORK = "--effort 0.05 --radius 1 --ops se --width 16 --max-per-class 20"


@pytest.fixture
def squares():
    """The toy scene with six squares of 3×3 pixels in the middle of each class; gives labels."""
    cube, truth = toy_scene(rows=48)
    labels = np.zeros_like(truth)
    for top in range(2, 48, 8):
        for left in (3, 13, 23):
            labels[top : top + 3, left : left + 3] = truth[top, left]
    np.save("scene.npy", cube)
    np.save("labels.npy", labels)
    return labels


def test_every_label_is_scored_once_and_trains_the_delivered_model(squares):
    found = cli(RUN, MKL, "-o out --json")
    labelled = np.count_nonzero(squares)
    assert found["pixels"] == labelled
    assert found["leakage"]["verdict"] == "leak-free"
    assert cli("info out/model.onnx --json")["provenance"]["training_pixels"] == labelled
    folds = ids_of("out/folds.tif")
    assert np.array_equal(folds > 0, squares > 0)
    sizes = [fold["pixels"] for fold in found["cross_validation"]["folds"]]
    assert sizes == np.bincount(folds[folds > 0])[1:].tolist() == [labelled // 3] * 3
    assert sorted(found["files"]) == sorted(path.name for path in Path("out").iterdir())

    assert "It was skipped" in cli(RUN, MKL, "-o unscored --folds 0")
    assert Path("unscored/model.onnx").read_bytes() == Path("out/model.onnx").read_bytes()


def test_the_delivered_map_is_never_leak_free_on_its_own_labels(squares):
    cli(RUN, MKL, "-o out")
    cli("split labels.npy -o split.tif --radius 1")
    for split in ("", "--split split.tif", "--split split.tif --radius 1"):
        score = cli("evaluate out/map.tif labels.npy --json", split)
        assert score["leakage"]["verdict"] != "leak-free"
    assert "folds" in refused("evaluate out/map.tif labels.npy --split out/folds.tif")


@pytest.mark.parametrize("options", [MKL, NETWORK])
def test_a_folds_labels_do_not_reach_the_model_that_maps_it(squares, monkeypatch, options):
    make_folds = cross_validation.make_folds
    predict = cross_validation.predict_test_pixels
    folds, models = [], []

    def same_folds(*arguments):
        folds[:] = folds or make_folds(*arguments)
        return folds

    def record(onnx, dataset):
        models.append(onnx)
        return predict(onnx, dataset)

    monkeypatch.setattr(cross_validation, "make_folds", same_folds)
    monkeypatch.setattr(cross_validation, "predict_test_pixels", record)
    cli(RUN, options, "-o first --folds 2 --workers 1")
    noise = np.random.default_rng(0).choice([1, 3, 7], squares.shape)
    np.save("labels.npy", np.where(folds[0][0].roles == TEST, noise, squares))
    cli(RUN, options, "-o second --folds 2 --workers 1")
    assert models[0] == models[2]
    assert models[1] != models[3]


def test_a_run_ends_with_four_lines_that_agree_with_its_metrics(squares):
    score, verdict, classes, next_step = cli(RUN, MKL, "-o out --workers 1").splitlines()
    metrics = json.loads(Path("out/metrics.json").read_text())
    low, high = (100 * bound for bound in metrics["intervals"]["macro_f1"])
    assert f"Macro-F1 {100 * metrics['macro_f1']:.2f} (95%: {low:.2f} to {high:.2f})" in score
    assert "3-fold cross-validation" in score
    assert verdict.startswith("Leak-free")
    assert f"F1: {min(metrics['per_class'], key=lambda row: row['f1'])['name']} " in classes
    cli(next_step.partition("elnas ")[2].replace("SCENE", "scene.npy"))
    assert np.array_equal(ids_of("scene.map.tif"), ids_of("out/map.tif"))


def test_the_result_does_not_depend_on_who_fits_a_fold(squares, monkeypatch):
    alone = cli(RUN, MKL, "-o alone --workers 1 --json")
    fit = families.KernelFamily.fit

    def fit_after_the_helper(*arguments):
        deadline = time.monotonic() + 300
        while not Path("shared/.unfinished/.fold-3/fit.json").exists():
            assert time.monotonic() < deadline
            time.sleep(0.1)
        return fit(*arguments)

    monkeypatch.setattr(workers, "START_DELAY_SECONDS", 0)
    monkeypatch.setattr(families.KernelFamily, "fit", fit_after_the_helper)
    shared = cli(RUN, MKL, "-o shared --workers 2 --json")
    assert shared | {"seconds": None} == alone | {"seconds": None}


def test_an_interrupted_run_fits_only_what_is_missing(squares, monkeypatch):
    fit = families.KernelFamily.fit
    folders = []

    def fail_once(family, samples, origin, folder):
        folders.append(folder.name)
        if len(folders) == 3:
            raise MemoryError
        return fit(family, samples, origin, folder)

    monkeypatch.setattr(families.KernelFamily, "fit", fail_once)
    with pytest.raises(MemoryError):
        cli(RUN, MKL, "-o out --workers 1")
    model = Path("out/.unfinished/model.onnx").read_bytes()
    assert cli(RUN, MKL, "-o out --workers 1 --json")["oa"] > 0.9
    assert folders == [".model", ".fold-1", ".fold-2", ".fold-2", ".fold-3"]
    assert Path("out/model.onnx").read_bytes() == model


def test_a_fold_that_cannot_be_fitted_costs_the_score_and_not_the_model(squares, monkeypatch):
    fit = families.KernelFamily.fit

    def fail_fold(family, samples, origin, folder):
        if folder.name == ".fold-2":
            raise ElnasError("The loss is not finite.")
        return fit(family, samples, origin, folder)

    monkeypatch.setattr(families.KernelFamily, "fit", fail_fold)
    printed = cli(RUN, MKL, "-o out --workers 1")
    assert "No score. Fold 2 failed: The loss is not finite." in printed
    assert np.mean(ids_of("out/map.tif") == toy_scene(rows=48)[1]) > 0.9


@pytest.mark.parametrize(
    ("options", "roles"),
    [
        ("--seed 3", "folds.tif"),
        ("--unit object --folds 2", "folds.tif"),
        ("--protocol disjoint", "split.tif"),
        ("--train 50%", "split.tif"),
        ("--val 20%", "split.tif"),
        ("--unit auto", "split.tif"),
    ],
)
def test_a_split_option_asks_for_a_split_even_at_its_default(squares, options, roles):
    found = cli(RUN, MKL, options, "-o out --json")
    assert {"folds.tif", "split.tif"} & set(found["files"]) == {roles}


def test_refit_changes_only_the_card_under_cross_validation(squares):
    plain = cli(RUN, MKL, "-o plain --json")
    cli(RUN, MKL, "-o refit --refit")
    assert np.array_equal(ids_of("plain/map.tif"), ids_of("refit/map.tif"))
    origin = cli("info refit/model.onnx --json")["provenance"]
    assert origin["score_before_refit"]["oa"] == plain["oa"]


def test_the_score_says_what_it_covers(squares):
    cube = np.load("scene.npy")
    cube[-2:] = cube[-2:, :, ::-1]
    np.save("scene.npy", cube)
    printed = cli(RUN, MKL, "-o out")
    found = json.loads(Path("out/metrics.json").read_text())
    assert found["objects"] == 18
    assert found["oa"] == 1
    assert 0.5 < found["intervals"]["oa"][0] < 0.95
    mapped = ids_of("out/map.tif")
    at_edges = ndimage.maximum_filter(mapped, 3) != ndimage.minimum_filter(mapped, 3)
    assert found["map"]["edge_share"] == pytest.approx(at_edges.mean())
    assert found["map"]["novel_share"] >= 2 / 48 - 1e-3
    assert found["map"]["scored_edge_share"] == 0
    page = Path("out/report.html").read_text(encoding="utf-8")
    for phrase in ("18 independent objects", "lies at class edges", "does not cover edges", "SVM"):
        assert phrase in page
    assert "A plain SVM gets" in printed


def test_the_baseline_is_a_plain_svm_on_the_same_folds(squares):
    cube = np.load("scene.npy") + np.random.default_rng(0).normal(20_000, 2500, (48, 30, 12))
    np.save("scene.npy", cube.astype(np.float32))
    found = cli(RUN, MKL, "-o out --json")
    folds = ids_of("out/folds.tif")
    predicted = np.zeros_like(squares)
    for number in (1, 2, 3):
        others = (folds > 0) & (folds != number)
        svm = make_pipeline(StandardScaler(), SVC(C=100)).fit(cube[others], squares[others])
        predicted[folds == number] = svm.predict(cube[folds == number])
    expected = f1_score(squares[folds > 0], predicted[folds > 0], average="macro")
    assert expected < 0.9
    assert found["baseline"]["macro_f1"] == pytest.approx(expected, abs=0.01)


def test_a_score_near_chance_says_so(squares):
    np.save("scene.npy", np.random.default_rng(0).uniform(1000, 2000, (48, 30, 12)))
    assert "chance" in cli(RUN, MKL, "-o out")
    assert json.loads(Path("out/metrics.json").read_text())["near_chance"]
    assert "is near chance" in Path("out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--folds 1", "2 or more"),
        ("--folds 3 --protocol random", "--folds has no effect"),
        ("--folds 3 --split split.npy", "--folds has no effect"),
        ("--folds 0 --repeats 2", "--repeats has no effect"),
        ("--split split.npy --train 10%", "--train has no effect"),
        ("--split split.npy --protocol disjoint", "--protocol has no effect"),
        ("--protocol random --unit object", "--unit has no effect"),
        ("--split split.npy --workers 2", "--workers has no effect"),
        ("--class-field kind", "--class-field has no effect"),
        ("--folds 0 --workers 2", "--workers has no effect"),
    ],
)
def test_an_option_without_effect_is_refused(squares, options, message):
    np.save("split.npy", (squares > 0) * np.where(np.arange(48) < 24, 1, 3)[:, None])
    assert message in refused(f"{RUN} {MKL} -o out {options}")
