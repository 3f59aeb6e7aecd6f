"""Every route from labels to a model goes through export, in every precision, to a right map."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.helpers import cli, ids_of, refused
from tests.toys import IDS, toy_scene

STORED = Path(__file__).parents[1] / "stored" / "v1"
TRAINING = "--effort 0.1 --max-per-class 20"
SEARCH = f"{TRAINING} --radius 1 --ops se --width 16"
PAPER = "--preset paper --effort 0.03 --radius 1 --node-width 4 --ops se --max-per-class 8"
MKL = "--model mkl --radius 1 --max-per-class 20"
GENOTYPE = '{"format": "elnas-genotype", "version": 1, "radius": 1, "width": 16}'

# Each route leaves `model.pt`, or for the kernel machine `model.onnx`. `some.npy` lacks a class.
ROUTES = {
    "run": [f"run scene.npy labels.npy -o . --folds 0 {SEARCH}"],
    "paper": [f"run scene.npy labels.npy -o . --folds 0 {PAPER}"],
    "kernel machine": [f"run scene.npy labels.npy -o . --folds 0 {MKL}"],
    "refit": [f"run scene.npy labels.npy -o . --protocol random --refit {SEARCH}"],
    "kernel refit": [f"run scene.npy labels.npy -o . --protocol random --refit {MKL}"],
    "search and train": [
        f"search scene.npy labels.npy -o found.json {SEARCH}",
        f"train scene.npy labels.npy --genotype found.json -o model.pt {TRAINING}",
    ],
    "adapt": [
        f"train scene.npy labels.npy --genotype plain.json -o first.pt {TRAINING}",
        f"train flight.npy some.npy --from first.pt -o model.pt --folds 0 {TRAINING}",
    ],
    "adapt twice, with a new class": [
        f"train scene.npy some.npy --genotype plain.json -o first.pt {TRAINING}",
        f"train flight.npy labels.npy --from first.pt -o second.pt --folds 0 {TRAINING}",
        f"train scene.npy some.npy --from second.pt -o model.pt --folds 0 {TRAINING}",
    ],
    "stored genotype": [
        f"train scene.npy labels.npy --genotype stored.json -o model.pt {TRAINING}",
    ],
}
KEEP_BRIGHTNESS = ("paper", "stored genotype")  # other light is refused where these misread it


def maps_in_every_precision(scene):
    """Export `model.pt` or `model.onnx`, and give the scene's map by each file of the model."""
    is_network = Path("model.pt").exists()
    source = "model.pt" if is_network else "model.onnx"
    models = [source, "fp16.onnx"]
    cli(f"export {source} --fp16 --scene {scene} -o fp16.onnx")
    if is_network:
        cli(f"export {source} -o fp32.onnx")
        cli(f"export {source} --int8 --scene {scene} -o int8.onnx")
        models += ["fp32.onnx", "int8.onnx"]
    else:
        assert "no INT8" in refused(f"export {source} --int8 --scene {scene} -o int8.onnx")
    for model in models:
        cli(f"infer {scene} --engine {model} -o by-{model}.tif")
    return [ids_of(f"by-{model}.tif") for model in models]


@pytest.mark.parametrize("route", ROUTES)
@settings(max_examples=2, phases=[Phase.generate])
@given(
    seed=st.integers(0, 1000),
    ids=st.lists(st.integers(1, 400), min_size=3, max_size=3, unique=True),
    units=st.sampled_from([1.0, 1e-4, 10.0]),
    light=st.floats(0.8, 1.2),
)
def test_a_route_ends_in_a_right_map(tmp_path, monkeypatch, route, seed, ids, units, light):
    monkeypatch.chdir(tempfile.mkdtemp(dir=tmp_path))
    if route in KEEP_BRIGHTNESS:
        light = 1.0
    cube, labels = toy_scene(seed=seed)
    labels = np.select([labels == key for key in IDS], ids)
    np.save("scene.npy", cube * np.float32(units))
    np.save("flight.npy", toy_scene(seed=seed + 1)[0] * np.float32(units * light))
    np.save("labels.npy", labels)
    np.save("some.npy", np.where(labels == ids[0], 0, labels))
    Path("plain.json").write_text(GENOTYPE)
    shutil.copy(STORED / "genotype.json", "stored.json")
    for command in ROUTES[route]:
        cli(command, f"--seed {seed}")
    for mapped in maps_in_every_precision("flight.npy"):
        assert np.mean(mapped == labels) > 0.85


@pytest.mark.parametrize("adapted", [False, True])
def test_a_stored_version_1_model_goes_the_same_way(adapted):
    for name in ("scene.npy", "labels.npy"):
        shutil.copy(STORED / name, name)
    shutil.copy(STORED / "model.pt", "stored.pt" if adapted else "model.pt")
    if adapted:
        cli("train scene.npy labels.npy --from stored.pt -o model.pt --folds 0", TRAINING)
    for mapped in maps_in_every_precision("scene.npy"):
        assert np.mean(mapped == ids_of(STORED / "map.npy")) > 0.9
