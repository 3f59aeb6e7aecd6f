"""No score is called leak-free if the genotype, the model or another scene saw its pixels."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from rasterio import Affine

from elnas.evaluate.leakage import seen
from elnas.evaluate.splits import TRAIN, Split
from elnas.pipeline.engines import read_card
from elnas.pipeline.fitting.dataset import LabelledScene
from elnas.runtime.model.card import ModelCard
from elnas.scene.base import Grid
from elnas.scene.formats.writers.create import RADIUS_KEY, SPLIT_KEY, write_raster
from elnas.scene.formats.writers.raster import Raster
from elnas.scene.labels.legend import Legend
from elnas.scene.labels.reading import describe_classes, read_labels
from elnas.scene.options import ReadOptions
from tests.helpers import UTM, cli, write_envi, write_tiff
from tests.toys import toy_scene

MKL = "--model mkl --radius 1 --max-per-class 10"
SEARCH = "--effort 0.02 --radius 1 --ops se --width 8 --max-per-class 10"
TRAINING = "--effort 0.02 --max-per-class 10"
STORED = Path(__file__).parents[1] / "stored" / "v1"


@pytest.fixture
def split(toy):
    roles = np.zeros(toy[1].shape, np.uint8)
    roles[:8] = 1
    roles[14:] = 3
    np.save("split.npy", roles)
    np.save("turned.npy", roles[::-1])


def verdict(map_path, labels="labels.npy", options="--split split.npy"):
    return cli("evaluate", map_path, labels, options, "--json")["leakage"]["verdict"]


def verdict_on_model(model, scene="scene.npy", **evaluation):
    cli("infer", scene, "--engine", model, "-o map.tif --overwrite")
    return verdict("map.tif", **evaluation)


def list_verdicts(train, test, labels="labels.npy"):
    """Return the verdict of `run` on two scenes, and that of `evaluate` on the test scene's map."""
    Path("list.csv").write_text(
        f"scene,labels,role\n{train},{labels},train\n{test},{labels},test\n"
    )
    found = cli("run list.csv -o out --json", MKL)["leakage"]["verdict"]
    name = max(path.name for path in Path("out/splits").glob("*.tif"))
    return found, verdict(f"out/maps/{name}", labels, f"--split out/splits/{name}")


def test_one_cube_under_two_names_is_not_leak_free(toy):
    write_envi("a.raw", toy[0])
    write_tiff("b.tif", toy[0].astype(np.float32))
    assert list_verdicts("a.hdr", "b.tif") == ("unverified",) * 2


@pytest.mark.parametrize(("start", "expected"), [(22, "unverified"), (24, "leak-free")])
def test_crops_that_share_rows_are_not_leak_free(toy, start, expected):
    cube = toy_scene(rows=48)[0]
    np.save("a.npy", cube[:24])
    np.save("b.npy", cube[start : start + 24])
    assert list_verdicts("a.npy", "b.npy") == (expected,) * 2
    assert verdict("out/maps/a.tif", options="--split out/splits/b.tif") == "unverified"


@pytest.mark.parametrize(("gap", "expected"), [(1, "unverified"), (2, "leak-free")])
def test_adjacent_tiles_are_not_leak_free(toy, gap, expected):
    for name, seed in (("a.tif", 0), ("b.tif", 1)):
        place = UTM["transform"] * Affine.translation(seed * (30 + gap), 0)
        write_tiff(name, toy_scene(seed=seed)[0], crs=UTM["crs"], transform=place)
    assert list_verdicts("a.tif", "b.tif") == (expected,) * 2


@pytest.mark.parametrize(
    ("searched", "expected"),
    [
        ("scene.npy labels.npy --split split.npy", "leak-free"),
        ("other.npy labels.npy", "leak-free"),
        ("scene.npy labels.npy", "unverified"),
        ("scene.npy labels.npy --split turned.npy", "unverified"),
        ("crop.npy crop_labels.npy", "unverified"),
    ],
)
def test_a_model_has_seen_what_its_genotype_saw(toy, split, searched, expected):
    np.save("other.npy", toy_scene(seed=1)[0])
    np.save("crop.npy", toy[0][18:])
    np.save("crop_labels.npy", toy[1][18:])
    cli("search", searched, "-o g.json", SEARCH)
    cli("train scene.npy labels.npy --split split.npy --genotype g.json -o m.pt", TRAINING)
    assert verdict_on_model("m.pt") == expected


def test_an_adapted_model_has_seen_what_the_old_one_saw(split):
    np.save("other.npy", toy_scene(seed=1)[0])
    cli("run scene.npy labels.npy --folds 0 -o out", SEARCH)
    cli("train other.npy labels.npy --split split.npy --from out/model.pt -o new.pt", TRAINING)
    assert verdict_on_model("new.pt", "other.npy") == "leak-free"
    assert verdict_on_model("new.pt", "scene.npy") == "unverified"
    cli("train scene.npy labels.npy --split split.npy --from new.pt -o back.pt", TRAINING)
    assert verdict_on_model("back.pt") == "unverified"


def test_the_record_travels_in_every_format_that_has_tags(split):
    cli("run scene.npy labels.npy --split split.npy -o out", MKL)
    for name in ("m.tif", "m.img", "m.mat", "m.png"):
        cli("infer scene.npy --engine out/model.onnx --overwrite -o", name)
        assert verdict(name) == "leak-free"
        assert verdict(name, options="--split turned.npy") == "unverified"
    np.save("flipped.npy", np.load("scene.npy")[::-1])
    assert verdict_on_model("out/model.onnx", "flipped.npy") == "unverified"
    compared = cli("compare map.tif out/map.tif --labels labels.npy --split split.npy --json")
    assert [s["leakage"]["verdict"] for s in compared["scores"].values()] == [
        "unverified",
        "leak-free",
    ]


def test_version_1_files_open_and_do_not_say_what_they_saw():
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    card = read_card(Path("model.onnx"))
    assert (card.version, card.provenance.seen) == (3, None)
    as_stored = json.dumps({**card.model_dump(mode="json", exclude_unset=True), "version": 1})
    assert ModelCard.parse(as_stored, "card") == card
    assert verdict_on_model("model.onnx", options="--split split.tif") == "leaks"
    cli("split labels.npy -o apart.tif --radius", str(card.radius))
    cli("train scene.npy labels.npy --split apart.tif --genotype genotype.json -o m.pt", TRAINING)
    assert verdict_on_model("m.pt", options="--split apart.tif --radius 1") == "unverified"


def test_a_version_1_map_is_leak_free_only_on_the_users_word(toy, split):
    tags = {RADIUS_KEY: "2", SPLIT_KEY: Split(np.load("split.npy")).hash}
    legend = Legend(describe_classes([read_labels("labels.npy")], None))
    write_raster(Path("old.tif"), Raster(Grid(*toy[1].shape), legend, tags), toy[1])
    assert verdict("old.tif") == "unverified"
    assert verdict("old.tif", options="--split split.npy --radius 2") == "leak-free"
    assert verdict("old.tif", options="--split turned.npy --radius 2") == "unverified"


def test_the_record_is_bounded_and_holds_nothing_of_the_test_pixels(toy, split, monkeypatch):
    labels = read_labels("labels.npy")

    def record(cubes, roles):
        scenes = [LabelledScene(cube, ReadOptions(), labels, Split(roles)) for cube in cubes]
        return seen.record_seen(scenes, radius=1)

    changed = toy[0].copy()
    changed[14:] += 1
    assert record([changed], np.load("split.npy")) == record([toy[0]], np.load("split.npy"))
    monkeypatch.setattr(seen, "MAX_SCENES", 5)
    cubes = [toy_scene(seed=seed)[0] for seed in range(8)]
    found = record(cubes, np.full(labels.grid.shape, TRAIN, np.uint8))
    assert (len(found.scenes), found.omitted) == (5, 3)
    assert len(found.model_dump_json()) < 10_000
