"""COCO, QuPath and ENVI's regions give the same labels as a raster."""

import json
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from affine import Affine

from elnas.errors import ElnasError
from elnas.scene.base import Grid
from elnas.scene.labels.reading import describe_classes, read_label_maps, read_labels
from elnas.scene.labels.vector.coco import decode_runs
from elnas.scene.masks import read_mask
from elnas.scene.opening import open_scene
from elnas.scene.options import LabelOptions
from tests.helpers import cli

GRID = Grid(6, 8, transform=Affine(10, 0, 500, 0, -10, 900))  # pixels count, not the map's units
TRUTH = np.full(GRID.shape, -1)
TRUTH[0:3, 1:4] = TRUTH[5, 0:2] = 1
TRUTH[1, 2] = -1
TRUTH[4:6, 5:8] = 2
SOIL = [5, 4, 8, 4, 8, 6, 5, 6]


def ring(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]


def classes(labels):
    return [(item.id, item.name) for item in describe_classes([labels], None)]


def runs(marked):
    return [len(list(run)) for _, run in groupby(marked.ravel("F"))]


def compressed(counts):
    text = ""
    for index, count in enumerate(counts):
        value = count - (counts[index - 2] if index > 2 else 0)
        size = next(size for size in range(1, 9) if -(32**size) <= 2 * value < 32**size)
        digits = [value // 32**place % 32 for place in range(size)]
        text += "".join(chr(80 + digit) for digit in digits[:-1]) + chr(48 + digits[-1])
    return text


def write_coco(shapes, categories=None, images=("picture.png",), size=GRID.shape):
    """Write `(image, category, segmentation)` triples."""
    categories = categories or {1: "leaf", 2: "soil"}
    document = {
        "images": [
            {"id": key, "file_name": name, "height": size[0], "width": size[1]}
            for key, name in enumerate(images)
        ],
        "categories": [{"id": key, "name": name} for key, name in categories.items()],
        "annotations": [
            {"image_id": image, "category_id": key, "segmentation": shape, "bbox": [5, 4, 3, 2]}
            for image, key, shape in shapes
        ],
    }
    Path("coco.json").write_text(json.dumps(document))
    return "coco.json"


def scene_grid(name):
    np.save(name, np.ones((*GRID.shape, 3)))
    with open_scene(name) as scene:
        return scene.grid


LEAF = {"size": GRID.shape, "counts": runs(TRUTH == 1)}
PARTS = [(1, 0, 4, 1), (1, 0, 2, 3), (3, 0, 4, 3), (1, 2, 4, 3), (0, 5, 2, 6)]  # they overlap


@pytest.mark.parametrize("soil", [[SOIL], SOIL, [], None])
@pytest.mark.parametrize(
    "leaf",
    [
        LEAF,
        LEAF | {"counts": compressed(LEAF["counts"])},
        [np.ravel(ring(*part)[:4]).tolist() for part in PARTS],
    ],
)
def test_coco_has_polygons_masks_and_boxes(leaf, soil, caplog):
    labels = read_labels(write_coco([(0, 1, leaf), (0, 2, soil)]), GRID)
    assert np.array_equal(labels.ids, TRUTH)
    assert classes(labels) == [(1, "leaf"), (2, "soil")]
    assert ("only boxes" in caplog.text) == (not soil)


def test_compressed_runs_may_be_long_and_shrink():
    counts = np.random.default_rng(0).integers(0, 2 ** np.arange(24)[::-1]).tolist()
    assert decode_runs(compressed(counts)) == counts


@pytest.mark.parametrize(
    ("categories", "used", "expected"),
    [
        ({0: "weed", 1: "crop"}, (0, 1), [(1, "weed"), (2, "crop")]),
        ({0: "weed", 1: "weed", 7: "crop"}, (1, 7), [(1, "weed"), (7, "crop")]),  # Roboflow
        ({1: "0", 2: "1"}, (1, 2), [(1, "0"), (2, "1")]),
        ({0: "_background_", 1: "crop"}, (0, 1), [(1, "crop")]),
    ],
)
def test_coco_keeps_its_ids_unless_0_is_a_class(categories, used, expected):
    path = write_coco([(0, used[0], LEAF), (0, used[1], [SOIL])], categories)
    labels = read_labels(path, GRID)
    assert classes(labels) == expected
    assert labels.ids[5, 7] == expected[-1][0]


def test_one_coco_file_serves_each_scene_its_own_image():
    images = ("plot_10_png.rf.0a1b.jpg", "C:\\day 1\\Plot 1_RGB.png", "bare.png")
    path = write_coco([(0, 2, [SOIL]), (1, 1, LEAF)], images=images)
    grids = [scene_grid(f"{name}.npy") for name in ("plot_1", "plot_10", "bare")]
    maps = read_label_maps([(path, grid) for grid in grids], LabelOptions())
    for labels, key in zip(maps, (1, 2, 3), strict=True):
        assert np.array_equal(labels.ids, np.where(key == TRUTH, key, -1))
    assert np.array_equal(read_mask(path, grids[1]), TRUTH == 2)
    assert classes(read_labels(f"{path}:plot_10", GRID)) == [(2, "soil")]
    assert len(cli(f"info {path} --json")["classes"]) == 2
    with pytest.raises(ElnasError, match=r"no images named like plot\.npy"):
        read_labels(path, scene_grid("plot.npy"))


def test_coco_on_a_picture_of_another_size_is_refused():
    with pytest.raises(ElnasError, match=r"\(640, 640\).*\(6, 8\)"):
        read_labels(write_coco([(0, 2, [SOIL])], size=(640, 640)), GRID)


def annotation(classification, *rings, kind="objectType"):
    properties = {kind: "annotation", "isLocked": False}
    properties |= {"classification": classification} if classification else {}
    geometry = {"type": "Polygon", "coordinates": rings}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


@pytest.mark.parametrize("field", [None, "classification"])
@pytest.mark.parametrize("is_bare", [False, True])
def test_qupath_has_nested_classes_and_some_that_are_none(field, is_bare, caplog):
    leaf = {"names": ["leaf", "dry"], "color": [1, 2, 3]}
    features = [
        annotation({"name": "Region*"}, ring(0, 0, 8, 6)),
        annotation({"name": "Ignore*", "color": [9, 9, 9]}, ring(2, 5, 4, 6)),
        annotation(leaf, ring(1, 0, 4, 3), ring(2, 1, 3, 2)),
        annotation(leaf, ring(0, 5, 3, 6)),
        annotation({"name": "soil", "colorRGB": -3670016}, ring(5, 4, 8, 6), kind="object_type"),
        annotation(None, ring(0, 0, 8, 6)),
    ]
    document = features if is_bare else {"type": "FeatureCollection", "features": features}
    Path("x.geojson").write_text(json.dumps(document))
    labels = read_labels("x.geojson", GRID, LabelOptions(class_field=field))
    assert np.array_equal(labels.ids, TRUTH)
    assert labels.names == {1: "leaf: dry", 2: "soil"}
    assert labels.colors == {1: (1, 2, 3), 2: (200, 0, 0)}
    assert "no class to 1 of 6" in caplog.text
    assert "different classes" not in caplog.text
    Path("x.geojson").write_text(json.dumps(features[4]))
    assert np.array_equal(read_labels("x.geojson", GRID).ids > 0, TRUTH == 2)


def regions(titles, row, has_heads_between=False):
    heads, bodies = [], []
    for key, name in ((2, "soil, wet [Red] 6 points"), (3, "empty"), (1, "leaf")):
        pixels = np.argwhere(key == TRUTH) + 1
        head = [";", f"; ROI name: {name}", f"; ROI rgb value: {{{key}, 128, 0}}"]
        heads.append([*head, f"; ROI npts: {len(pixels)}"])
        bodies.append([row.format(n=n, x=x, y=y) for n, (y, x) in enumerate(pixels, 1)] + [""])
    blocks = [*heads, [titles], *bodies]
    if has_heads_between:
        blocks = [[*head, titles, *body] for head, body in zip(heads, bodies, strict=True)]
    lines = [line for block in blocks for line in block]
    return ["; Number of ROIs: 3", "; File Dimension: 8 x 6", *lines]


CLASSIC = (
    ";   ID    X    Y     Map X     Map Y  Lat  Lon  B1",
    "{n:6}{x:5}{y:5} 505.0 895.0 4 -3 7",
)
MODERN = ("; File X, File Y, Map X, Map Y, B1, B2, B3", "  {x}, {y}, 505.0, 895.0, 7, 8, 9")


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("x.txt", regions(*CLASSIC)),
        ("x.txt", regions(*CLASSIC, has_heads_between=True)),
        ("x.csv", regions(*MODERN)),
        ("x.csv", [f"{line},,," for line in regions(*MODERN)]),
    ],
)
def test_envi_regions_count_from_1(name, lines):
    Path(name).write_text("\n".join(lines), "utf-8-sig", newline="\r\n")
    labels = read_labels(name, GRID)
    assert np.array_equal(labels.ids, TRUTH)
    assert labels.names == {1: "leaf", 2: "soil, wet"}
    assert labels.colors == {1: (1, 128, 0), 2: (2, 128, 0)}
    with pytest.raises(ElnasError, match=r"\(6, 8\).*\(8, 6\)"):
        read_labels(name, Grid(8, 6))
    Path(name).write_text("\n".join(lines[:-2]))
    with pytest.raises(ElnasError, match="announces 16 points and lists 15"):
        read_labels(name, GRID)
