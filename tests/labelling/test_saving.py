"""What `elnas label` writes, what it starts from, and what it refuses."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio

from elnas.errors import ElnasError
from elnas.scene.labels.reading import describe_classes, read_labels
from elnas.scene.options import LabelOptions, ReadOptions
from elnas.scene.tables import read_scene_list
from tests.helpers import UTM, refused, write_tiff
from tests.labelling.scenes import MARKUP, edit, square, stripes, workspace, write_scene


def classes_in(path):
    return {item.id: item.name for item in describe_classes([read_labels(path)], None)}


def names_of(space):
    return {key: item.name for key, item in space.store.classes.items()}


def test_each_change_is_on_disk_with_names_colours_and_georeferencing():
    write_scene()
    with workspace() as space:
        assert not Path("labels.tif").exists()
        square(space, 2, 10, 30)
        edit(space, "rename", class_id=2, name=f" {MARKUP}\n")
        edit(space, "recolour", class_id=2, color=(1, 2, 3))
        edit(space, "rename", class_id=1, name="water")
        with rasterio.open("labels.tif") as file:
            assert (file.crs, file.transform, file.nodata) == (UTM["crs"], UTM["transform"], 0)
            assert np.array_equal(file.read(1), np.pad(np.full((6, 6), 2), ((10, 24), (30, 24))))
            red, green, blue, _ = file.colormap(1)[1]
            assert blue > green > red
            assert file.colormap(1)[2] == (1, 2, 3, 255)
        assert "<Category>water</Category>" in Path("labels.tif.aux.xml").read_text("utf-8")
        assert classes_in("labels.tif") == {2: MARKUP}
        classes = space.store.classes
    with workspace() as space:
        assert space.store.classes == classes
        assert space.store.counts() == {2: 36}


def test_merging_and_deleting_classes_can_be_undone():
    write_scene()
    with workspace() as space:
        square(space, 1, 10, 10)
        square(space, 2, 10, 30, side=2)
        edit(space, "rename", class_id=2, name="Class  1")
        assert (names_of(space), space.store.counts()) == ({1: "class 1"}, {1: 40})
        with pytest.raises(ElnasError, match="has been deleted"):
            square(space, 2, 0, 0)
        with pytest.raises(ElnasError, match="last class"):
            edit(space, "delete-class", class_id=1)
        edit(space, "undo")
        edit(space, "delete-class", class_id=1)
        assert classes_in("labels.tif") == {2: "class 2"}
        edit(space, "undo")
    assert np.bincount(read_labels("labels.tif").ids.ravel() + 1).tolist()[2:] == [36, 4]


def test_it_starts_from_drawn_labels_and_then_continues_with_its_own():
    write_scene()
    ring = [UTM["transform"] * corner for corner in [(5, 5), (9, 5), (9, 8), (5, 8), (5, 5)]]
    geometry = {"type": "Polygon", "coordinates": [ring]}
    feature = {"type": "Feature", "properties": {"kind": "soil"}, "geometry": geometry}
    Path("old.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
    meaning = LabelOptions(class_field="kind", label_crs=UTM["crs"])
    for overwrite, expected in [(False, {1: 12}), (False, {1: 12, 2: 36}), (True, {1: 12})]:
        with workspace(labels="old.geojson", meaning=meaning, overwrite=overwrite) as space:
            assert space.store.counts() == expected
            assert classes_in("labels.tif")[1] == "soil"
            square(space, 2, 20, 30)


def test_starting_again_by_mistake_can_be_undone():
    write_scene()
    with workspace() as space:
        square(space, 1, 10, 10)
        edit(space, "rename", class_id=1, name="an hour's work")
    with workspace(overwrite=True) as space:
        assert (read_labels("labels.tif").ids < 0).all()
        edit(space, "undo")
    assert classes_in("labels.tif") == {1: "an hour's work"}


def test_a_background_of_zero_becomes_a_class_that_is_remembered():
    truth = write_scene()
    np.save("old.npy", np.where(truth == 3, 70_000, 0))
    with workspace(labels="old.npy", meaning=LabelOptions(background=0)) as space:
        assert names_of(space) == {70_000: "class 70000", 70_001: "background"}
        edit(space, "rename", class_id=70_001, name="belt")
    with workspace() as space:
        assert space.store.classes[space.store.background].name == "belt"
        assert space.store.counts() == {70_000: 800, 70_001: 1600}


def test_a_table_of_names_gives_the_classes_to_paint():
    write_scene()
    Path("names.csv").write_text("id,name,color\n0,Unclassified,\n4,PET,#010203\n9,PVC,\n")
    meaning = LabelOptions(class_names="names.csv", background="belt")
    with workspace(meaning=meaning) as space:
        assert names_of(space) == {4: "PET", 9: "PVC", 10: "belt"}
        assert space.store.classes[4].color == (1, 2, 3)


def test_a_list_gives_a_list_with_its_roles_and_survives_a_kill_during_a_rename():
    for day in ("a", "b"):
        Path(day).mkdir()
        truth = write_scene(f"{day}/scene.tif")
    write_tiff("old.tif", truth.astype(np.uint8), **UTM)
    Path("list.csv").write_text("scene;labels;role\na/scene.tif;;train\nb/scene.tif;old.tif;test\n")
    with workspace("list.csv", "out/labels.csv") as space:
        edit(space, "rename", class_id=1, name="before")
        square(space, 1, 10, 10)
        first, second = read_scene_list(Path("out/labels.csv"))
        shutil.copy(second.labels, "stale.tif")
        edit(space, "rename", class_id=1, name="after")
    assert (first.scene.resolve(), first.role, second.role) == (Path("a/scene.tif").resolve(), 1, 3)
    assert np.array_equal(np.maximum(read_labels(second.labels).ids, 0), truth)
    shutil.copy("stale.tif", second.labels)
    edited = Path("out/labels.csv").read_text().replace("test", "train")
    Path("out/labels.csv").write_text(edited)
    for source in ("list.csv", "out/labels.csv"):
        with workspace(source, "out/labels.csv"):
            assert classes_in(first.labels)[1] == classes_in(second.labels)[1] == "after"
            assert Path("out/labels.csv").read_text() == edited

    write_scene("c.tif")
    Path("list.csv").write_text("scene\nc.tif\na/scene.tif\nb/scene.tif\n")
    with workspace("list.csv", "out/labels.csv") as space:
        assert space.store.counts()[1] == 36 + np.count_nonzero(truth == 1)
        assert len(read_scene_list(Path("out/labels.csv"))) == 3


def test_another_programs_edit_of_the_file_is_never_overwritten():
    truth = write_scene()
    with workspace() as space:
        square(space, 1, 10, 10)
        theirs = write_tiff("labels.tif", truth.astype(np.uint8), **UTM).read_bytes()
        square(space, 2, 10, 30)
        assert "Another program has changed labels.tif" in space.state()["saveError"]
        assert Path("labels.tif").rename("theirs.tif").read_bytes() == theirs
        assert space.save() is None
    assert classes_in("labels.tif").keys() == {1, 2}


def test_stopping_with_unsaved_labels_is_an_error(monkeypatch):
    def no_space(_):
        raise OSError(28, "No space left on device")

    write_scene()
    with pytest.raises(ElnasError, match=r"(?s)No space left.*not saved"), workspace() as space:
        square(space, 1, 10, 10)
        monkeypatch.setattr(os, "fsync", no_space)
        square(space, 2, 10, 30)
    assert classes_in("labels.tif").keys() == {1}
    assert sorted(map(str, Path().glob("*"))) == ["labels.tif", "labels.tif.aux.xml", "scene.tif"]


def test_a_bare_array_takes_its_layout_from_the_option():
    np.save("scene.npy", stripes()[0].transpose(2, 0, 1))
    with workspace("scene.npy", read=ReadOptions(layout="bands-first")) as space:
        square(space, 1, 10, 10)
    assert read_labels("labels.tif").ids.shape == (40, 60)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("scene.tif -o scene.tif", "is an input"),
        ("scene.tif old.tif -o old.tif", "is an input"),
        ("scene.tif -o old.tif", "pass --overwrite"),
        ("other.tif -o labels.tif", "did not write it for this scene"),
        ("scene.tif -o new.png", "expected a .tif"),
        ("list.csv -o new.tif", "expected a .csv"),
        ("list.csv -o notes.csv", "pass --overwrite"),
        ("scene.tif -o new.tif --ignore 3", "--ignore applies to existing labels"),
        ("scene.tif -o new.tif --run-options '", "--run-options cannot be split"),
        ("spectra.csv -o new.tif", "no image to paint on"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(arguments, message):
    write_scene("other.tif")
    write_tiff("old.tif", write_scene().astype(np.uint8), **UTM)
    Path("list.csv").write_text("scene\nscene.tif\n")
    Path("notes.csv").write_text("mine")
    Path("spectra.csv").write_text("class,400,500,600,700\na,1,2,3,4\nb,2,3,4,5\n")
    with workspace() as space:
        square(space, 1, 10, 10)
    assert message in refused(f"label {arguments}")
