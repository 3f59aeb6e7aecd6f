"""Bad arguments are `ElnasError`s that name keywords, and good ones may be plain Python."""

from collections.abc import Sized
from pathlib import Path

import numpy as np
import pytest

import elnas
from elnas import ElnasError
from tests.api.conftest import QUICK
from tests.helpers import refused
from tests.toys import toy_scene

CUBE, LABELS = toy_scene()
NONSENSE = [
    object(),
    {"a": 1},
    -3.5,
    "",
    "missing/file.tif",
    ".",
    "nul\0",
    "x" * 5000,
    b"bytes",
    [],
    [[1, 2], [3]],
    ["a", "b"],
    np.zeros((0, 5, 12)),
    np.ones((2, 3, 4, 5)),
    np.ones((24, 30, 12), complex),
]
FIT = {"scene": CUBE, "labels": LABELS, **QUICK["mkl"]}
CALLS = {  # good arguments, and the names of further ones
    "open": ({"source": CUBE}, "layout shape scale dark drop_bands"),
    "load": ({"path": "model.onnx"}, "threads device fp16"),
    "fit": (FIT, "radius class_names split seed ignore background front"),
    "run": (FIT, "radius repeats overwrite folds workers train"),
    "score": ({"ids": LABELS, "labels": LABELS}, "split confidence model scene class_names radius"),
    "predict": ({"scene": CUBE}, "probabilities novelty tile unknown min_confidence white"),
    "stream": ({"lines": CUBE}, "header batch max_latency scale"),
    "save": ({"path": "m.onnx"}, "overwrite"),
    "export": ({"path": "m.onnx"}, "precision scene overwrite"),
}
MAY_BE_EMPTY = ("drop_bands", "ignore", "lines")


@pytest.mark.parametrize("name", CALLS)
def test_nonsense_in_any_argument_is_an_elnas_error(toy, name):
    function = getattr(elnas.load("model.onnx"), name, None) or getattr(elnas, name)
    good, more = CALLS[name]
    if name == "run":
        good = {**good, "output": "out"}
    before = sorted(Path().glob("[!.]*"))
    escaped = []
    for argument in [*good.keys() - {"output"}, *more.split(), "no_such_option"]:
        for value in NONSENSE:
            if argument in MAY_BE_EMPTY and isinstance(value, Sized) and not len(value):
                continue
            try:
                result = function(**{**good, argument: value})
                outcome = list(result) if name == "stream" else result
            except ElnasError:
                continue
            except Exception as error:
                outcome = error
            escaped.append(f"{argument}={value!r:.30} gave {outcome!r:.200}")
    assert escaped == []
    assert sorted(Path().glob("[!.]*")) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radious": 2}, "no option `radious`. Did you mean `radius`?"),
        ({"radius": -1}, "radius=-1: Input should be greater than or equal to 0"),
        ({"model": "svm"}, "model=\"svm\": Input should be 'nas' or 'mkl'"),
        ({"model": "mkl", "width": 8}, "`width` has no effect on the kernel machine"),
        ({"model": "mkl", "effort": 1.0}, 'or use model="nas".'),
        ({"kernel": "gaussian"}, "`kernel` has no effect on a network"),
        ({"folds": 3}, "`folds` has no effect in fit()"),
        ({"train": "3%"}, "use elnas.run"),
        ({"training": {}}, "no option `training`"),
        ({"dark": "dark.raw"}, "needs both `dark` and `white`"),
        ({"labels": LABELS[1:]}, "(23, 30)"),
        ({"labels": LABELS > 0}, "pass background=0."),
        ({"scene": [CUBE, CUBE]}, "List their files in a CSV file"),
        ({"labels": None}, "Give the labels"),
        ({"scene": CUBE[:, :, 0]}, "A cube is (rows, cols, bands)"),
    ],
)
def test_a_refusal_names_the_keyword_and_a_next_step(options, message):
    with pytest.raises(ElnasError) as raised:
        elnas.fit(**{"scene": CUBE, "labels": LABELS, **options})
    assert message in str(raised.value)
    assert "--" not in str(raised.value)


def test_arguments_that_are_missing_or_too_many_are_refused(machine):
    with pytest.raises(ElnasError, match="It takes path, overwrite"):
        machine.save("m.onnx", True)
    with pytest.raises(ElnasError, match="missing a required argument: 'labels'"):
        elnas.score(LABELS)
    with pytest.raises(ElnasError, match='output="out"'):
        elnas.run("list.csv", "out")


def test_an_output_that_cannot_be_written_is_refused(machine):
    Path("file").touch()
    with pytest.raises(ElnasError, match="not a writable folder"):
        machine.save("file/m.onnx")
    with pytest.raises(ElnasError, match="not a writable folder"):
        elnas.run(CUBE, LABELS, "file", **QUICK["mkl"])


def test_lists_numbers_and_none_stand_for_the_command_lines_text():
    options = {"drop_bands": range(1, 4), "ignore": 7, "radius": np.int64(0), "effort": None}
    model = elnas.fit(CUBE, LABELS, **options, **QUICK["mkl"])
    assert (model.card.bands.used[0], list(model.classes)) == (3, [1, 3])
    assert np.array_equal(model.predict(CUBE.reshape(-1, 12), shape=(24, 30)), model.predict(CUBE))


def test_one_error_names_a_flag_in_a_command_and_a_keyword_in_python(toy):
    flags = "--width has no effect on the kernel machine. Leave it out, or use --model nas."
    assert refused("run scene.npy labels.npy -o out --model mkl --width 8").strip() == flags
    with pytest.raises(ElnasError) as raised:
        elnas.run(CUBE, LABELS, "out", model="mkl", width=8)
    assert str(raised.value) == flags.replace("--width", "`width`").replace(
        "--model nas", 'model="nas"'
    )


def test_a_file_name_that_looks_like_a_flag_is_not_rewritten(machine):
    machine.save("--overwrite.onnx")
    with pytest.raises(ElnasError) as raised:
        machine.save("--overwrite.onnx")
    assert str(raised.value) == "--overwrite.onnx exists. Pass overwrite=True to replace it."
