"""What was derived from a replaced output goes with it, and one command at a time owns it."""

import contextlib
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from elnas.errors import ElnasError
from elnas.files import reserve, staged
from elnas.scene.labels.reading import read_ids
from tests.helpers import ELNAS, QUICK_RUN, cli, mapped, refused, write_envi, write_tiff

INFER = "infer scene.npy --engine model.onnx --overwrite -o"


def names_in(folder):
    return {path.name for path in Path(folder).iterdir()}


@pytest.mark.parametrize("suffix", ["tif", "img", "npy", "mat", "png"])
def test_a_replaced_map_takes_its_layers_and_overviews(toy, suffix):
    cli(INFER, f"plain/m.{suffix}")
    cli(INFER, f"out/m.{suffix} --png --confidence --novelty")
    for name in (f"m.{suffix}.ovr", f"m.{suffix}.aux.xml"):
        Path("out", name).write_text("<PAMDataset/>")
    cli(INFER, f"out/m.{suffix}")
    assert names_in("out") == names_in("plain")


def test_the_users_own_files_stay(toy):
    cli(INFER, "out/m.png")  # a map in its own right
    write_tiff("out/m.confidence.tif", np.ones((24, 30), np.float32))
    for name in ("m.qml", "m.tif.txt", "m.novelty.tif"):
        Path("out", name).write_text("mine")
    own = {path: path.read_bytes() for path in Path("out").iterdir()}
    cli(INFER, "out/m.tif")
    cli(INFER, "out/m.tif")
    assert {path: path.read_bytes() for path in own} == own


def test_a_file_that_is_no_summary_is_not_replaced_unasked(toy):
    Path("m.tif.json").write_text("{}")
    assert "m.tif.json exists" in refused("infer scene.npy --engine model.onnx -o m.tif")


def test_a_scene_that_fails_keeps_its_old_map_with_all_layers(toy):
    cli(INFER, "m.tif --png --confidence")
    np.save("scene.npy", toy[0] * 1e-4)
    assert "--scale" in refused(f"{INFER} m.tif")


def test_a_header_that_another_file_needs_is_not_replaced(toy):
    cli(INFER, "m.img")
    assert "header of m.img" in refused(f"{INFER} m.dat")


@pytest.mark.trains
def test_a_new_run_takes_the_old_exports_and_spares_other_models(toy):
    cli("run scene.npy labels.npy -o out", QUICK_RUN)
    cli("export out/model.onnx --fp16")
    shutil.copy("out/model.onnx", "out/backup.onnx")
    shutil.copy("model.onnx", "out/model.int8.onnx")  # another model under an export's name
    Path("out/map.tif.ovr").touch()
    np.save("labels.npy", toy[1][:, ::-1])
    cli("run scene.npy labels.npy -o out --overwrite", QUICK_RUN)
    assert not {"model.fp16.onnx", "map.tif.ovr"} & names_in("out")
    assert {"backup.onnx", "model.int8.onnx"} <= names_in("out")


@pytest.mark.trains
def test_exports_go_with_their_checkpoint_and_survive_an_equal_export():
    shutil.copytree(Path(__file__).parents[1] / "stored" / "v1", ".", dirs_exist_ok=True)
    for options in ("--overwrite", "--fp16", "--overwrite"):
        cli("export model.pt", options)
    assert Path("model.fp16.onnx").exists()
    shutil.copy("model.pt", "old.pt")
    cli("train scene.npy labels.npy --from old.pt -o model.pt --effort 0.01 --overwrite")
    assert not list(Path().glob("*.onnx"))


@pytest.mark.parametrize("name", ["m.img", "m.tif"])
def test_no_moment_pairs_a_map_with_anothers_header_or_summary(toy, monkeypatch, name):
    np.save("new.npy", toy[0].transpose(1, 0, 2))
    maps = {24: mapped(toy[0]), 30: mapped(np.load("new.npy"))}
    cli(INFER, name, "--confidence")
    moments = []

    def watched(operation):
        def step(*arguments, **options):
            operation(*arguments, **options)
            with contextlib.suppress(ElnasError):  # a map without its header does not open
                ids = read_ids(name)[0]
                summary = Path(f"{name}.json")
                fits = not summary.exists() or f'"rows":{len(ids)}' in summary.read_text()
                moments.append(fits and np.array_equal(ids, maps[len(ids)]))

        return step

    for operation in ("replace", "unlink"):
        monkeypatch.setattr(Path, operation, watched(getattr(Path, operation)))
    cli("infer new.npy --engine model.onnx --confidence --overwrite -o", name)
    assert moments
    assert all(moments)


def test_a_second_command_is_refused_and_a_killed_one_leaves_no_lock(toy):
    write_envi("x.img", toy[0])
    stream = [
        *ELNAS,
        "infer",
        "-",
        "--header",
        "x.hdr",
        "--engine",
        "model.onnx",
        "-o",
        "out/m.img",
    ]
    before = names_in(".")
    with subprocess.Popen(stream, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        while b"Each line" not in (line := process.stderr.readline()):
            assert line
        assert "Another elnas command" in refused(f"{INFER} out/../out/m.hdr")
        process.kill()
    cli(INFER, "out/m.img")
    assert names_in(".") == before | {"out"}
    assert not list(Path("out").glob(".*"))


def test_an_error_keeps_finished_work_and_the_old_results():
    names = [Path("model.pt"), Path("metrics.json")]
    with pytest.raises(ElnasError), reserve([Path("out/model.pt")]), staged(Path("out"), names):
        raise ElnasError("bad input")
    assert not Path("out").exists()
    Path("out/.unfinished").mkdir(parents=True)
    Path("out/metrics.json").write_text("old")
    with pytest.raises(ElnasError), staged(Path("out"), names) as work:
        (work / "model.pt").write_text("trained")
        raise ElnasError("late")
    assert (work / "model.pt").read_text() == "trained"
    assert Path("out/metrics.json").read_text() == "old"
