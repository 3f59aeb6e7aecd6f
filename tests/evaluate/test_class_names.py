"""Classes are matched by name wherever both sides have names."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from elnas.errors import ElnasError
from elnas.scene.base import Grid
from elnas.scene.formats.writers.create import write_raster
from elnas.scene.formats.writers.raster import Raster
from elnas.scene.labels.legend import Legend
from elnas.scene.labels.reading import describe_classes, read_label_maps
from elnas.scene.options import LabelOptions
from elnas.scene.schema import ClassInfo
from tests.helpers import cli, ids_of, refused
from tests.scene.test_labels import box, drawing

NAMES = ("grass", "road", "tree", "water")  # the truth: one stripe each, from left to right
IN_ORDER = dict(zip(NAMES, (1, 2, 3, 4), strict=True))
ROWS, STRIPE = 20, 3
GRID = Grid(ROWS, STRIPE * len(NAMES))


@st.composite
def numberings(draw, least=2):
    """Some of the names, in any letter case, with any ids."""
    names = draw(st.lists(st.sampled_from(NAMES), min_size=least, unique=True))
    spell = draw(st.sampled_from([str.lower, str.title, str.upper]))
    return dict(zip(map(spell, names), draw(st.permutations(range(1, 7))), strict=False))


def stripes(ids, blank=0):
    by_name = {name.lower(): key for name, key in ids.items()}
    return np.tile(np.repeat([by_name.get(name, blank) for name in NAMES], STRIPE), (ROWS, 1))


def named_raster(path, ids, values=None):
    classes = [ClassInfo(id=key, name=name, color=(0, 0, 0)) for name, key in ids.items()]
    values = stripes(ids) if values is None else values
    write_raster(Path(path), Raster(GRID, Legend(tuple(classes))), values)
    return path


def named_drawing(path, ids):
    lefts = {name: STRIPE * NAMES.index(name.lower()) for name in ids}
    return drawing(path, *((box(x, 0, x + STRIPE, -ROWS), name) for name, x in lefts.items()))


WRITERS = {"labels.tif": named_raster, "labels.geojson": named_drawing}


@given(mapped=numberings(least=4), labelled=numberings(), path=st.sampled_from(list(WRITERS)))
def test_a_perfect_map_is_perfect_under_any_order_and_subset_of_names(mapped, labelled, path):
    named_raster("map.tif", mapped)
    WRITERS[path](path, labelled)
    np.save("scene.npy", np.zeros((*GRID.shape, 2)))
    cli("split", path, "--scene scene.npy -o split.tif --protocol random --overwrite")
    score = cli("evaluate map.tif", path, "--split split.tif --json")
    assert (score["oa"], score["macro_f1"]) == (1, 1)
    assert {row["name"].lower() for row in score["per_class"]} == set(map(str.lower, labelled))


@given(known=numberings(least=4), labelled=numberings(), path=st.sampled_from(list(WRITERS)))
def test_labels_take_the_ids_of_a_model_or_a_table_of_names(known, labelled, path):
    WRITERS[path](path, labelled)
    expected = np.where(stripes(labelled), stripes(known), -1)
    names = {key: name for name, key in known.items()}
    Path("names.csv").write_text("id,name\n" + "".join(f"{k},{n}\n" for k, n in names.items()))
    (adapted,) = read_label_maps([(path, GRID)], LabelOptions(), names)
    (listed,) = read_label_maps([(path, GRID)], LabelOptions(class_names="names.csv"))
    assert np.array_equal(adapted.ids, expected)
    assert np.array_equal(listed.ids, expected)


def test_a_table_names_plain_labels_before_they_are_matched_to_a_model():
    np.save("labels.npy", stripes({"tree": 1, "road": 2, "water": 3}))
    Path("names.csv").write_text("id,name\n1,tree\n2,road\n3,water\n")
    options = LabelOptions(class_names="names.csv")
    (labels,) = read_label_maps([("labels.npy", GRID)], options, {1: "road", 3: "tree"})
    assert labels.ids[0, ::STRIPE].tolist() == [-1, 1, 3, 4]
    assert [item.name for item in describe_classes([labels], None)] == ["road", "tree", "water"]


def test_the_scenes_of_a_list_share_ids_by_name():
    sources = [
        named_raster("a.tif", {"grass": 1, "tree": 2}),
        named_raster("b.tif", {"Tree": 1, "water": 2}),
        named_drawing("c.geojson", ["road", "WATER"]),
    ]
    maps = read_label_maps([(source, GRID) for source in sources], LabelOptions())
    found = [labels.ids[0, ::STRIPE].tolist() for labels in maps]
    assert found == [[1, -1, 2, -1], [-1, -1, 2, 3], [-1, 4, -1, 3]]
    assert [item.name for item in describe_classes(maps, None)] == [
        "grass",
        "tree",
        "water",
        "road",
    ]


def test_masks_are_joined_by_name():
    top = np.arange(ROWS)[:, None] < 5
    turned = dict(zip(NAMES, (4, 3, 2, 1), strict=True))
    named_raster("train.tif", IN_ORDER, stripes(IN_ORDER) * top)
    named_raster("test.tif", turned, stripes(turned) * ~top)
    cli("split train.tif --test-mask test.tif -o s.tif")
    assert np.array_equal(ids_of("s.labels.tif"), stripes(IN_ORDER))
    assert cli("audit s.tif --labels s.labels.tif --json")["pixels"]["test"] == 15 * GRID.cols


def test_one_id_under_two_names_is_refused():
    named_raster("map.tif", IN_ORDER)
    named_raster("labels.tif", {"grass": 1, "roof": 2}, stripes({"grass": 1, "road": 2}))
    Path("names.csv").write_text("id,name\n1,grass\n2,road\n")
    for command in (
        "evaluate map.tif labels.tif",
        "split labels.tif --class-names names.csv -o s.tif",
        "split map.tif --test-mask labels.tif -o s.tif",
    ):
        message = refused(command)
        assert ("'road'" in message, "'roof'" in message) == (True, True)
    with pytest.raises(ElnasError, match="Id 2 is 'roof'"):
        read_label_maps([("labels.tif", GRID)], LabelOptions(), {1: "grass", 2: "road"})


def test_placeholders_are_no_names():
    placeholders = {f"class {key}": key for key in (1, 2, 3, 4)}
    named_raster("map.tif", placeholders, stripes(IN_ORDER))
    assert cli("evaluate map.tif", named_raster("labels.tif", IN_ORDER), "--json")["oa"] == 1


def test_compared_maps_are_matched_by_name_or_refused():
    named_raster("a.tif", IN_ORDER)
    named_raster("b.tif", dict(zip(NAMES, (2, 1, 4, 3), strict=True)))
    np.save("plain.npy", stripes(IN_ORDER))
    np.save("split.npy", np.where(np.arange(ROWS)[:, None] < 5, 1, 3) * np.ones(GRID.shape, int))
    command = "compare a.tif b.tif --split split.npy --labels"
    assert [score["oa"] for score in cli(command, "a.tif --json")["scores"].values()] == [1, 1]
    assert "--class-names" in refused(f"{command} plain.npy")


def test_drawn_names_are_not_guessed_onto_a_map_without_names():
    np.save("map.npy", stripes(IN_ORDER))
    assert cli("evaluate map.npy", named_drawing("all.geojson", NAMES), "--json")["oa"] == 1
    named_drawing("some.geojson", NAMES[1:])
    assert "--class-names" in refused("evaluate map.npy some.geojson")
    Path("names.csv").write_text("id,name\n2,road\n3,tree\n4,water\n")
    assert cli("evaluate map.npy some.geojson --class-names names.csv --json")["oa"] == 1


def test_a_drawn_name_that_the_map_lacks_is_pointed_out(caplog):
    named_raster("map.tif", {"grass": 1, "road": 2})
    assert (
        cli("evaluate map.tif", named_drawing("a.geojson", ["road", "tree"]), "--json")["oa"] == 0.5
    )
    assert "no class called 'tree'" in caplog.text
    named_drawing("b.geojson", ["tree", "water"])
    assert "no class called" in refused("evaluate map.tif b.geojson")
