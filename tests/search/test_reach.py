"""A default run on a scene where only shape tells the classes apart, and what follows from it."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import f1_score

import elnas
from elnas.evaluate.geometry import near
from elnas.evaluate.splits import TEST, TRAIN
from elnas.network.genotype import Genotype
from elnas.pipeline.data import Sources
from elnas.pipeline.job import Job
from elnas.pipeline.run.plan import plan_run, with_folds_for
from tests.helpers import cli, mapped
from tests.shapes import discs_and_bars


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    cube, truth = discs_and_bars(0, cells=8)
    np.save(folder / "scene.npy", cube)
    np.save(folder / "labels.npy", truth)
    files = folder / "scene.npy", folder / "labels.npy", "-o", folder / "out"
    cli("run", *files, "--effort 0.25 --folds 2 --workers 1 --max-per-class 300")
    return folder


def test_the_search_reaches_far_and_the_export_tells_discs_from_bars(run):
    genotype = Genotype.read(run / "out/genotype.json")
    cube, truth = discs_and_bars(1)
    found = mapped(cube, run / "out/model.onnx")
    assert genotype.reach > 4
    assert any("_d" in edge.op for edge in genotype.cells[0])
    assert f1_score(truth.ravel(), found.ravel(), average="macro") > 0.9


def test_the_verdict_and_the_records_use_what_the_models_read(run):
    metrics = json.loads((run / "out/metrics.json").read_text())
    with elnas.load(run / "out/model.onnx") as model:
        card = model.card
    assert card.radius == card.provenance.seen.radius == metrics["model"]["radius"] > 4
    assert metrics["leakage"]["verdict"] == "leak-free"
    assert 4 < metrics["leakage"]["radius"] <= card.radius


def test_the_report_shows_the_sizes_and_the_chosen_one_is_the_model(run):
    metrics = json.loads((run / "out/metrics.json").read_text())
    (chosen,) = (size for size in metrics["search"]["sizes"] if size["chosen"])
    assert len(metrics["search"]["sizes"]) == 3
    assert chosen["multiply_adds"] == pytest.approx(metrics["model"]["multiply_adds"], rel=0.1)
    page = (run / "out/report.html").read_text()
    assert "Agreement against cost" in page
    assert "shape network" in page


def test_a_far_seeing_genotype_leaks_on_a_split_for_short_windows(run):
    files = run / "scene.npy", run / "labels.npy"
    cli("split", files[1], "-o split.tif --radius 4")
    genotype = Genotype.read(run / "out/genotype.json")
    Path("own.json").write_text(genotype.changed(seen={"radius": 0}).model_dump_json())
    cli("train", *files, "--genotype own.json --split split.tif --effort 0.02 -o model.pt")
    cli("infer --engine model.pt", files[0], "-o map.tif")
    leakage = cli("evaluate map.tif", files[1], "--split split.tif --json")["leakage"]
    assert (leakage["verdict"], leakage["radius"]) == ("leaks", genotype.reach)


def test_a_far_seeing_model_adapts_and_exports_in_int8(run):
    cube, truth = discs_and_bars(2, cells=4)
    np.save("new.npy", cube)
    np.save("new_labels.npy", truth)
    options = "--effort 0.03 --folds 0 --max-per-class 40 -o new.pt"
    cli("train new.npy new_labels.npy --from", run / "out/model.pt", options)
    cli("export new.pt --int8 -o new.onnx")
    assert np.mean(mapped(cube, "new.onnx") == truth) > 0.9


@pytest.mark.parametrize(("cells", "expected"), [(8, 15), (2, 7), (1, 4)])
def test_folds_lie_as_far_apart_as_the_labels_allow(cells, expected):
    cube, truth = discs_and_bars(0, cells)
    job = Job(sources=Sources(scene=cube, labels=truth))
    plan = with_folds_for(job, plan_run(job), 15)
    assert {fold.max_radius for fold in plan.folds} == {expected}
    assert (plan.caveat is None) == (expected == 15)
    for fold in plan.folds:
        roles = fold.members[0].split.roles
        assert not (near(roles == TEST, 2 * expected) & (roles == TRAIN)).any()
