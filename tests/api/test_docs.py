"""The documentation's Python, names, links and length. test_doc_commands.py runs its commands.

`released_python.md` is docs/python.md as elnas 0.1.0 shipped it. Never edit it: what it shows must
keep working.
"""

import functools
import importlib
import re
from pathlib import Path

import numpy as np
import pytest

import elnas
from tests.api.conftest import QUICK
from tests.helpers import cli, write_envi, write_tiff
from tests.pages import PAGES, RELEASED, ROOT, blocks, editions, read_page
from tests.scene.test_labels import box, drawing
from tests.toys import toy_scene

FIRST_RELEASE = "tests/api/released_python.md"
MAX_WORDS = 16_000  # so that a new user can read the whole manual
CUBE = toy_scene(48)[0]
LABELS = np.tile(np.arange(30, dtype=np.uint8) // 10 + 1, (48, 1))
DRAWN = LABELS * np.outer(np.arange(48) % 12 // 3 == 1, np.arange(30) % 10 // 3 == 1)  # 12 squares


@pytest.fixture
def users_files():
    """The files that the pages take the reader to have."""
    for name in ("flight", "next"):
        write_envi(f"{name}.raw", CUBE)
    write_tiff("labels.tif", DRAWN)
    fields = [
        (box(left, -top, left + 4, -top - 4), name)
        for left, name in ((3, "crop"), (13, "soil"), (23, "weed"))
        for top in (2, 14, 26, 38)
    ]
    drawing("fields.geojson", *fields)


@pytest.fixture(scope="module")
def fitted_models():
    return {}


@pytest.fixture
def quick_networks(monkeypatch, fitted_models):
    """Give the pages' models a short schedule, and fit those that pages share only once."""
    real_fit = elnas.fit

    def fit(scene, labels, **options):
        key = type(scene), type(labels), repr(options)  # every page has the same pixels
        if key not in fitted_models:
            quick = QUICK[options.get("model", "nas")]
            fitted_models[key] = real_fit(scene, labels, **quick | options)
        return fitted_models[key]

    run = functools.partial(elnas.run, **QUICK["mkl"], folds=2, workers=1)
    monkeypatch.setattr(elnas, "fit", fit, raising=False)
    monkeypatch.setattr(elnas, "run", run)
    monkeypatch.setattr(elnas, "Classifier", functools.partial(elnas.Classifier, effort=0.05))


@pytest.mark.parametrize(
    "page", [*editions("README.md", "python"), *editions("docs/python.md", "python")]
)
def test_the_python_of_a_page_runs_in_order(page, users_files, quick_networks):
    names = {"cube": CUBE, "labels": DRAWN, "camera_lines": CUBE}
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), names)
    assert (names["model"].predict(CUBE) == LABELS).mean() > 0.85


def test_the_demos_commands_run():
    recipe = re.search(r"^demo:.*\n((?:\t.*\n)+)", read_page("Makefile"), re.MULTILINE)[1]
    fetch, run = recipe.replace("\\\n", "").replace("$(BIN)/elnas", "").splitlines()
    cli(fetch)
    metrics = cli(run, "--effort 0.05 --ops se --width 16 --json")
    assert metrics["oa"] > 0.5
    assert Path("demo/report.html").is_file()


def test_the_released_example_runs_unchanged(toy, capsys):
    (example,) = blocks(FIRST_RELEASE, "python")
    exec(example, {})
    first, *lines = capsys.readouterr().out.splitlines()
    assert first.split()[1] == "leak-free"
    assert float(first.split()[0]) > 0.9
    assert len(lines) == 15


@pytest.mark.parametrize("page", [FIRST_RELEASE, f"{RELEASED}/docs/python.md", "docs/python.md"])
def test_every_function_that_a_page_names_is_at_home_there(page):
    text = read_page(page)
    table = text[text.index("| Command | Function") :].partition("\n\n")[0]
    names = re.findall(r"`([a-z_]+\.[\w.]+)`", table.partition("\n")[2])
    names = [name if name.startswith("elnas.") else f"elnas.pipeline.{name}" for name in names]
    assert len(names) >= 15
    names += ["elnas.errors.ElnasError", "elnas.scene.lines.LineReader"]
    for module, imported in re.findall(r"^from (elnas\.\w+\.[\w.]+) import (.*)", text, re.M):
        names += [f"{module}.{name}" for name in imported.split(", ") if name != "GAP"]
    for name in names:
        module, _, attribute = name.rpartition(".")
        assert getattr(importlib.import_module(module), attribute).__module__ == module


def test_the_packages_of_the_page_are_the_projects_in_the_order_that_is_checked():
    section = read_page("docs/internals.md").partition("## Where things live")[2]
    listed = re.findall(r"^- `(\w+)`:", section, re.MULTILINE)
    layers = read_page("pyproject.toml").partition("layers = [")[2].partition("]")[0]
    assert listed == re.findall(r"\w+", layers)
    assert set(listed) == {path.parent.name for path in ROOT.glob("elnas/*/__init__.py")}


def test_every_public_name_is_listed_and_documented():
    for name in [*elnas.__all__, "open", "Classifier"]:
        assert name in dir(elnas)
        assert name == "GAP" or getattr(elnas, name).__doc__
    with pytest.raises(AttributeError, match="no attribute 'fitt'"):
        _ = elnas.fitt


def test_no_other_page_has_python_that_goes_untested():
    elsewhere = ["docs/conveyor.md", "docs/extending.md"]  # in test_guides.py and test_extending.py
    tested = ["README.md", *elsewhere, "docs/python.md"]
    assert [page for page in PAGES if blocks(page, "python")] == tested


def anchors(path):
    """The fragments that GitHub gives to a page's headings."""
    text = re.sub(r"```.*?```", "", path.read_text(encoding="utf-8"), flags=re.DOTALL)
    titles = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links_and_paths_lead_somewhere(page):
    text = read_page(page)
    for name, fragment in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.is_file(), name
        assert not fragment or fragment in anchors(target), f"{name}#{fragment}"
    for path in re.findall(r"`((?:elnas|tests|scripts|docker|benchmarks)/[\w./-]*)`", text):
        assert (ROOT / path).exists(), path
    for module in re.findall(r"\bbenchmarks\.(?!md)(\w+)", text):
        assert (ROOT / "benchmarks" / f"{module}.py").is_file(), module


def test_the_readme_leads_to_every_page():
    readme = read_page("README.md")
    assert [page for page in PAGES[1:] if f"]({page}" not in readme] == []


def test_the_manual_stays_short():
    assert sum(len(read_page(page).split()) for page in PAGES) <= MAX_WORDS
