"""Scenes, scores and runs from Python, and how everything prints."""

import json
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, cohen_kappa_score, f1_score

import elnas
from elnas import ElnasError
from tests.api.conftest import NAMES, QUICK
from tests.helpers import UTM, cli, coded_cube, ids_of, write_envi, write_tiff
from tests.scene.test_labels import box, drawing
from tests.toys import toy_scene

CUBE, LABELS = toy_scene()


def axis_index(size):
    return st.integers(-size, size - 1) | st.slices(size)


@given(st.tuples(axis_index(9), axis_index(7), axis_index(5)), st.integers(1, 3))
def test_a_scene_is_indexed_like_its_array(index, axes):
    with elnas.open(write_tiff("scene.tif", coded_cube())) as scene:
        np.testing.assert_array_equal(scene[index[:axes]], coded_cube()[index[:axes]], strict=True)


def test_a_scene_tells_what_it_holds_and_its_values_outlive_it():
    write_envi("a.img", coded_cube(), extra="wavelength = {400, 500, 600, 700, 800}\n")
    with elnas.open("a.hdr") as scene:
        values = np.asarray(scene)
        assert np.array_equal(scene[..., 2], coded_cube()[..., 2])
        assert "9 rows, 7 columns, 5 bands of uint16" in repr(scene)
        assert "400 to 800 nm" in repr(scene)
    assert np.array_equal(values, coded_cube())
    with pytest.raises(ElnasError, match="is closed"):
        scene.read()
    assert "EPSG:32633" in repr(elnas.open(write_tiff("b.tif", coded_cube(), **UTM)))
    assert elnas.open(LABELS).shape == (24, 30, 1)


def test_a_scenes_options_go_with_it(machine):
    cube = CUBE / 1e4
    cube[0, 0] = 9
    np.save("scene.npy", cube)
    scene = elnas.open("scene.npy", scale=1e4, nodata=9)
    expected = machine.predict(np.where(cube == 9, np.nan, CUBE))
    assert np.array_equal(machine.predict(scene), expected)
    assert elnas.fit(scene, LABELS, radius=0, **QUICK["mkl"]).card.bands.high > 1000
    with pytest.raises(ElnasError, match=r"`scale`|scale="):
        machine.predict(scene, scale=1e-3)


def test_a_score_of_arrays_is_scikit_learns_and_the_commands():
    rng = np.random.default_rng(0)
    ids = np.where(rng.random(LABELS.shape) < 0.3, rng.choice([0, 1, 3, 7], LABELS.shape), LABELS)
    labels = np.where(rng.random(LABELS.shape) < 0.5, LABELS, 0)
    found = elnas.score(ids, labels)
    pairs = labels[labels > 0], ids[labels > 0]
    assert found.oa == pytest.approx(accuracy_score(*pairs))
    assert found.kappa == pytest.approx(cohen_kappa_score(*pairs))
    assert found.macro_f1 == pytest.approx(f1_score(*pairs, labels=[1, 3, 7], average="macro"))
    assert found.leakage.verdict == "unverified"
    np.save("ids.npy", ids)
    np.save("labels.npy", labels)
    assert elnas.score("ids.npy", Path("labels.npy")) == found
    assert str(found).split() == cli("evaluate ids.npy labels.npy").split()


def test_an_array_is_matched_to_named_labels_by_its_models_names(machine):
    drawing("test.geojson", (box(22, -2, 28, -8), NAMES[7]), (box(2, -2, 8, -8), NAMES[1]))
    found = machine.predict(CUBE, confidence=True)
    with pytest.raises(ElnasError, match="Pass the `model`"):
        elnas.score(found, "test.geojson")
    for known in ({"model": machine, "scene": CUBE}, {"class_names": NAMES}):
        score = elnas.score(found, "test.geojson", **known)
        assert (score.oa, score.ece < 0.5) == (1, True)


def test_the_verdict_goes_by_what_the_model_has_seen(machine):
    roles = np.zeros_like(LABELS)
    roles[:4] = 1
    roles[12:] = 3
    apart = elnas.fit(CUBE, LABELS, split=roles, radius=1, **QUICK["mkl"])

    def leakage(model, **more):
        return elnas.score(model.predict(CUBE), LABELS, split=roles, model=model, **more).leakage

    assert leakage(apart, scene=CUBE).verdict == "leak-free"
    assert leakage(machine, scene=CUBE).verdict == "unverified"
    assert leakage(apart).verdict == "unverified"
    assert "`scene`" in leakage(apart).explanation
    assert "`radius`" in elnas.score(LABELS, LABELS, split=roles).leakage.explanation


def test_a_run_fills_its_folder_and_prints_like_the_command():
    write_envi("flight.img", CUBE)
    np.save("labels.npy", LABELS)
    options = {"radius": 1, "train": 0.3, "val": 10, **QUICK["mkl"]}
    result = elnas.run("flight.hdr", "labels.npy", "out", **options)
    assert dict(result) == json.loads(Path("out/metrics.json").read_text())
    assert result.score.macro_f1 == result["macro_f1"] > 0.9
    assert np.array_equal(result.model.predict(CUBE), ids_of("out/map.tif"))
    printed = cli(
        "run flight.hdr labels.npy -o cli --radius 1 --train 30% --val 10 --model mkl",
        "--max-per-class 20",
    )
    assert str(result).splitlines()[:-1] == printed.splitlines()[:-1]  # the last names the folder
    with pytest.raises(ElnasError, match="overwrite=True"):
        elnas.run(CUBE, LABELS, "out", **options)


def test_a_run_of_arrays_is_cross_validated_or_unscored_or_repeated():
    options = {"radius": 0, "class_names": NAMES, **QUICK["mkl"]}
    scored = elnas.run(CUBE, LABELS, "out", workers=1, **options)
    assert [row.name for row in scored.score.per_class] == list(NAMES.values())
    unscored = elnas.run(CUBE, LABELS, "out", folds=0, overwrite=True, **options)
    assert (unscored.score, unscored.model.classes) == (None, NAMES)
    assert str(unscored).startswith("No score.")
    repeated = elnas.run(CUBE, LABELS, "twice", repeats=2, protocol="random", workers=1, **options)
    assert len(repeated["oa"]["values"]) == 2
    assert "2 repeats" in str(repeated)
    with pytest.raises(ElnasError, match="repeat-0"):
        _ = repeated.model


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags = set()
        self.text = ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_users_names_stay_text_in_a_terminal_and_in_a_notebook(machine):
    np.save("<b>.npy", CUBE)
    for shown, name in [
        (machine, NAMES[3]),
        (elnas.score(LABELS, LABELS, class_names=NAMES), NAMES[3]),
        (elnas.open("<b>.npy"), "<b>.npy"),
    ]:
        page = Page(shown._repr_html_())
        assert name in repr(shown) == str(shown)
        assert name in page.text
        assert "b" not in page.tags
