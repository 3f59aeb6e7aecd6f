"""Training on a capture folder, and on one Shapefile for several scenes."""

from pathlib import Path

import numpy as np
import pytest

import elnas
from tests.helpers import cli, ids_of, refused, write_envi
from tests.toys import toy_scene


def test_a_specim_folder_opens_with_its_references():
    cube, labels = toy_scene()
    capture = Path("leaf/capture")
    capture.mkdir(parents=True)
    response = np.linspace(1, 3, cube.shape[1])[:, None] * np.ones((4, 1, cube.shape[2]))
    write_envi(capture / "leaf.raw", (100 + cube * response[0]).astype(np.uint16))
    write_envi(capture / "DARKREF_leaf.raw", np.full(response.shape, 100, np.uint16))
    write_envi(capture / "WHITEREF_leaf.raw", (100 + 5000 * response).astype(np.uint16))
    model = elnas.fit("leaf", labels, model="mkl", radius=0, max_per_class=20, panel=0.5)
    assert model.card.bands.means == pytest.approx(cube.mean((0, 1)) / 10_000, rel=0.05)
    model.save("model.onnx")
    cli("infer leaf --engine model.onnx --panel 0.5")
    assert np.array_equal(ids_of("leaf.map.tif"), labels)
    assert "--dark and --white" in refused(
        "infer leaf/capture/leaf.raw --engine model.onnx -o x.tif"
    )
    (capture / "WHITEREF_leaf.hdr").unlink()
    assert "0 WHITEREF" in refused("info leaf")


def test_the_crowns_train_from_their_shapefile(reference):
    crowns = reference / "scenes/crowns"
    chips = [f"{crowns}/chips/MLBS_{number}.tif" for number in range(10, 14)]
    Path("chips.csv").write_text("\n".join(["scene", *chips]))
    boxes = crowns / "boxes"
    cli(
        "run chips.csv",
        boxes / "train_MLBS.shp",
        "--join",
        boxes / "species.csv",
        "-o out --model mkl --radius 0 --folds 0 --max-per-class 20",
    )
    names = {item["name"] for item in cli("info out/model.onnx --json")["classes"]}
    assert {"ACRU", "QURU"} <= names
