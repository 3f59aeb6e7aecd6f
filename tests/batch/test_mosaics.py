"""A mosaic of tiles is the map of the whole scene."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio import warp

import elnas
from elnas.pipeline.batch import jobs
from elnas.pipeline.infer import infer
from elnas.scene.mosaic import open_scenes
from tests.batch.tiles import BATCH, COLS, ROWS, bands_of, cut, mixed_scene, placed, write_tile
from tests.helpers import UTM, cli, ids_of, mapped, refused, write_envi, write_tiff
from tests.toys import toy_model

MOSAIC = f"{BATCH} --mosaic all.tif"


def summary_of(path):
    return json.loads(Path(f"{path}.json").read_text())


def edges(size):
    return st.sets(st.integers(1, size - 1), max_size=3).map(lambda cuts: [0, *sorted(cuts), size])


@settings(max_examples=12)
@given(
    edges(ROWS),
    edges(COLS),
    st.sampled_from([0, 1, 2, 5]),
    st.sampled_from([0, 0, 3]),
    st.sampled_from(["", "--tile 4", "--backend onnxruntime"]),
)
def test_any_tiling_gives_the_whole_scenes_map(rows, cols, radius, overlap, options):
    shutil.rmtree("tiles", ignore_errors=True)
    cube, _ = mixed_scene()
    toy_model(Path("model.onnx"), radius)
    cut(cube, rows, cols, overlap=overlap)
    cli(MOSAIC, "--overwrite", options)
    assert np.array_equal(ids_of("all.tif"), mapped(cube))


def test_the_mosaic_has_the_wholes_place_layers_and_totals(scene):
    layers = "--confidence --novelty --probabilities --png --unknown --max-novelty 0.8"
    cli("infer whole.tif --engine model.onnx -o one.tif", layers)
    printed = cli(MOSAIC, layers)
    for suffix in (".tif", ".confidence.tif", ".novelty.tif", ".probabilities.tif"):
        with rasterio.open(f"all{suffix}") as ours, rasterio.open(f"one{suffix}") as theirs:
            assert (ours.crs, ours.transform) == (theirs.crs, theirs.transform)
            assert ours.descriptions == theirs.descriptions
            assert np.allclose(ours.read(), theirs.read(), atol=1e-5)
    assert np.array_equal(ids_of("all.png"), ids_of("one.png"))
    ours, theirs = summary_of("all.tif"), summary_of("one.tif")
    assert theirs["unknown"] > 0
    for key in ("rows", "cols", "classes", "unknown", "nodata"):
        assert ours[key] == theirs[key]
    assert ours["novel_share"] == pytest.approx(theirs["novel_share"], abs=2e-4)
    assert all(f" {item['pixels']} " in printed for item in theirs["classes"])


@pytest.mark.parametrize("suffix", ["img", "npy", "mat", "png"])
def test_maps_in_any_format_are_joined(scene, suffix):
    cli("infer whole.tif --engine model.onnx -o one.tif --probabilities")
    cli(MOSAIC, "--probabilities --format", suffix)
    assert np.array_equal(bands_of("all.tif"), bands_of("one.tif"))
    ours, theirs = (bands_of(f"{name}.probabilities.tif") for name in ("all", "one"))
    assert np.allclose(ours, theirs, atol=1e-5)
    assert not any(
        item["ran_on"] for item in cli(MOSAIC, "--probabilities --json --format", suffix)["maps"]
    )


def test_tiles_too_large_to_preload_give_the_same_map(scene, monkeypatch):
    monkeypatch.setattr(jobs, "MAX_PRELOADED_VALUES", 0)
    monkeypatch.setattr(open_scenes, "MAX_OPEN", 1)
    cut(scene[0], tiled=True, blockxsize=16, blockysize=16, compress="lzw")
    cli(MOSAIC, "--tile 3")
    assert np.array_equal(ids_of("all.tif"), mapped(scene[0]))


def test_tiles_see_their_neighbours_without_a_mosaic_too(scene):
    result = cli(BATCH, "--json")
    whole = mapped(scene[0])
    assert np.array_equal(ids_of("maps/t_11_9.map.tif"), whole[11:, 9:20])
    assert not np.array_equal(mapped("tiles/t_11_9.tif"), whole[11:, 9:20])
    assert [item["pixels"] for item in result["total"]] == [
        (whole == key).sum() for key in (1, 3, 7)
    ]


@pytest.mark.parametrize("fault", ["missing", "other units"])
def test_a_tile_that_cannot_be_used_is_a_hole_to_its_neighbours(scene, fault):
    cube = scene[0].astype(np.float32)
    if fault == "missing":
        Path("tiles/t_0_9.tif").unlink()
    else:
        write_tile(cube * 1000, 0, 9, 11, 20)
    results = infer(["tiles"], "model.onnx", "maps", mosaic="all.tif")
    cube[:11, 9:20] = np.nan
    assert np.array_equal(ids_of("maps/t_11_0.map.tif"), mapped(cube)[11:, :9])
    if fault == "missing":
        assert np.array_equal(ids_of("all.tif").clip(0), mapped(cube))
    else:
        assert [item.scene.name for item in results if item.error] == ["t_0_9.tif"]
        assert not Path("all.tif").exists()


def test_tiles_may_be_stored_in_different_ways(scene):
    cube = scene[0].copy()
    cube[9:11, 10:14] = 9
    halved = write_tile(np.where(cube == 9, -1, cube / 2).astype("f4"), 0, 9, 11, 20, nodata=-1)
    with rasterio.open(halved, "r+") as raster:
        raster.scales = [2] * 12
    Path("tiles/t_11_0.tif").unlink()
    place = "map info = {UTM, 1, 1, 380000, 5799670, 30, 30, 33, North, WGS-84}\n"
    write_envi("tiles/envi.img", cube[11:, :9], extra=place)
    cli(MOSAIC)
    assert np.array_equal(ids_of("all.tif").clip(0), mapped(np.where(cube == 9, np.nan, cube)))


@pytest.mark.parametrize("corner", [(0, 0), (5, 7), (0, 200), (0, 30.5)])
def test_other_captures_and_distant_scenes_are_mapped_alone(scene, corner):
    write_tiff("other.tif", mixed_scene(1)[0], **placed(*corner))
    cli("infer whole.tif other.tif --engine model.onnx -o maps")
    for name in ("whole", "other"):
        assert np.array_equal(ids_of(f"maps/{name}.map.tif"), mapped(f"{name}.tif"))


def test_the_first_scene_with_data_gives_a_pixel(scene, caplog):
    cloudy = scene[0].astype(np.float32)
    cloudy[:6] = np.nan
    write_tiff("first.tif", cloudy, **UTM)
    write_tiff("second.tif", mixed_scene(1)[0], **UTM)
    cli("infer first.tif second.tif whole.tif --engine model.onnx -o maps --mosaic all.tif")
    expected = np.concatenate([mapped("second.tif")[:6], mapped("first.tif")[6:]])
    assert np.array_equal(ids_of("all.tif"), expected)
    assert sum(item["pixels"] for item in summary_of("all.tif")["classes"]) == ROWS * COLS
    assert "1 scenes, such as whole.tif, lie wholly under" in caplog.text


@pytest.mark.parametrize("crs", ["EPSG:32633", "EPSG:32632"])
def test_a_scene_on_another_grid_is_taken_by_nearest_neighbour(scene, crs):
    (x,), (y,) = warp.transform(UTM["crs"], crs, [381_007], [5_799_893])
    place = rasterio.Affine(47, 0, x, 0, -47, y)
    write_tiff("other.tif", mixed_scene(1)[0], crs=crs, transform=place)
    cli("infer whole.tif other.tif --engine model.onnx -o maps --mosaic all.tif")
    with rasterio.open("all.tif") as mosaic, rasterio.open("maps/other.map.tif") as other:
        assert mosaic.res == (30, 30)
        ours = mosaic.read(1)
        expected = np.zeros_like(ours)
        grid = {"dst_transform": mosaic.transform, "dst_crs": mosaic.crs}
        warp.reproject(rasterio.band(other, 1), expected, **grid)
    assert np.array_equal(ours[:ROWS, :COLS], mapped("whole.tif"))
    assert (ours == expected)[:, COLS:].mean() > 0.99
    assert np.count_nonzero(ours[:, COLS:]) == pytest.approx(ROWS * COLS * (47 / 30) ** 2, rel=0.03)


def test_a_mask_may_miss_some_tiles_but_not_all(scene):
    write_tiff("field.tif", np.ones((8, 12), np.uint8), **placed(1, 2))
    cli("infer whole.tif --engine model.onnx -o one.tif --mask field.tif")
    cli(MOSAIC, "--mask field.tif")
    assert np.array_equal(bands_of("all.tif"), bands_of("one.tif"))
    write_tiff("field.tif", np.ones((8, 12), np.uint8), **placed(500, 2))
    with pytest.raises(elnas.ElnasError, match="leaves no pixel"):
        infer(["tiles"], "model.onnx", "maps", masking={"mask": "field.tif"})


def test_what_cannot_be_joined_is_refused_before_any_map(scene):
    np.save("plain.npy", scene[0])
    write_tiff("far.tif", scene[0], **placed(0, 200_000))
    command = "infer whole.tif {} --engine model.onnx -o maps --mosaic all.tif"
    assert "plain.npy is not georeferenced" in refused(command.format("plain.npy"))
    assert "the limit is 100,000" in refused(command.format("far.tif"))
    assert "--mosaic all.tif" in refused("infer tiles --engine model.onnx -o all.tif")
    assert "is an input" in refused(f"{BATCH} --mosaic tiles/t_0_0.tif --overwrite")


@pytest.mark.parametrize("radius", [0, 2])
def test_potsdams_tiles_give_the_map_of_potsdam(reference, radius):
    folder = reference / "scenes/potsdam"
    labels = folder / "potsdam_labels.tif"
    options = {"model": "mkl", "radius": radius, "max_per_class": 30}
    elnas.fit(folder / "potsdam.tif", labels, **options).save("model.onnx")
    cli("infer", folder / "potsdam.tif", "--engine model.onnx -o one.tif")
    # The tiles declare a scale that their mosaic lacks.
    cli("infer", folder / "tiles/images", "--engine model.onnx -o maps --mosaic all.tif --scale 1")
    assert np.array_equal(bands_of("all.tif"), bands_of("one.tif"))
    assert summary_of("all.tif")["classes"] == summary_of("one.tif")["classes"]
