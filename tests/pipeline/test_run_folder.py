"""A run's folder holds one run: nothing stale, nothing lost, and one command at a time."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from elnas.errors import ElnasError
from elnas.pipeline.fitting import families
from tests.helpers import cli, refused, write_tiff
from tests.toys import toy_scene

MKL = "--model mkl --radius 1 --max-per-class 20 --metric euclidean --weighting single"
NETWORK = "--effort 0.05 --radius 1 --ops se --width 16 --max-per-class 20"
SINGLE = f"run scene.npy labels.npy {MKL} --folds 0"
REPEATS = f"run scene.npy labels.npy {MKL} --protocol random --workers 1 --repeats"
LIST = f"run list.csv {MKL} --workers 1"


@pytest.fixture
def scenes(toy):
    """`list.csv`, in which `other.npy` is the test scene."""
    np.save("other.npy", toy_scene(seed=1)[0])
    write_list("other.npy")


def write_list(tested):
    rows = f"scene.npy,labels.npy,train\n{tested},labels.npy,test\n"
    Path("list.csv").write_text(f"scene,labels,role\n{rows}")


def tree(folder):
    return {path.relative_to(folder).as_posix() for path in Path(folder).rglob("*")}


def test_overwrite_removes_the_old_models_exports_and_keeps_the_users_files(toy):
    cli("run scene.npy labels.npy -o out --protocol random", NETWORK)
    cli("export out/model.pt --fp16")
    assert Path("out/model.fp16.onnx").exists()
    Path("out/map.tif.ovr").write_bytes(b"overviews")
    Path("out/notes.txt").write_text("mine")
    Path("out/model.old.onnx").write_bytes(Path("out/model.onnx").read_bytes())
    cli(SINGLE, "-o out --overwrite")
    cli(SINGLE, "-o fresh")
    assert tree("out") == tree("fresh") | {"notes.txt", "model.old.onnx"}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (LIST, SINGLE),
        (SINGLE, LIST),
        (f"{REPEATS} 2", SINGLE),
        (LIST, f"{REPEATS} 1"),
        (f"{REPEATS} 2", f"{REPEATS} 1 --seed 5"),
    ],
)
def test_overwrite_leaves_nothing_of_another_kind_of_run(scenes, first, second):
    cli(first, "-o out")
    cli(second, "-o out --overwrite")
    cli(second, "-o fresh")
    assert tree("out") == tree("fresh")


def test_overwrite_knows_a_version_1_folder_and_the_users_maps_in_it(scenes):
    cli(LIST, "-o out")
    metrics = json.loads(Path("out/metrics.json").read_text())
    del metrics["files"]
    Path("out/metrics.json").write_text(json.dumps(metrics | {"version": 1}))
    cli("infer other.npy --engine model.onnx -o out/maps/mine.tif")
    cli(SINGLE, "-o out --overwrite")
    assert {name.partition(".")[0] for name in tree("out/maps")} == {"mine"}
    assert not Path("out/splits").exists()


@pytest.mark.parametrize("fault", ["bands", "units", "empty band", "damage"])
def test_a_bad_scene_is_refused_before_training(scenes, monkeypatch, fault):
    cube = toy_scene(seed=1)[0].astype(np.float32)
    faulty = {
        "bands": cube[:, :, :9],
        "units": cube / 10_000,
        "empty band": np.where(np.arange(12) == 4, np.nan, cube),
        "damage": cube,
    }
    path = write_tiff("bad.tif", faulty[fault], compress="deflate", blockysize=2)
    if fault == "damage":
        content = path.read_bytes()
        path.write_bytes(content[:-3000] + bytes(2000) + content[-1000:])
    write_list("bad.tif")
    monkeypatch.setattr(families, "fit_kernel_machine", None)
    message = refused(f"{LIST} -o out")
    assert "bad.tif" in message
    assert "--fill-bands" not in message


@pytest.mark.parametrize(("factor", "is_refused"), [(1e-4, True), (100.0, True), (0.3, False)])
def test_training_scenes_must_share_their_units(scenes, factor, is_refused):
    np.save("other.npy", toy_scene(seed=1)[0] * factor)
    Path("list.csv").write_text("scene,labels\nscene.npy,labels.npy\nother.npy,labels.npy\n")
    if is_refused:
        assert "different units" in refused(f"{LIST} -o out")
    else:
        assert cli(LIST, "-o out --json")["oa"] > 0.9


def test_a_late_error_keeps_the_model_and_the_same_command_goes_on(toy, monkeypatch):
    def fail(*_):
        raise ElnasError("The scene went away.")

    command = f"run scene.npy labels.npy -o out --folds 0 {NETWORK}"
    with monkeypatch.context() as patch, pytest.raises(AssertionError, match="went away"):
        patch.setattr("elnas.pipeline.run.map_scene", fail)
        cli(command)
    kept = {name: Path("out/.unfinished", name).read_bytes() for name in ("model.pt", "model.onnx")}
    monkeypatch.setattr(families, "search_genotype", None)
    cli(command)
    assert {name: Path("out", name).read_bytes() for name in kept} == kept
    assert not Path("out/.unfinished").exists()


@pytest.mark.parametrize(
    ("command", "module", "work"),
    [
        (f"{SINGLE} -o out", families, "fit_kernel_machine"),
        (f"{REPEATS} 2 -o out", families, "fit_kernel_machine"),
        ("search scene.npy labels.npy -o found.json", families, "search_genotype"),
        ("train scene.npy labels.npy --genotype g.json -o m.pt", families, "train_model"),
    ],
)
def test_a_second_command_with_the_same_output_is_refused(toy, monkeypatch, command, module, work):
    Path("g.json").write_text('{"format": "elnas-genotype", "version": 1, "radius": 1}')

    def start_another(*_):
        monkeypatch.setattr(module, work, None)
        with ThreadPoolExecutor() as elsewhere:
            raise InterruptedError(elsewhere.submit(refused, f"{command} --overwrite").result())

    monkeypatch.setattr(module, work, start_another)
    assert "Another elnas command" in refused(command)
