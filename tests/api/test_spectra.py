"""Spectral libraries and tables of spectra, which are scene and labels in one."""

import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import elnas
from elnas.errors import ElnasError
from elnas.scene.labels.reading import read_labels
from elnas.scene.opening import open_scene
from elnas.scene.sheets import Sheet
from tests.helpers import cli, refused, write_envi
from tests.scene.products import listed
from tests.toys import toy_scene

CUBE, LABELS = toy_scene()
SPECTRA = CUBE[0] + 0.25
CLASSES = [{1: "corn", 3: "soil", 7: "water"}[key] for key in LABELS[0]]
NAMES = [f"{name} {number}" for number, name in enumerate(CLASSES)]
CENTRES = 400.5 + 10 * np.arange(12)
QUICK = "--model mkl --workers 1"


def library(name="library.sli"):
    extra = "file type = ENVI Spectral Library\n" + listed("spectra names", NAMES)
    return write_envi(name, SPECTRA[:, :, None], "bsq", extra + listed("wavelength", CENTRES))


def sheet(name, rows, is_european=False):
    text = "\n".join(",".join(map(str, row)) for row in rows)
    if is_european:
        text = "\ufeffField spectra\n" + text.replace(",", ";").replace(".", ",")
    Path(name).write_text(text, encoding="utf-8")
    return Path(name)


def table(name, is_european=False):
    rows = zip(range(30), CLASSES, *SPECTRA.T, strict=True)
    return sheet(name, [["id", "species", *CENTRES], *rows], is_european)


WRITERS = {
    "library.sli": library,
    "rows.csv": table,
    "spreadsheet.csv": lambda name: table(name, is_european=True),
    "columns.csv": lambda name: sheet(
        name, [["Wavelength (nm)", *NAMES], *zip(CENTRES, *SPECTRA, strict=True)]
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_form_gives_the_same_spectra_and_classes(name):
    with open_scene(WRITERS[name](name)) as scene:
        assert np.array_equal(scene.read()[:, 0], SPECTRA)
        assert np.array_equal(scene.meta.wavelengths, CENTRES)
    labels = read_labels(name)
    assert [labels.names[key] for key in labels.ids[:, 0]] == CLASSES


@given(share=st.floats(0, 0.999))
def test_a_truncated_library_is_refused(share):
    os.truncate(library(), int(share * SPECTRA.nbytes))
    with pytest.raises(ElnasError, match=r"library\.sli"):
        open_scene("library.sli")


def test_a_table_that_ends_within_a_row_is_refused():
    os.truncate(table("x.csv"), Path("x.csv").stat().st_size - 20)
    assert "line 31" in refused("info x.csv")


def test_a_library_takes_its_classes_from_its_csv_by_name():
    library()
    rows = [[name, kind, kind == "corn"] for name, kind in zip(NAMES, CLASSES, strict=True)]
    sheet("library.csv", [["spectra names", "kind", "alive"], *reversed(rows)])
    assert "--class-field" in refused("run library.sli -o out")
    Path("library.csv").rename("other.csv")
    model = elnas.fit("library.sli", "other.csv", class_field="alive", model="mkl")
    assert model.classes == {1: "False", 2: "True"}
    assert model.predict(SPECTRA).tolist() == [1 + (kind == "corn") for kind in CLASSES]


def test_a_table_trains_a_scored_model_of_radius_0_that_maps_scenes():
    table("x.csv")
    assert "radius 0" in refused("run x.csv -o out --radius 2")
    metrics = cli("run x.csv -o out --json", QUICK)
    assert metrics["model"]["radius"] == 0
    assert len(metrics["cross_validation"]["folds"]) == 3
    assert "spectra" in str(metrics["leakage"])
    assert np.array_equal(
        elnas.load("out/model.onnx").predict(CUBE), np.searchsorted([0, 1, 3, 7], LABELS)
    )


def test_a_network_is_searched_and_trained_on_a_library():
    library()
    cli("search library.sli -o genotype.json --effort 0.05")
    assert (
        cli("train library.sli --genotype genotype.json -o m.pt --effort 0.05 --json")["card"][
            "radius"
        ]
        == 0
    )


def test_a_library_is_resampled_to_a_scenes_bands():
    centres = np.arange(403.0, 560, 10)
    write_envi("scene.img", np.ones((2, 2, 16), np.uint16), extra=listed("wavelength", centres))
    bands = elnas.fit(library(), resample_to="scene.img", model="mkl").card.bands
    assert bands.count == 16
    assert bands.wavelengths == tuple(centres[:12])
    assert "--resample-to scene.img" in refused("run scene.img library.sli -o out")


def test_the_berlin_library_trains_from_its_sli(reference):
    path = reference / "scenes/berlin_library/library_berlin.sli"
    model = elnas.fit(path, class_field="level_1", model="mkl")
    assert list(model.classes.values()) == ["impervious", "soil", "vegetation", "water"]
    assert (model.radius, model.card.provenance.training_pixels) == (0, 75)


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected"),
    [
        (["1,234", "0,5"], ";", [1.234, 0.5]),
        (["1.234", "1.234,5"], ";", [1234, 1234.5]),
        (["1,234", "2,000.25"], ",", [1234, 2000.25]),
        (["1 234,5", "−2e-1"], ";", [1234.5, -0.2]),
        (["1,234", "987"], ",", None),
        (["1,5", "2.5"], ";", None),
    ],
)
def test_numbers_are_read_as_spreadsheets_write_them_or_refused(cells, delimiter, expected):
    found = Sheet(Path("x.csv"), ["a", "b"], [cells], [2], delimiter)
    if expected is None:
        with pytest.raises(ElnasError, match=r"x\.csv"):
            found.numbers([0, 1])
    else:
        assert found.numbers([0, 1]).tolist() == [expected]
