"""`elnas info` shows cells readably and draws them, and commands print rounded figures."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st

from elnas.network.genotype import Genotype
from elnas.report.text import rounded
from tests.helpers import cli, refused, write_tiff

STORED = Path(__file__).parents[1] / "stored"
LONG_FIGURE = re.compile(r"\d\.\d{6}")


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("name", ["genotype.json", "model.pt"])
def test_every_edge_is_printed_and_drawn(version, name):
    cells = json.loads((STORED / version / "genotype.json").read_text())["cells"]
    text = cli("info", STORED / version / name, "--plot cells.svg")
    printed = [
        {"source": int(source), "target": int(target), "op": op}
        for target, terms in re.findall(r"node (\d) = (.*)", text)
        for op, source in re.findall(r"(\w+)\(\w+ (\d)\)", terms)
    ]
    assert printed == cells[0] + cells[1]
    assert max(map(len, text.splitlines())) < 200
    drawn = re.findall(r"<!-- (\w+) -->", Path("cells.svg").read_text())
    assert sorted(drawn) == sorted(edge["op"] for edge in printed)


def test_plain_cells_are_named_and_json_keeps_the_edges():
    Path("plain.json").write_text(Genotype(radius=1).model_dump_json())
    assert "cell 2: a plain 1×1 layer" in cli("info plain.json --plot plain.png")
    assert Path("plain.png").read_bytes().startswith(b"\x89PNG")
    assert cli("info plain.json --json")["cells"] == [[], []]


def test_a_plot_needs_cells_a_known_format_and_a_free_name():
    for name in ("genotype.json", "model.onnx"):
        shutil.copy(STORED / "v2" / name, name)
    Path("taken.png").write_text("mine")
    assert "genotype.json or the model.pt" in refused("info model.onnx --plot cells.png")
    assert ".png, .svg or .pdf" in refused("info genotype.json --plot cells.gif")
    assert "--overwrite" in refused("info genotype.json --plot taken.png")
    cli("info genotype.json --plot taken.png --overwrite")
    assert Path("taken.png").read_bytes().startswith(b"\x89PNG")


@given(st.floats(-1e20, 1e20))
def test_a_rounded_figure_is_short_and_near(value):
    assert float(rounded(value)) == pytest.approx(value, rel=5.1e-4, abs=1e-300)
    assert len(rounded(value).partition(".")[2].partition("e")[0].lstrip("0")) <= 4


def test_no_command_prints_a_long_figure():
    shutil.copytree(STORED / "v2", ".", dirs_exist_ok=True)
    labels = np.load("labels.npy")
    for seed in (0, 1):
        np.save(f"noisy{seed}.npy", np.roll(labels, 3 + seed, axis=1))
    maps = "noisy0.npy noisy1.npy"
    truth = "--labels labels.npy"
    for command in (
        "info model.onnx",
        "info genotype.json",
        f"audit split.tif {truth} --scene scene.npy",
        "evaluate noisy0.npy labels.npy",
        f"compare {maps} {truth} --split split.tif --all-pixels "
        "--versus noisy1.npy --versus noisy0.npy --versus-split split.tif",
    ):
        text = cli(command)
        assert not LONG_FIGURE.search(text), text
        assert "{" not in text


def test_a_scene_in_degrees_keeps_its_place():
    transform = rasterio.Affine(1e-4 / 3, 0, 13.0456789, 0, -1e-4 / 3, 52.4)
    write_tiff("x.tif", np.ones((4, 4, 3), np.uint8), crs="EPSG:4326", transform=transform)
    assert "transform: [3.33333333e-05, 0, 13.0456789, 0," in cli("info x.tif")
