"""Labels in the files that GIS programs, surveys and annotation tools make."""

import json
import os
import struct
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio.shutil
from hypothesis import given
from hypothesis import strategies as st
from rasterio.warp import transform

from elnas.errors import ElnasError
from elnas.pipeline.data import Sources
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.scene.base import Grid
from elnas.scene.labels.reading import describe_classes, read_label_maps, read_labels
from elnas.scene.labels.vector.ogr import append_features, read_layer
from elnas.scene.options import LabelOptions
from tests.helpers import UTM, cli, refused, write_tiff
from tests.scene.products import ground_box, write_layer
from tests.scene.test_labels import PLACED, box, drawing
from tests.toys import toy_scene

BOXES = [(0, 0, 2, 1), (3, 2, 5, 4)]
NAMES = ["weed", "crop"]
EXPECTED = [[2, 2, -1, -1, -1], [-1] * 5, [-1, -1, -1, 1, 1], [-1, -1, -1, 1, 1]]
PLACES = np.argwhere(np.array(EXPECTED) > 0)
CLASSES = ["weed"] * 2 + ["crop"] * 4
RGB = np.array([(0, 0, 0), (10, 200, 0), (220, 30, 30)], np.uint8)[np.maximum(EXPECTED, 0)]


def layer(name):
    return write_layer(name, [ground_box(*corners) for corners in BOXES], species=NAMES)


def points(name, titles, coordinates, delimiter=","):
    rows = [[*titles, "class"], *([*xy, c] for xy, c in zip(coordinates, CLASSES, strict=True))]
    text = "\n".join(delimiter.join(map(str, row)) for row in rows)
    if delimiter == ";":
        text = "\ufeffSurvey of May;;\r\n\r\n" + text.replace(".", ",") + "\r\n;;\r\n"
    Path(name).write_text(text, encoding="utf-8")


def labelme(name, *shapes, size=(4, 5)):
    listed = [{"label": c, "shape_type": kind, "points": xy} for c, kind, xy in shapes]
    document = {"shapes": listed, "imageHeight": size[0], "imageWidth": size[1]}
    Path(name).write_text(json.dumps(document))
    return name


def picture(name, values):
    rasterio.shutil.copy(write_tiff("picture.tif", values), name, driver="PNG")
    return name


GROUND = [UTM["transform"] * (col + 0.35, row + 0.35) for row, col in PLACES.tolist()]
DEGREES = list(zip(*transform(UTM["crs"], "OGC:CRS84", *np.array(GROUND).T), strict=True))
WRITERS = {
    "fields.gpkg": layer,
    "fields.shp": layer,
    "metres.csv": lambda name: points(name, ["Easting (m)", "Northing (m)"], GROUND),
    "spreadsheet.csv": lambda name: points(name, ["X", "Y"], GROUND, ";"),
    "degrees.csv": lambda name: points(name, ["lat", "lon"], [xy[::-1] for xy in DEGREES]),
    "pixels.csv": lambda name: points(name, ["row", "col"], PLACES),
    "labelme.json": lambda name: labelme(
        name,
        ("weed", "rectangle", [[2, 1], [0, 0]]),
        ("crop", "polygon", [[3, 2], [5, 2], [5, 4], [3, 4]]),
    ),
    "colours.png": lambda name: picture(name, RGB),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_labels(name):
    WRITERS[name](name)
    labels = read_labels(name, PLACED)
    assert labels.ids.tolist() == EXPECTED
    assert labels.names in ({1: "crop", 2: "weed"}, {1: "#0ac800", 2: "#dc1e1e"})


@pytest.mark.parametrize(
    "name", ["fields.gpkg", "fields.shp", "fields.dbf", "fields.shx", "labelme.json", "colours.png"]
)
@given(share=st.floats(0, 0.999))
def test_truncated_labels_are_read_right_or_refused(name, share):
    main = name.replace("dbf", "shp").replace("shx", "shp")
    Path(main).unlink(missing_ok=True)
    WRITERS[main](main)
    os.truncate(name, int(share * Path(name).stat().st_size))
    try:
        assert read_labels(main, PLACED).ids.tolist() == EXPECTED
    except ElnasError as error:
        assert name in str(error)


RING = [[0.0, 0.0], [9.0, 0.0], [9.0, 9.0], [0.0, 0.0]]
HOLE = [[5.0, 1.0], [8.0, 1.0], [8.0, 4.0], [5.0, 1.0]]
SHAPES = {"Point": [1.0, 2.0], "Polygon": [RING, HOLE], "MultiPolygon": [[RING, HOLE], [HOLE]]}


@pytest.mark.parametrize("kinds", [[kind] * 2 for kind in SHAPES] + [[*SHAPES] * 2])
def test_geometries_are_read_as_they_were_written(kinds):
    geometries = [{"type": kind, "coordinates": SHAPES[kind]} for kind in kinds]
    append_features(Path("a.gpkg"), "a", Grid(1, 1), geometries, [{}] * len(kinds), {})
    assert read_layer(Path("a.gpkg"), None).geometries == geometries


def test_a_geometry_beyond_repair_is_reported(caplog):
    point = struct.pack("<BI2d", 1, 1, 1.0, 2.0)
    line_of_one_point = struct.pack("<BII2d", 1, 2, 1, 1.0, 2.0)
    shapes = np.array([point, None, line_of_one_point], object)
    pyogrio.raw.write("a.gpkg", shapes, [], [], geometry_type="Unknown", crs="EPSG:4326")
    assert len(read_layer(Path("a.gpkg"), None).geometries) == 1
    assert "1 features have a broken geometry, and are left out: [3]" in caplog.text


def test_a_layer_is_chosen_by_option_or_after_a_colon():
    layer("x.gpkg")
    write_layer("x.gpkg", [ground_box(0, 0, 1, 1)], layer="plots", kind=[7])
    with pytest.raises(ElnasError, match=r"layers x, plots.*--layer"):
        read_labels("x.gpkg", PLACED)
    assert read_labels("x.gpkg", PLACED, LabelOptions(layer="x")).ids.tolist() == EXPECTED
    assert read_labels("x.gpkg:plots", PLACED).ids.max() == 7
    assert cli("info x.gpkg --layer plots --json")["classes"] == [{"class": "7", "features": 1}]


def test_a_file_that_is_not_what_its_name_says_never_reaches_gdal():
    Path("x.gpkg").write_text("<OGRVRTDataSource></OGRVRTDataSource>")
    assert "not a .gpkg file" in refused("info x.gpkg")
    layer("x.shp").with_suffix(".dbf").unlink()
    assert "needs x.dbf" in refused("info x.shp")
    assert "Give the .shp" in refused("info x.shx")


def test_one_file_with_a_joined_table_serves_a_list_of_scenes(caplog):
    for name, left in (("a", 0), ("b", 100), ("c", 200)):
        shifted = UTM["transform"] * rasterio.Affine.translation(left, 0)
        write_tiff(f"{name}.tif", toy_scene(4, 5, seed=left)[0], crs=UTM["crs"], transform=shifted)
    boxes = [ground_box(left, 0, left + 2, 2) for left in (0, 100, 103)]
    write_layer("crowns.shp", boxes, tree=[11, 12, 13], height=[3.5, 4.5, 5.5])
    Path("species.csv").write_text("tree;species\n12;ash\n11;oak\n")
    Path("list.csv").write_text("scene\na.tif\nb.tif\nc.tif\n")
    meaning = LabelOptions(join=Path("species.csv"))
    dataset = load_dataset(Sources(scene="list.csv", labels="crowns.shp", meaning=meaning))
    assert [item.name for item in dataset.classes] == ["ash", "oak"]
    assert [member.labels.ids.max() for member in dataset.members] == [2, 1, -1]
    assert "no class to 1 of 3" in caplog.text
    assert "no feature in 1 of its 3 scenes" in caplog.text
    assert "cover no pixel" not in caplog.text


def test_points_in_another_crs_need_it_named():
    moved = zip(*transform(UTM["crs"], "EPSG:3035", *np.array(GROUND).T), strict=True)
    points("x.csv", ["x", "y"], moved)
    with pytest.raises(ElnasError, match="--label-crs"):
        read_labels("x.csv", PLACED)
    assert (
        read_labels("x.csv", PLACED, LabelOptions(label_crs="EPSG:3035")).ids.tolist() == EXPECTED
    )


def test_a_later_labelme_shape_lies_on_top():
    labelme(
        "x.json",
        ("apple", "circle", [[2.5, 2.5], [2.5, 1]]),
        ("bruise", "point", [[2.5, 2.5]]),
        ("__ignore__", "rectangle", [[0, 0], [5, 1]]),
    )
    ids = read_labels("x.json", PLACED, LabelOptions(background=0)).ids
    assert ids.tolist() == [[-1] * 5, [0, 1, 1, 1, 0], [0, 1, 2, 1, 0], [0, 1, 1, 1, 0]]
    with pytest.raises(ElnasError, match=r"\(4, 5\).*\(5, 4\)"):
        read_labels("x.json", Grid(5, 4))


def test_a_label_map_names_the_colours_and_none_may_be_missing():
    WRITERS["labelme.json"]("x.json")
    Path("labelmap.txt").write_text(
        "# label:color\nbackground:0,0,0::\nweed:220,30,30::\ncrop:10,200,0::\n"
    )
    for name in (picture("x.png", RGB), "x.json"):
        labels = read_labels(name, PLACED)
        classes = [(c.id, c.name, c.color) for c in describe_classes([labels], None)]
        assert classes == [(1, "weed", (220, 30, 30)), (2, "crop", (10, 200, 0))]
        assert labels.ids[0, 0] == 1
    Path("labelmap.txt").write_text("weed:220,30,30::\n")
    with pytest.raises(ElnasError, match="#0ac800 in 4 pixels"):
        read_labels("x.png")


def test_a_colour_is_one_class_in_every_mask_and_a_photograph_is_refused():
    maps = read_label_maps(
        [(name, None) for name in (picture("a.png", RGB[:1]), picture("b.png", RGB))],
        LabelOptions(),
    )
    assert [labels.ids[0, 0] for labels in maps] == [2, 2]
    noise = np.random.default_rng(0).integers(256, size=(20, 20, 3), dtype=np.uint8)
    with pytest.raises(ElnasError, match="400 colours"):
        read_labels(picture("c.png", noise))


@pytest.mark.parametrize(
    ("values", "kept"),
    [
        ([1, 2, 255], [1, 2]),
        ([0, 255], [255]),
        ([85, 170, 255], [85, 170, 255]),
        ([1, 250, 255], [1, 250, 255]),
    ],
)
def test_255_far_from_the_other_ids_is_unlabelled(values, kept, caplog):
    ids = read_labels(np.array([values] * 2, np.uint8)).ids
    assert np.unique(ids[ids > 0]).tolist() == kept
    assert ("the id 255" in caplog.text) == (255 not in kept)


def test_a_name_makes_255_a_class():
    Path("names.csv").write_text("id,name\n255,cloud\n")
    options = LabelOptions(class_names=Path("names.csv"))
    assert read_labels(np.array([[1, 2, 255]] * 2, np.uint8), options=options).ids.max() == 255


def test_colours_come_from_a_style_a_field_or_the_name():
    names = ["Water", "trees", "bare soil", "oak", "not water"]
    write_layer("x.shp", [ground_box(i, 0, i + 1, 1) for i in range(5)], kind=names)

    def colors():
        return {c.name: c.color for c in describe_classes([read_labels("x.shp", PLACED)], None)}

    usual = colors()
    assert [np.argmax(usual[name]) for name in names[:3]] == [2, 1, 0]  # blue, green, brown
    assert len(set(usual.values())) == 5
    Path("x.qml").write_text(
        '<qgis><renderer-v2 attr="kind"><categories><category value="Water" symbol="0"/>'
        '</categories><symbols><symbol name="0"><layer><Option><Option name="color" '
        'value="1,2,3,255"/></Option></layer></symbol></symbols></renderer-v2></qgis>'
    )
    assert colors()["Water"] == (1, 2, 3)
    Path("x.csv").write_text("row,col,class,colour\n0,0,water,#ff0000\n")
    assert read_labels("x.csv", PLACED).colors == {1: (255, 0, 0)}


def test_a_geopackage_brings_its_saved_style(reference):
    path = reference / "scenes/berlin_library/landcover_berlin_point.gpkg"
    grid = Grid(400, 200, PLACED.crs, rasterio.Affine(30, 0, 381_000, 0, -30, 5_820_400))
    labels = read_labels(path, grid, LabelOptions(class_field="level_2"))
    assert (labels.names[1], labels.colors[1]) == ("impervious", (230, 0, 0))


NO_CRS = Grid(4, 5, None, UTM["transform"])


@pytest.mark.parametrize(
    ("place", "grid", "said"),
    [
        (UTM, Grid(4, 5), "Only x.tif is georef"),
        ({}, PLACED, "x.tif is not georef"),
        (UTM, NO_CRS, "scene has no CRS"),
    ],
)
def test_what_is_assumed_to_place_a_raster_is_said(place, grid, said, caplog):
    read_labels(write_tiff("x.tif", np.ones((4, 5), np.uint8), **place), grid)
    assert said in caplog.text


def test_drawings_that_cannot_be_placed_name_the_cause(caplog):
    with pytest.raises(ElnasError, match="scene is not georeferenced"):
        read_labels(layer("x.gpkg"), Grid(4, 5))
    drawing("x.geojson", *(({"type": "Point", "coordinates": xy}, 1) for xy in DEGREES))
    with pytest.raises(ElnasError, match="scene is not georeferenced"):
        read_labels("x.geojson", Grid(100, 100))  # its degrees would fit as pixels
    with pytest.raises(ElnasError, match="scene has no CRS"):
        read_labels("x.geojson", NO_CRS)
    assert read_labels("x.gpkg", NO_CRS).ids.tolist() == EXPECTED
    assert "scene has no CRS" in caplog.text
    write_layer("raw.gpkg", [(0, 0, 2, -1)], "EPSG:4326", kind=[2])  # QGIS's default for a layer
    assert read_labels("raw.gpkg", Grid(4, 5)).ids[0].tolist() == EXPECTED[0]
    assert "taken as columns and rows" in caplog.text


def test_a_crs_that_is_a_path_is_refused():
    document = json.loads(Path(drawing("x.geojson", (box(0, 0, 1, 1), 1))).read_text())
    document["crs"] = {"type": "name", "properties": {"name": "some/file.prj"}}
    Path("x.geojson").write_text(json.dumps(document))
    assert "Give it as a code" in refused("info x.geojson")
