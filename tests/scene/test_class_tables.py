"""The tables of classes that annotation tools export, also as a spreadsheet saves them."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from elnas.errors import ElnasError
from elnas.scene.class_tables import read_class_table
from elnas.scene.labels.reading import describe_classes, label_files, read_labels
from elnas.scene.options import LabelOptions
from tests.scene.test_label_formats import picture

NAMES = {1: "dry leaf", 2: "PA 6"}
COLORS = {1: (40, 200, 60), 2: (1, 0, 255)}
PLAIN = {
    "Roboflow": "Pixel Value, Class\n0, background\n1, dry leaf\n2, PA 6",
    "LabelMe": "__ignore__\n_background_\ndry leaf\nPA 6",
    "YOLO": "dry leaf\nPA 6",
    "one column": "name\ndry leaf\nPA 6",
    "no header": "2,PA 6\n1,dry leaf",
    "foreign header": "Nummer,Klasse\n1,dry leaf\n2,PA 6",
    "colons": "1: dry leaf\n2: PA 6",
    "name first": "PA 6,2\ndry leaf,1",
    "spaces": "PA 6 2\ndry leaf 1",
    "loose titles": "label,class\n1,dry leaf\n2,PA 6",
}
COLORED = {
    "CVAT": "# label:color_rgb:parts:actions\nbackground:0,0,0::\ndry leaf:40,200,60:tip,stem:\n"
    "PA 6:1,0,255::",
    "CVAT's CamVid": "0 0 0 Void\n40 200 60\tdry leaf\n1 0 255 PA 6",
    "ITK-SNAP": '####\n# IDX -R- -G- -B- -A-- VIS MSH LABEL\n 0 0 0 0 0 0 0 "Clear Label"\n'
    '    1    40  200   60     1  1  1    "dry leaf"\n    2  1  0  255  0.5  1  1    "PA 6"',
    "QGIS": "# QGIS Generated Color Map Export File\nINTERPOLATION:EXACT\n"
    "1,40,200,60,255,dry leaf\n2.000000,1,0,255,255,PA 6",
    "QGIS's .clr": "1 40 200 60 255 dry leaf\n2 1 0 255 255 PA 6",
    "3D Slicer": "1 dry leaf 40 200 60 255\n2 PA 6 1 0 255 255",
    "ArcGIS": "OID,Value,Count,Class_name,Red,Green,Blue\n0,1,70,dry leaf,40,200,60\n"
    "1,2,90,PA 6,1,0,255",
    "CamVid": "name,r,g,b\ndry leaf,40, 200, 60\nPA 6,1,0,255\nVoid,0,0,0",
    "hex": "1,dry leaf,#28c83c\n2,PA 6,#0100FF",
    "one cell": 'class_id,class_name,RGB\n1,dry leaf,"(40, 200, 60)"\n2,PA 6,1 0 255',
}


def saved_by_a_spreadsheet(text, delimiter, quoting):
    with Path("x.csv").open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter, quoting=quoting)
        for row in csv.reader(text.splitlines()):
            writer.writerows([[*row, "", ""], [""] * 3])
    return Path("x.csv")


def without_0(mapping):
    return {key: value for key, value in mapping.items() if key}


@pytest.mark.parametrize("tool", [*PLAIN, *COLORED])
def test_a_table_gives_names_and_colours_however_it_is_saved(tool, caplog):
    text = (PLAIN | COLORED)[tool]
    Path("x.txt").write_text(text)
    tables = [read_class_table(Path("x.txt"))]
    for delimiter in ",;\t":
        for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL):
            tables.append(read_class_table(saved_by_a_spreadsheet(text, delimiter, quoting)))
    for table in tables:
        assert without_0(table.names) == NAMES
        assert without_0(table.colors) == (COLORS if tool in COLORED else {})
    assert "WARNING" not in caplog.text


@pytest.mark.parametrize(
    "document",
    [
        NAMES,
        {"PA 6": 2, "dry leaf": 1},
        ["background", "dry leaf", "PA 6"],
        {"id2label": NAMES, "label2id": {}},
        {key: {"name": name, "color": COLORS[key]} for key, name in NAMES.items()},
        {"images": [], "categories": [{"id": key, "name": name} for key, name in NAMES.items()]},
    ],
)
def test_json_maps_either_way(document):
    Path("x.json").write_text(json.dumps(document))
    table = read_class_table(Path("x.json"))
    assert without_0(table.names) == NAMES
    assert not table.is_guessed


@pytest.mark.parametrize("ids", [[0, 1, 2], [1, 2, 255], [0, 1], [1, 1], [1, 3]])
def test_names_without_ids_need_labels_that_show_where_they_start(ids):
    Path("classes.txt").write_text(PLAIN["YOLO"])
    mask = np.array([ids] * 2, np.uint8)
    options = LabelOptions(class_names="classes.txt")
    if 2 in ids:
        assert read_labels(mask, options=options).names == NAMES
    else:
        with pytest.raises(ElnasError, match="'dry leaf' could be 0 or 1"):
            read_labels(mask, options=options)


def test_names_may_be_numbers_or_start_with_one():
    Path("corine.txt").write_text("1,230,0,77,255,111 - Urban\n2,255,0,0,255,311 - Forest\n")
    assert read_class_table(Path("corine.txt")).names == {1: "111 - Urban", 2: "311 - Forest"}
    Path("labelmap.txt").write_text("class 2:1,2,3::\n7:4,5,6::\n")
    assert read_class_table(Path("labelmap.txt")).names == {1: "class 2", 2: "7"}


def test_colours_need_no_ids():
    Path("class_dict.csv").write_text(COLORED["CamVid"])
    mask = picture("x.png", np.array([[COLORS[1], (0, 0, 0)]], np.uint8))
    labels = read_labels(mask, options=LabelOptions(class_names="class_dict.csv"))
    assert labels.ids.tolist() == [[1, -1]]


def test_a_class_with_the_id_0_is_not_dropped_in_silence(caplog):
    Path("x.csv").write_text("0,leaf\n1,soil")
    read_labels(np.eye(3), options=LabelOptions(class_names="x.csv"))
    assert "'leaf' the id 0" in caplog.text


@pytest.mark.parametrize(
    ("mask", "table", "tool", "is_found"),
    [
        ("train/a_mask.png", "train/_classes.csv", "Roboflow", True),
        ("a_json/label.png", "a_json/label_names.txt", "LabelMe", True),
        ("SegmentationClassPNG/a.png", "class_names.txt", "LabelMe", True),
        ("trainannot/a.png", "label_colors.txt", "CVAT's CamVid", True),
        ("masks/a.png", "masks/classes.txt", "YOLO", False),
    ],
)
def test_a_table_is_found_where_its_tool_puts_it(mask, table, tool, is_found):
    Path(mask).parent.mkdir()
    Path(table).write_text((PLAIN | COLORED)[tool])
    colors = [COLORS[1], COLORS[2]] if tool in COLORED else [(1, 1, 1), (2, 2, 2)]
    picture(mask, np.array([colors], np.uint8))
    names = {item.id: item.name for item in describe_classes([read_labels(mask)], None)}
    assert (names == NAMES) == is_found
    assert len(label_files(mask)) == 1 + is_found


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,70,leaf\n2,90,soil", "which number is the id"),
        (",1,2,3,9,leaf\n2,4,5,6,9,soil", "which number is the id"),
        ("1,leaf\nsoil\n3,weed", "line 2 has no id"),
        ("1,leaf\n1,soil", "repeats"),
        ("leaf:1,2,3::\nsoil:1,2,3::", "colour of its own"),
        ("<qgis/>", "XML"),
        ("", "names no class"),
    ],
)
def test_an_unclear_table_is_refused(text, cause):
    Path("x.txt").write_text(text)
    with pytest.raises(ElnasError, match=cause):
        read_class_table(Path("x.txt"))
