import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.crs import CRS
from rasterio.warp import transform_geom

from elnas.errors import ElnasError
from elnas.scene.base import Grid
from elnas.scene.labels.reading import describe_classes, read_label_maps, read_labels
from elnas.scene.options import LabelOptions
from elnas.scene.tables import read_class_names, read_scene_list
from tests.helpers import UTM, write_tiff

PLACED = Grid(4, 5, CRS.from_string(UTM["crs"]), UTM["transform"])


def box(left, top, right, bottom):
    ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    return {"type": "Polygon", "coordinates": [ring]}


def drawing(name, *features):
    listed = [{"type": "Feature", "geometry": g, "properties": {"class": c}} for g, c in features]
    Path(name).write_text(json.dumps({"type": "FeatureCollection", "features": listed}))
    return name


def test_ids_keep_their_values_and_blanks_are_unlabelled():
    write_tiff("x.tif", np.array([[1, 10, 300, 0], [-2, np.nan, 255, 7]], np.float32), nodata=255)
    assert read_labels("x.tif", options=LabelOptions(ignore="7")).ids.tolist() == [
        [1, 10, 300, -1],
        [-1] * 4,
    ]
    assert read_labels("x.tif", options=LabelOptions(background=0)).ids[0, 3] == 0


def test_a_fractional_id_is_refused():
    np.save("x.npy", np.array([[1, 3.5], [2, 2]]))
    with pytest.raises(ElnasError, match=r"3\.5"):
        read_labels("x.npy")


def test_an_aligned_grid_is_read_by_window_and_another_refused():
    ids = np.arange(1, 101, dtype=np.uint8).reshape(10, 10)
    write_tiff(
        "x.tif",
        ids,
        crs=UTM["crs"],
        transform=UTM["transform"] * rasterio.Affine.translation(-2, -3),
    )
    assert np.array_equal(read_labels("x.tif", PLACED).ids, ids[3:7, 2:7])
    with pytest.raises(ElnasError, match=r"\(10, 10\).*\(4, 5\)"):
        read_labels("x.tif", Grid(4, 5))


def test_polygons_over_a_raw_cube_have_y_negative():
    drawing("x.geojson", (box(1, -1, 3, -2), 5), ({"type": "Point", "coordinates": [4.5, -3.5]}, 2))
    ids = read_labels("x.geojson", Grid(4, 5)).ids
    assert np.argwhere(ids == 5).tolist() == [[1, 1], [1, 2]]
    assert np.argwhere(ids == 2).tolist() == [[3, 4]]


def test_polygons_in_degrees_are_reprojected():
    metres = box(380_030, 5_799_970, 380_090, 5_799_940)
    drawing("x.geojson", (transform_geom(UTM["crs"], "OGC:CRS84", metres), 1))
    assert np.argwhere(read_labels("x.geojson", PLACED).ids == 1).tolist() == [[1, 1], [1, 2]]


def test_text_classes_get_the_same_ids_in_every_scene():
    first = drawing("a.geojson", (box(0, 0, 1, -1), "weed"), (box(1, 0, 2, -1), "crop"))
    second = drawing("b.geojson", (box(0, 0, 1, -1), "weed"))
    maps = read_label_maps([(first, Grid(1, 2)), (second, Grid(1, 2))], LabelOptions())
    assert [labels.ids.tolist() for labels in maps] == [[[2, 1]], [[2, -1]]]
    assert [item.name for item in describe_classes(maps, None)] == ["crop", "weed"]


def test_missing_and_conflicting_polygons_are_reported(caplog):
    drawing("x.geojson", (box(0, 0, 2, -1), 1), (box(1, 0, 3, -1), 2), (box(50, 0, 60, -1), 1))
    assert read_labels("x.geojson", Grid(1, 3)).ids.tolist() == [[1, -1, 2]]
    assert "cover no pixel: [3]" in caplog.text
    assert "different classes" in caplog.text


def test_an_envi_classification_brings_names_and_colours(reference):
    labels = read_labels(next((reference / "formats/envi_classification").glob("*.hdr")))
    first = describe_classes([labels], None)[0]
    assert (first.name, first.color) == (labels.names[first.id], labels.colors[first.id])


def test_a_list_saved_by_a_spreadsheet_equals_the_clean_one():
    Path("a.csv").write_text("scene,labels,role\nx.tif,y.tif,train\nz.tif,w.tif,\n")
    Path("b.csv").write_bytes(
        b"\xef\xbb\xbfScene;Labels;Role\r\n\r\nx.tif;y.tif;Train\r\nz.tif;w.tif;\r\n;;\r\n"
    )
    assert read_scene_list(Path("a.csv")) == read_scene_list(Path("b.csv"))
    assert [entry.role for entry in read_scene_list(Path("a.csv"))] == [1, None]


def test_class_names_stay_text_in_csv():
    names = {1: "=SUM(A1)", 2: 'oak, "red" <b>'}
    Path("x.csv").write_text('id,name\n1,\'=SUM(A1)\n2,"oak, ""red"" <b>"\n')
    assert read_class_names(Path("x.csv"))[0] == names


@pytest.mark.parametrize("x", [float("nan"), float("inf"), "1.5", None])
def test_a_coordinate_that_is_no_number_is_refused(x):
    drawing("x.geojson", (box(0, 0, 2, -1), 1), ({"type": "Point", "coordinates": [x, -0.5]}, 2))
    with pytest.raises(ElnasError, match=r"x\.geojson"):
        read_labels("x.geojson", Grid(1, 3))


@pytest.mark.parametrize(("name", "color"), [("belt", (70, 70, 70)), ("soil", (150, 100, 50))])
def test_the_background_is_grey_unless_its_name_has_a_colour(name, color):
    Path("names.csv").write_text(f"id,name\n0,{name}\n")
    labels = read_labels(np.eye(3), options=LabelOptions(background=0, class_names="names.csv"))
    assert describe_classes([labels], 0)[0].color == color
