"""Runs the commands of the guides, today's and those of release 0.2.0, on small scenes."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.belts import records_of
from tests.helpers import ids_of, write_envi, write_tiff
from tests.labelling.driving import paint_by_command
from tests.pages import QUICK_NETWORK, blocks, editions, elnas_arguments
from tests.scene.test_labels import box, drawing
from tests.toys import toy_scene


def follow(page):
    """Run a guide's commands in a shell, and return what they print."""
    script = "".join(blocks(page, "sh")).replace("elnas run", f"elnas run {QUICK_NETWORK}")
    return shell(script)


def shell(script):
    path = os.pathsep.join([".", str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["sh", "-ec", script], env={**os.environ, "PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def pieces_on_a_belt():
    """Return a cube with 16 pieces of two materials, and their ids, with 0 for the belt."""
    pixels = toy_scene(64, 192)[0].reshape(64, 3, 64, 12)
    pieces = np.zeros((64, 64), np.uint8)
    for index, (top, left) in enumerate(np.ndindex(4, 4)):
        pieces[16 * top + 4 : 16 * top + 11, 16 * left + 4 : 16 * left + 11] = 1 + index % 2
    return np.take_along_axis(pixels, pieces[:, None, :, None], 1)[:, 0], pieces


def test_the_first_capture_guide():
    cube, pieces = pieces_on_a_belt()
    gain = np.random.default_rng(0).uniform(1, 2, (64, 12))
    for name, values in {"capture": cube, "dark": 0, "white": 5000}.items():
        write_envi(f"{name}.raw", (np.ones((64, 1, 1)) * values * gain + 100).astype(np.uint16))
    squares = []
    for top, left in 16 * np.argwhere(np.ones((4, 2), bool)):
        corners = np.array([left, top, left, top])
        squares.append((1, *(corners + np.array([12, 12, 16, 16])).tolist()))  # on the belt
        squares.append((2 + int(left > 0), *(corners + np.array([4, 4, 11, 11])).tolist()))
    look, label, *rest = blocks("docs/first-capture.md", "sh")
    shell(look)
    paint_by_command(elnas_arguments(label)[1:], squares)
    shell("".join(rest).replace("elnas run", f"elnas run {QUICK_NETWORK} --folds 0"))
    assert Path("look.png").read_bytes().startswith(b"\x89PNG")
    assert (np.fromfile("classes.raw", np.uint8).reshape(64, 64) == pieces + 1).mean() > 0.9
    assert len(records_of("pieces.jsonl")) == 16


@pytest.mark.parametrize("page", editions("docs/drone.md", "sh"))
def test_the_drone_guide(page):
    gain = np.random.default_rng(0).uniform(1, 2, (30, 12))
    captures = {
        "flight": toy_scene(48)[0],
        "next": 0.8 * toy_scene(48, seed=1)[0],
        "dark": 0,
        "white": 5000,
    }
    for name, values in captures.items():
        write_envi(f"{name}.raw", (np.ones((48, 1, 1)) * values * gain + 100).astype(np.uint16))
    names = {3: "crop", 13: "soil", 23: "weed"}
    drawing(
        "fields.geojson",
        *((box(x, -y, x + 4, -y - 4), name) for x, name in names.items() for y in (2, 14, 26, 38)),
    )
    assert "Held out: whole fields or objects" in follow(page)
    assert (ids_of("next-map.img") == np.arange(30) // 10 + 1).mean() > 0.85
    summary = json.loads(Path("next-map.img.json").read_text())
    assert [item["name"] for item in summary["classes"]] == list(names.values())


@pytest.mark.parametrize("page", editions("docs/conveyor.md", "sh", "python", "ini"))
def test_the_conveyor_guide(page, capsys):
    cube, pieces = pieces_on_a_belt()
    write_envi("belt.raw", cube)
    write_tiff("pieces.tif", pieces)
    printed = follow(page)
    assert "times the sensor's rate" in printed
    assert (np.fromfile("classes.raw", np.uint8).reshape(64, 64) == pieces).mean() > 0.9
    counts = json.loads(Path("out/metrics.json").read_text())["by_object"]
    assert (counts["pieces"], counts["found"]) == (16, 16)
    assert [item["reject"] for item in records_of("pieces.jsonl")].count(True) == 8
    assert records_of("status.jsonl")[-1]["faulty_lines"] == {}

    exec(blocks(page, "python")[0], {})
    assert capsys.readouterr().out.count("Eject") == 8

    for name, command in (("camera", "cat belt.raw"), ("valves", "wc -c")):
        Path(name).write_text(f"#!/bin/sh\n{command}\n")
        Path(name).chmod(0o755)
    (unit,) = blocks(page, "ini")
    start = re.search(r"^ExecStart=(.*)", unit.replace("\\\n", " "), re.MULTILINE)[1]
    assert int(shell(f"INVOCATION_ID=1 {start}")) == pieces.size
    assert len(records_of("pieces-1.jsonl")) == 16
