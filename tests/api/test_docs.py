"""The README's commands and all the documentation's Python, on a small scene.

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
from tests.helpers import cli, ids_of, write_envi, write_tiff
from tests.pages import QUICK_NETWORK, ROOT, blocks, read_page
from tests.runtime.test_tensorrt import install_fakes
from tests.scene.test_labels import box, drawing
from tests.toys import toy_scene

RELEASED = "tests/api/released_python.md"
PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")))]
PAGES.remove("docs/conveyor.md")  # it needs a belt, and runs in test_guides.py
CUBE = toy_scene(48)[0]
LABELS = np.tile(np.arange(30, dtype=np.uint8) // 10 + 1, (48, 1))


@pytest.fixture
def users_files():
    """The files that the pages take the reader to have."""
    for name in ("scene", "flight", "next"):
        write_envi(f"{name}.raw", CUBE)
    write_tiff("labels.tif", LABELS)
    fields = [
        (box(left, -top, left + 4, -top - 4), name)
        for left, name in ((3, "crop"), (13, "soil"), (23, "weed"))
        for top in (2, 14, 26, 38)
    ]
    drawing("fields.geojson", *fields)
    drawing("labels.geojson", *fields)


@pytest.fixture
def quick_networks(monkeypatch):
    """Give the pages' networks a short schedule."""

    def quickened(function):
        def call(*arguments, **options):
            return function(*arguments, **QUICK[options.get("model", "nas")] | options)

        return call

    monkeypatch.setattr(elnas, "fit", quickened(elnas.fit), raising=False)
    monkeypatch.setattr(elnas, "run", functools.partial(quickened(elnas.run), folds=2, workers=1))
    monkeypatch.setattr(elnas, "Classifier", functools.partial(elnas.Classifier, effort=0.05))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_the_python_of_a_page_runs_in_order(page, users_files, quick_networks):
    names = {"cube": CUBE, "labels": LABELS, "camera_lines": CUBE}
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), names)
    assert (names["model"].predict(CUBE) == LABELS).mean() > 0.85


def test_the_readmes_commands_run_in_order(users_files, monkeypatch):
    """`scripts/check-installs.sh` runs its installs, and the next test its demo."""
    lines = "".join(blocks("README.md", "sh")).splitlines()
    commands = [part.strip() for line in lines for part in line.partition("#")[0].split("&&")]
    maps = []
    for command in commands:
        if command.startswith(("make ", "pip install ")):
            continue
        assert command.startswith("elnas"), command
        arguments = command[len("elnas-") :]
        if re.match(r"export \S+\.onnx", arguments):  # from here on, the reader is on the Jetson
            install_fakes("10.3", monkeypatch)
        if arguments.startswith("run "):
            arguments += f" {QUICK_NETWORK} --workers 1"
        if arguments.startswith("infer "):
            maps += cli(arguments, "--json")["maps"]
        else:
            cli(arguments)
    assert ["TensorRT" in item["ran_on"] for item in maps] == [False, True]
    for item in maps:
        assert (ids_of(item["path"]) == LABELS).mean() > 0.8


def test_the_demos_commands_run():
    recipe = re.search(r"^demo:.*\n((?:\t.*\n)+)", read_page("Makefile"), re.MULTILINE)[1]
    fetch, run = recipe.replace("\\\n", "").replace("$(BIN)/elnas", "").splitlines()
    cli(fetch)
    metrics = cli(run, "--effort 0.05 --ops se --width 16 --json")
    assert metrics["oa"] > 0.5
    assert Path("demo/report.html").is_file()


def test_the_released_example_runs_unchanged(toy, capsys):
    (example,) = blocks(RELEASED, "python")
    exec(example, {})
    first, *lines = capsys.readouterr().out.splitlines()
    assert first.split()[1] == "leak-free"
    assert float(first.split()[0]) > 0.9
    assert len(lines) == 15


@pytest.mark.parametrize("page", [RELEASED, "docs/python.md"])
def test_every_function_that_a_page_names_is_at_home_there(page):
    text = read_page(page)
    table = text[text.index("| Command | Function") : text.index("## The graph")]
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
    section = read_page("docs/python.md").partition("## Where things live")[2]
    listed = re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE)
    layers = read_page("pyproject.toml").partition("layers = [")[2].partition("]")[0]
    assert listed == re.findall(r'"(\w+)"', layers)
    assert set(listed) == {path.parent.name for path in ROOT.glob("elnas/*/__init__.py")}


def test_every_public_name_is_listed_and_documented():
    for name in [*elnas.__all__, "open", "Classifier"]:
        assert name in dir(elnas)
        assert name == "GAP" or getattr(elnas, name).__doc__
    with pytest.raises(AttributeError, match="no attribute 'fitt'"):
        _ = elnas.fitt
