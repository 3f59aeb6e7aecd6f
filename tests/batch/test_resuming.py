"""A batch that is run again does only what is missing or out of date."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio

from elnas.pipeline.batch import jobs
from elnas.pipeline.infer import infer
from elnas.pipeline.workers import WorkerOptions
from tests.batch.tiles import BATCH, cut, mixed_scene, write_tile
from tests.helpers import cli, ids_of, mapped, refused, write_tiff
from tests.toys import toy_model

MOSAIC = f"{BATCH} --mosaic all.tif"
ALL = {f"t_{top}_{left}" for top in (0, 11) for left in (0, 9, 20)}


def remapped(*options):
    results = cli(MOSAIC, "--json", *options)["maps"]
    assert all(item["summary"] for item in results)
    return {Path(item["scene"]).stem for item in results if item["ran_on"]}


def states():
    return {path: path.stat().st_mtime_ns for path in Path().rglob("*") if path.is_file()}


def test_a_finished_batch_writes_nothing_even_after_a_move(scene, monkeypatch):
    assert remapped() == ALL
    shutil.copytree(".", "../moved")
    monkeypatch.chdir("../moved")
    before = states()
    assert remapped("--threads 1 --tile 7") == set()
    assert states() == before
    assert remapped("--overwrite") == ALL


def test_only_what_is_missing_is_made_again(scene):
    remapped("--confidence")
    for name in ("t_0_0.map.tif", "t_0_9.map.confidence.tif", "t_11_20.map.tif.json"):
        Path("maps", name).unlink()
    assert remapped("--confidence") == {"t_0_0", "t_0_9", "t_11_20"}
    Path("all.tif").unlink()
    assert remapped("--confidence") == set()
    assert np.array_equal(ids_of("all.tif"), mapped(scene[0]))


def test_a_changed_or_new_tile_is_mapped_with_those_that_see_it(scene):
    cube = scene[0].copy()
    Path("tiles/t_0_0.tif").rename("late.tif")
    remapped()
    Path("late.tif").rename("tiles/t_0_0.tif")
    assert remapped() == {"t_0_0", "t_0_9", "t_11_0", "t_11_9"}
    cube[11:, 20:] = mixed_scene(1)[0][11:, 20:]
    os.utime(write_tile(cube, 11, 20, 24, 30), (1, 1))  # as a copy from an archive is
    assert remapped() == {"t_0_9", "t_0_20", "t_11_9", "t_11_20"}
    assert np.array_equal(ids_of("all.tif"), mapped(cube))
    for name in ("t_0_20", "t_11_20"):
        Path(f"tiles/{name}.tif").unlink()
    assert remapped() == {"t_0_9", "t_11_9"}
    assert np.array_equal(ids_of("all.tif"), mapped(cube[:, :20]))


def test_another_model_or_option_makes_every_map_out_of_date(scene):
    remapped("--confidence")
    assert remapped("--min-confidence 0.9") == ALL
    assert not list(Path().rglob("*.confidence.tif"))
    toy_model(Path("model.onnx"), radius=1)
    assert remapped("--min-confidence 0.9") == ALL
    assert np.array_equal(ids_of("all.tif"), mapped(scene[0], min_confidence=0.9))


def test_a_file_that_the_batch_did_not_write_is_never_replaced(scene):
    Path("maps").mkdir()
    Path("maps/t_0_9.map.tif").write_text("mine")
    assert "t_0_9.map.tif exists" in refused(MOSAIC)
    remapped("--overwrite")
    cut(mixed_scene(1)[0], folder="friday")
    assert "exists" in refused("infer friday --engine model.onnx -o maps")
    assert "all.tif exists" in refused("infer friday --engine model.onnx -o new --mosaic all.tif")
    with rasterio.open("maps/t_0_0.map.tif", "r+", IGNORE_COG_LAYOUT_BREAK=True) as edited:
        edited.write(np.full(edited.shape, 7, np.uint8), 1)
    assert "t_0_0.map.tif has changed" in refused(f"{MOSAIC} --unknown")


def test_another_dates_mosaic_is_not_replaced(scene):
    remapped()
    for file in cut(mixed_scene(1)[0], folder="july"):
        file.rename(file.with_stem(f"july_{file.stem}"))
    assert "all.tif exists" in refused("infer july --engine model.onnx -o maps --mosaic all.tif")


def test_a_corrected_world_file_counts(scene):
    Path("scenes").mkdir()
    write_tiff("scenes/a.tif", scene[0])
    for west in (100, 900):
        Path("scenes/a.tfw").write_text(f"2\n0\n0\n-2\n{west + 1}\n499\n")
        cli("infer scenes --engine model.onnx -o maps --mosaic all.tif")
        with rasterio.open("all.tif") as mosaic:
            assert mosaic.bounds.left == west


def test_an_interrupted_batch_continues(scene, monkeypatch):
    map_scene = jobs.map_scene

    def stop_after_the_third(mapper, source, path, *arguments, **keywords):
        summary = map_scene(mapper, source, path, *arguments, **keywords)
        if path.name == "t_0_20.map.tif":
            raise KeyboardInterrupt
        return summary

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(jobs, "map_scene", stop_after_the_third)
        infer(["tiles"], "model.onnx", "maps", mosaic="all.tif")
    assert remapped() == ALL - {"t_0_0", "t_0_9"}
    assert np.array_equal(ids_of("all.tif"), mapped(scene[0]))


def test_a_damaged_scene_holds_back_only_its_map_and_the_mosaic(scene):
    Path("tiles/z.tif").write_bytes(b"II*\0 cut short")
    results = infer(["tiles"], "model.onnx", "maps", mosaic="all.tif")
    assert [item.scene.name for item in results if item.error] == ["z.tif"]
    assert "1 of 7 scenes failed" in refused(MOSAIC)
    assert not Path("all.tif").exists()
    Path("tiles/z.tif").unlink()
    assert remapped() == set()
    assert np.array_equal(ids_of("all.tif"), mapped(scene[0]))


def test_outputs_among_the_scenes_are_not_mapped(scene):
    command = (
        "infer tiles --engine model.onnx -o tiles --mosaic tiles/all.tif --probabilities --json"
    )
    assert len(cli(command)["maps"]) == 6
    assert [item["ran_on"] for item in cli(command)["maps"]] == [None] * 6


def test_a_list_as_a_spreadsheet_saves_it(scene):
    rows = "".join(f"tiles\\{name}.tif;x.tif\r\n" for name in sorted(ALL))
    Path("list.csv").write_text(f"Image;Mask\r\n{rows};\r\n", "utf-8-sig")
    cli("infer list.csv --engine model.onnx -o maps --mosaic all.tif")
    assert np.array_equal(ids_of("all.tif"), mapped(scene[0]))
    assert "given twice" in refused("infer list.csv tiles --engine model.onnx -o maps")


@pytest.mark.parametrize("where", ["processes", "cluster"])
def test_workers_give_the_same_mosaic(scene, where, request):
    workers = WorkerOptions(workers=2)
    if where == "cluster":
        from distributed import LocalCluster

        cluster = LocalCluster(
            n_workers=2, processes=False, dashboard_address=None, host="127.0.0.1", protocol="tcp"
        )
        request.addfinalizer(cluster.close)
        workers = WorkerOptions(cluster=cluster.scheduler_address)
    infer(["tiles"], "model.onnx", "maps", mosaic="all.tif", workers=workers)
    assert np.array_equal(ids_of("all.tif"), mapped(scene[0]))
    assert remapped() == set()
