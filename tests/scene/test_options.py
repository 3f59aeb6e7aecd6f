from pathlib import Path

import numpy as np
import pytest

from elnas.evaluate.splits import SplitOptions
from elnas.scene.labels.reading import read_labels
from elnas.scene.options import LabelOptions, ReadOptions
from elnas.scene.tables import read_scene_list


@pytest.mark.parametrize(
    ("kind", "field", "value", "text"),
    [
        (ReadOptions, "drop_bands", range(1, 4), "1,2,3"),
        (ReadOptions, "drop_bands", [np.int64(2), "1340-1450nm"], "2,1340-1450nm"),
        (ReadOptions, "shape", (95, 90), "95x90"),
        (LabelOptions, "ignore", np.uint8(7), "7"),
        (SplitOptions, "train", 0.03, "3%"),
        (SplitOptions, "val", 20, "20"),
    ],
)
def test_a_python_value_equals_its_text(kind, field, value, text):
    options = kind(**{field: value})
    assert options == kind(**{field: text}) == kind(**options.model_dump())


@pytest.mark.parametrize("value", [object(), {"a": 1}, -3.5, [[1, 2], [3]], ["a", "b"]])
@pytest.mark.parametrize(
    ("kind", "field"),
    [
        (ReadOptions, "drop_bands"),
        (ReadOptions, "shape"),
        (LabelOptions, "ignore"),
        (LabelOptions, "class_names"),
        (SplitOptions, "train"),
    ],
)
def test_other_values_are_refused(kind, field, value):
    with pytest.raises(ValueError, match=field):
        kind(**{field: value})


def test_class_names_may_be_a_dict():
    options = LabelOptions(class_names={np.int64(1): " corn ", 2: "soil"})
    assert read_labels(np.array([[1, 2], [0, 2]]), options=options).names == {1: "corn", 2: "soil"}
    assert options.files == []


def test_rows_without_labels_get_the_default():
    Path("list.csv").write_text("scene,labels\na.tif,own.tif\nb.tif,\n")
    entries = read_scene_list(Path("list.csv"), default_labels=Path("new.tif"))
    assert [entry.labels.name for entry in entries] == ["own.tif", "new.tif"]
