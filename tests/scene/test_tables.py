from pathlib import Path

import pytest

from elnas.scene.tables import is_scene_list, read_class_names, read_scene_list
from tests.helpers import QUICK_RUN, refused


@pytest.mark.parametrize(("title", "named"), [("set", "'set'"), ("", "number 3")])
def test_a_lists_unknown_column_is_refused_by_name(toy, title, named):
    Path("list.csv").write_text(f"scene,labels,{title}\nscene.npy,labels.npy,train\n")
    message = refused(f"run list.csv -o out {QUICK_RUN}")
    assert named in message
    assert "role" in message


@pytest.mark.trains
def test_a_nul_in_a_path_is_refused():
    Path("list.csv").write_text("scene,labels\nx.tif\0,y.tif\n")
    assert "NUL" in refused("run list.csv -o out")


def test_empty_columns_say_nothing():
    Path("list.csv").write_text("scene;labels;notes;;\nx.tif;y.tif;;;\n")
    assert [entry.scene.name for entry in read_scene_list(Path("list.csv"))] == ["x.tif"]


def test_a_class_tables_other_column_is_named(caplog):
    Path("names.csv").write_text("id,name,colr\n1,oak,#102030\n")
    assert read_class_names(Path("names.csv")) == ({1: "oak"}, {})
    assert "'colr'" in caplog.text


def test_a_list_of_scenes_is_told_from_one_of_points():
    Path("list.csv").write_text("Image;Mask\nx.tif;y.tif\n")
    Path("points.csv").write_text("x,y,label\n1,2,oak\n")
    assert is_scene_list(Path("list.csv"))
    assert not is_scene_list(Path("points.csv"))
