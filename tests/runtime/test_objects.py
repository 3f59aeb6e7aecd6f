"""Objects and zones of files, against SciPy and GDAL."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pyogrio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from rasterio import features, warp
from scipy import ndimage

from elnas.pipeline.output import geopackage
from elnas.runtime.mapping.strips import Strip
from elnas.runtime.objects.finder import ObjectFinder
from elnas.runtime.objects.options import JoinOptions
from elnas.scene.base import Grid
from elnas.scene.labels.legend import Legend
from elnas.scene.labels.vector.ogr import read_layer
from elnas.scene.schema import ClassInfo
from tests.belts import belt, piece_kinds, records_of
from tests.helpers import UTM, cli, ids_of, refused, write_tiff
from tests.scene.test_labels import box
from tests.toys import IDS, toy_model

INFER = "infer belt.tif --engine model.onnx -o map.tif --overwrite"
MAPS = arrays(
    np.uint8,
    st.tuples(st.integers(1, 20), st.integers(1, 14)),
    elements=st.sampled_from([0, 1, 1, 1, 3, 3, 7, 254]),
    fill=st.nothing(),
)


def named(*names):
    pairs = zip(IDS, names, strict=True)
    return tuple(ClassInfo(id=key, name=name, color=(0, 0, 0)) for key, name in pairs)


LEGEND = Legend(named("Belt", "PET", "PVC"), marks_unknown=True)


def strip_of(ids, confidence, top):
    strip = Strip(LEGEND, slice(top, top + len(ids)), ids.shape[1], ())
    strip.ids = ids
    strip.scores["confidence"] = confidence
    return strip


def scipy_masks(ids, background=(1,), connectivity=4):
    """A mask for each object. Nodata is 0 or below."""
    structure = np.ones((3, 3)) if connectivity == 8 else None
    if background:
        layers = [(ids > 0) & ~np.isin(ids, background)]
    else:
        layers = [ids == key for key in np.unique(ids[ids > 0])]
    labelled = [ndimage.label(layer, structure) for layer in layers]
    return [labels == key for labels, count in labelled for key in range(1, count + 1)]


def box_of(mask):
    rows, cols = ndimage.find_objects(mask.astype(int))[0]
    return [rows.start, cols.start, rows.stop, cols.stop]


def assert_records_match(records, ids, **options):
    masks = {(*box_of(mask), mask.sum()): mask for mask in scipy_masks(ids, **options)}
    assert sorted((*item["box"], item["pixels"]) for item in records) == sorted(masks)
    for item in records:
        mask = masks[(*item["box"], item["pixels"])]
        assert item["class"] == np.bincount(ids[mask]).argmax()
        assert [item["row"], item["col"]] == pytest.approx(ndimage.center_of_mass(mask), abs=1e-4)
        assert sum(item["shares"].values()) == pytest.approx(1, abs=1e-5)


@pytest.fixture
def pieces():
    """A georeferenced belt and a model of radius 0 that knows its classes; gives the true ids."""
    kinds = piece_kinds(60, 50)
    write_tiff("belt.tif", belt(kinds), **UTM)
    toy_model(Path("model.onnx"), 0, classes=LEGEND.classes)
    return np.array(IDS)[kinds]


@settings(max_examples=200)
@given(
    ids=MAPS,
    batch=st.integers(1, 8),
    connectivity=st.sampled_from([4, 8]),
    background=st.sampled_from([(), (1,), (1, 7)]),
    min_pixels=st.integers(1, 3),
)
def test_objects_equal_scipys_and_leave_with_the_first_line_after_them(
    ids, batch, connectivity, background, min_pixels
):
    confidence = np.random.default_rng(0).random(ids.shape, np.float32)
    options = JoinOptions(connectivity=connectivity, min_pixels=min_pixels)
    finder = ObjectFinder(LEGEND, background, options, keeps_runs=True)
    passed = []
    for top in range(0, len(ids), batch):
        strip = strip_of(ids[top : top + batch], confidence[top : top + batch], top)
        for objects in finder.add(strip):
            assert (objects.boxes[:, 2] >= top).all()
            passed.append(objects)
    passed.append(finder.end())
    assert (passed[-1].boxes[:, 2] == len(ids)).all()

    found = []
    for objects in passed:
        for index in range(len(objects)):
            mask = np.zeros(ids.shape, bool)
            for _, row, left, right in objects.runs.T[objects.runs[0] == index]:
                mask[row, left:right] = True
            found.append(mask.tobytes())
            assert objects.boxes[index].tolist() == box_of(mask)
            assert objects.counts[index].tolist() == [(ids[mask] == v).sum() for v in LEGEND.values]
            sums = [*np.argwhere(mask).sum(0), confidence[mask].sum()]
            assert objects.sums[index, :3] == pytest.approx(sums, rel=1e-5)
    masks = scipy_masks(ids, background, connectivity)
    assert sorted(found) == sorted(mask.tobytes() for mask in masks if mask.sum() >= min_pixels)


def test_an_endless_object_takes_no_more_memory_as_it_grows():
    lines = np.full((8, 64), 3, np.uint8)
    lines[1:, ::2] = 1  # teeth, which the next first line joins
    confidence = np.ones(lines.shape, np.float32)

    def peak(count):
        finder = ObjectFinder(LEGEND, [1], JoinOptions())
        tracemalloc.start()
        strips = (strip_of(lines, confidence, 8 * index) for index in range(count))
        passed = sum(len(part) for strip in strips for part in finder.add(strip))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert passed == 0
        assert finder.end().counts.sum() == count * (lines == 3).sum()
        return size

    peak(1)
    assert peak(600) < 1.5 * peak(60)


def test_a_file_gives_records_with_the_background_that_its_name_shows(pieces):
    cli(INFER, "--objects o.jsonl --confidence --tile 7")
    records = records_of("o.jsonl")
    assert_records_match(records, pieces)
    assert [item["object"] for item in records] == list(range(1, len(records) + 1))
    assert {(item["class"], item["name"]) for item in records} == {(3, "PET"), (7, "PVC")}
    assert all(0.5 < item["confidence"] <= 1 and "reject" not in item for item in records)


@pytest.mark.parametrize(
    ("card", "option", "background"),
    [
        ({}, "", ()),
        ({"background": 3}, "", (3,)),
        ({"background": 3}, "--background none", ()),
        ({"classes": named("belt", "tray", "x")}, "--background belt,3", (1, 3)),
        ({"classes": named("a,b", "a", "b")}, "--background a,b", (1,)),
    ],
)
def test_the_background_is_the_one_asked_for_or_the_models_or_none(
    pieces, card, option, background
):
    toy_model(Path("model.onnx"), 0, **card)
    cli(INFER, "--objects o.jsonl", option)
    assert_records_match(records_of("o.jsonl"), pieces, background=background)


def test_rules_reject_by_the_share_of_a_class(pieces):
    kinds = np.zeros((12, 40), int)
    for index, pvc in enumerate([0, 1, 2]):  # columns of ten
        kinds[2:9, 13 * index : 13 * index + 10] = [2] * pvc + [1] * (10 - pvc)
    write_tiff("belt.tif", belt(kinds))
    for rules, expected in {
        "--reject pvc>10%": [False, False, True],
        "--reject 3<0.95": [False, True, True],
        "--reject PVC>15% --reject PET>95%": [True, False, True],
    }.items():
        cli(INFER, "--objects o.jsonl", rules)
        assert [item["reject"] for item in records_of("o.jsonl")] == expected
    assert records_of("o.jsonl")[1]["shares"] == {"PET": 0.9, "PVC": 0.1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--objects o.csv", ".jsonl or .gpkg"),
        ("--min-pixels 3", "without --objects"),
        ("--objects o.jsonl --connectivity 6", "4 or 8"),
        ("--objects o.jsonl --background sand", "1 'Belt', 3 'PET'"),
        ("--objects o.jsonl --reject PVC", "in quotes"),
        ("--objects o.jsonl --reject PVC>10", "10% or 0.1"),
        ("--objects o.jsonl --reject glass>1%", "no such class"),
        ("--objects o.jsonl --reject unknown>1%", "--unknown"),
        ("--objects o.jsonl --cut-at-gaps", "no gaps"),
        ("--zones z.gpkg --min-pixels 2", "with --zones"),
        ("--zones z.gpkg", "z.gpkg"),
    ],
)
def test_bad_options_are_refused_and_leave_no_file(pieces, options, message):
    assert message in refused(f"{INFER} {options}")


def test_two_classes_that_sound_like_background_are_refused(pieces):
    toy_model(Path("model.onnx"), 0, classes=named("belt", "Background", "x"))
    assert "--background, or all of them: 1,3" in refused(f"{INFER} --objects o.jsonl")


def test_each_of_several_scenes_has_its_own_file(pieces):
    write_tiff("other.tif", belt(piece_kinds(30, 50, seed=1)))
    cli("infer belt.tif other.tif --engine model.onnx -o out --objects out/pieces.jsonl")
    for name in ("belt", "other"):
        assert_records_match(records_of(f"out/{name}.pieces.jsonl"), ids_of(f"out/{name}.map.tif"))


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.parametrize("connectivity", [4, 8])
def test_polygons_cover_exactly_their_objects(pieces, connectivity, monkeypatch):
    monkeypatch.setattr("elnas.pipeline.output.geopackage.FEATURES_AT_ONCE", 5)
    monkeypatch.setattr("elnas.runtime.objects.outlines.SHARED_ROWS", 4)
    write_tiff("belt.tif", belt(np.random.default_rng(0).integers(0, 4, (40, 30)) % 3), **UTM)
    cli(INFER, f"--objects o.gpkg --tile 9 --connectivity {connectivity} --reject PVC>50%")
    layer = read_layer(Path("o.gpkg"), None)
    assert layer.crs == UTM["crs"]
    ids = ids_of("map.tif")
    masks = [
        features.geometry_mask([geometry], ids.shape, UTM["transform"], invert=True)
        for geometry in layer.geometries
    ]
    expected = scipy_masks(ids, connectivity=connectivity)
    assert sorted(mask.tobytes() for mask in masks) == sorted(mask.tobytes() for mask in expected)
    assert layer.columns["pixels"] == [mask.sum() for mask in masks]
    shares = [(ids[mask] == 7).mean() for mask in masks]
    assert layer.columns["share_7"] == pytest.approx(shares, abs=1e-6)
    assert layer.columns["reject"] == [share > 0.5 for share in shares]


def test_an_empty_belt_gives_empty_files(pieces):
    write_tiff("belt.tif", belt(np.zeros((9, 9), int)), **UTM)
    cli(INFER, "--objects o.jsonl")
    cli(INFER, "--objects o.gpkg")
    assert records_of("o.jsonl") == []
    assert pyogrio.read_info("o.gpkg")["features"] == 0


def test_zones_in_another_crs_vote_by_themselves_and_keep_their_fields(pieces):
    windows = [(2, 3, 30, 20), (10, 10, 60, 50), (200, 0, 210, 9)]  # they overlap; one is outside
    corners = [
        (*UTM["transform"] * (w[1], w[0]), *UTM["transform"] * (w[3], w[2])) for w in windows
    ]
    listed = [
        {
            "type": "Feature",
            "geometry": warp.transform_geom(UTM["crs"], "OGC:CRS84", box(*corner)),
            "properties": {"Name": f"field {index}", "hectares": index or None},
        }
        for index, corner in enumerate(corners)
    ]
    Path("z.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": listed}))
    cli(INFER, "--zones z.geojson --tile 8")
    cli(INFER, "--zones map.zones.gpkg --objects z.jsonl")
    records = records_of("z.jsonl")
    for item, (top, left, bottom, right) in zip(records[:2], windows, strict=False):
        inside = pieces[top:bottom, left:right]
        assert item["box"] == [top, left, bottom, right]
        assert item["class"] == np.bincount(inside.ravel()).argmax()
        assert item["shares"]["Belt"] == pytest.approx((inside == 1).mean(), abs=1e-6)
    assert (records[2]["pixels"], records[2]["class"]) == (0, None)
    assert [item["hectares"] for item in records] == [None, 1, 2]
    columns = read_layer(Path("map.zones.gpkg"), None).columns
    assert columns["zone_Name"] == ["field 0", "field 1", "field 2"]
    assert columns["pixels"] == [item["pixels"] for item in records]
    assert "is an input" in refused(f"{INFER} --zones map.zones.gpkg")


def test_the_last_zone_counts_for_the_types_of_a_layer(monkeypatch):
    monkeypatch.setattr(geopackage, "FEATURES_AT_ONCE", 2)
    square = [[[0, 0], [1, 0], [1, 1], [0, 0]]]
    own = dict.fromkeys(["object", "class", "name", "pixels", "row", "col", "box", "confidence"])
    with geopackage.polygon_writer(Path("z.gpkg"), Grid(1, 1), LEGEND, is_zones=True) as add:
        for value, kind in ((1, "Polygon"), (2, "Polygon"), (1.5, "MultiPolygon")):
            geometry = {"type": kind, "coordinates": square if kind == "Polygon" else [square]}
            add([{**own, "shares": {}, "yield": value, "geometry": geometry}])
    meta, _, _, fields = pyogrio.raw.read("z.gpkg", columns=["yield"])
    assert (meta["geometry_type"], fields[0].tolist()) == ("MultiPolygon", [1, 2, 1.5])
