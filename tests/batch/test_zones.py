"""Zones over many scenes are one layer, with each zone once."""

import json
from pathlib import Path
from unittest import mock

import numpy as np
import pyogrio
import pytest
import rasterio

from elnas.pipeline.batch import joining
from elnas.pipeline.infer import infer
from elnas.pipeline.output.object_files import ObjectFiles
from elnas.scene import masks
from tests.batch.tiles import BATCH, cut, mixed_scene
from tests.helpers import UTM, cli, refused, write_tiff

BOXES = {"across": (5, 3, 18, 26), "inside": (13, 22, 16, 25), "away": (90, 90, 95, 95)}


def write_zones(boxes, place=UTM["transform"]):
    features = []
    for name, (top, left, bottom, right) in boxes.items():
        ring = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
        geometry = {"type": "Polygon", "coordinates": [[place * corner for corner in ring]]}
        features.append({"type": "Feature", "geometry": geometry, "properties": {"field": name}})
    document = {"type": "FeatureCollection", "features": features}
    if place == UTM["transform"]:
        document["crs"] = {"type": "name", "properties": {"name": UTM["crs"]}}
    Path("fields.geojson").write_text(json.dumps(document))


def records(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


@pytest.mark.parametrize("overlap", [0, 4])
def test_the_zones_of_tiles_are_those_of_the_whole_scene(scene, overlap, monkeypatch):
    monkeypatch.setattr(joining, "ZONE_BLOCK", 8)
    cut(scene[0], overlap=overlap)
    write_zones(BOXES)
    options = "--zones fields.geojson --spectrum --reject 7>10% --objects"
    cli("infer whole.tif --engine model.onnx -o one.tif", options, "one.jsonl")
    cli(BATCH, options, "all.jsonl")
    ours, theirs = records("all.jsonl"), records("one.jsonl")
    assert [item["pixels"] for item in ours] == [13 * 23, 9, 0]
    assert ours[0]["spectrum"] == pytest.approx(scene[0][5:18, 3:26].mean((0, 1)), rel=1e-5)
    for own, other in zip(ours[:2], theirs, strict=False):
        for key in ("spectrum", "confidence"):
            assert own.pop(key) == pytest.approx(other.pop(key), rel=2e-4)
    assert ours == theirs


def test_a_scene_on_another_grid_gives_its_own_spectra(scene):
    coarse = UTM["transform"] * rasterio.Affine.translation(30, 0) * rasterio.Affine.scale(2)
    cube = mixed_scene(1)[0]
    write_tiff("coarse.tif", cube, crs=UTM["crs"], transform=coarse)
    write_zones({"there": (4, 36, 10, 50)})
    command = "infer whole.tif coarse.tif --engine model.onnx --zones fields.geojson --spectrum"
    cli(command, "--objects all.jsonl")
    (record,) = records("all.jsonl")
    assert record["spectrum"] == pytest.approx(cube[2:5, 3:10].mean((0, 1)), rel=1e-5)


def test_other_zones_are_counted_without_mapping_again(scene):
    write_zones(BOXES)
    cli(BATCH, "--zones fields.geojson")
    assert list(Path().rglob("*.gpkg")) == [Path("maps/all.zones.gpkg")]
    assert pyogrio.read_info("maps/all.zones.gpkg")["features"] == 3
    write_zones({"one": BOXES["across"]})
    result = cli(BATCH, "--zones fields.geojson --json")
    assert not any(item["ran_on"] for item in result["maps"])
    assert pyogrio.read_info("maps/all.zones.gpkg")["features"] == 1


def test_distant_sites_each_get_their_own_zones(scene):
    write_tiff("far.tif", scene[0], crs="EPSG:32618", transform=UTM["transform"])
    write_zones(BOXES)
    command = "infer whole.tif far.tif --engine model.onnx -o maps"
    assert "too far" in refused(f"{command} --mosaic all.tif")
    files = ObjectFiles(zones="fields.geojson", objects="z.jsonl")
    infer(["whole.tif", "far.tif"], "model.onnx", "maps", object_files=files)
    assert records("whole.z.jsonl")[0]["pixels"] == 13 * 23


def test_a_batch_reads_the_polygons_of_a_mask_once(scene, monkeypatch):
    write_zones({"across": BOXES["across"]})
    reads = mock.Mock(wraps=masks.read_outlines)
    monkeypatch.setattr(masks, "read_outlines", reads)
    assert (
        sum(item["pixels"] for item in cli(BATCH, "--mask fields.geojson --json")["total"]) == 299
    )
    assert reads.call_count == 1
    write_zones({"inside": BOXES["inside"]})
    assert sum(item["pixels"] for item in cli(BATCH, "--mask fields.geojson --json")["total"]) == 9


def test_captures_without_a_place_each_get_their_own_zones(scene):
    for seed in (0, 1):
        np.save(f"tray{seed}.npy", mixed_scene(seed)[0])
    write_zones({"well": (2, 2, 8, 8)}, rasterio.Affine.scale(1, -1))
    cli(
        "infer tray0.npy tray1.npy --engine model.onnx --zones fields.geojson --objects wells.jsonl"
    )
    assert [records(f"tray{seed}.wells.jsonl")[0]["pixels"] for seed in (0, 1)] == [36, 36]
