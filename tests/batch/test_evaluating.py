"""Several maps are scored as one."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score

from tests.batch.tiles import BATCH, cut, placed
from tests.helpers import UTM, cli, mapped, refused, write_tiff


@pytest.fixture
def truth(scene):
    """Maps of the tiles, and `labels.tif`, which has no label in the last tile."""
    cube, labels = scene
    labels = labels.copy()
    labels[11:, 20:] = 0
    labels[:11, :9] = 7
    write_tiff("labels.tif", labels, **UTM)
    cli(BATCH, "--mosaic maps/all.tif --confidence --png")
    return labels, mapped(cube)


def check(score, labels, ids):
    known = labels > 0
    assert score["pixels"] == known.sum()
    assert score["oa"] == pytest.approx(accuracy_score(labels[known], ids[known]))
    present = np.unique(labels[known])
    expected = f1_score(labels[known], ids[known], labels=present, average="macro")
    assert score["macro_f1"] == pytest.approx(expected)


@pytest.mark.parametrize("given", ["one file", "folder", "renamed", "list"])
def test_the_score_is_that_of_all_pixels_together(truth, given):
    labels, ids = truth
    files = cut(labels, folder="truth")
    if given == "renamed":
        for file in files:
            file.rename(file.with_stem(f"{file.stem.replace('_', '-')}_GT"))
    rows = "".join(f"tiles/{file.name};{file}\r\n" for file in files)
    Path("list.csv").write_text(f"image;mask\r\n{rows}", "utf-8-sig")
    source = {"one file": "labels.tif", "list": "list.csv"}.get(given, "truth")
    score = cli("evaluate maps", source, "--json")
    check(score, labels, ids)
    assert score["confusion"] == cli("evaluate maps/all.tif labels.tif --json")["confusion"]
    own = {Path(item["map"]).name: item for item in score["maps"]}
    check(own["t_0_0.map.tif"], labels[:11, :9], ids[:11, :9])
    check(own["t_11_9.map.tif"], labels[11:, 9:20], ids[11:, 9:20])
    assert own["t_11_20.map.tif"]["oa"] is None
    assert score["leakage"]["verdict"] == "unverified"


def test_masks_may_lie_beside_their_cubes_but_other_names_are_not_paired(truth):
    labels, ids = truth
    write_tiff("tiles/t_11_9_mask.tif", labels[11:, 9:20], **placed(11, 9))
    check(cli("evaluate maps tiles --json"), labels[11:, 9:20], ids[11:, 9:20])
    for file in cut(labels, folder="truth"):
        file.rename(file.with_stem(file.stem.replace("t_", "south_")))
    assert "No map is named after" in refused("evaluate maps truth")


def test_a_shell_pattern_and_labels_of_a_part(truth):
    labels, ids = truth
    write_tiff("part.tif", labels[:8, 5:15], **placed(0, 5))
    maps = sorted(Path("maps").glob("t_*.tif"))
    check(cli("evaluate", *maps, "part.tif --json"), labels[:8, 5:15], ids[:8, 5:15])
    assert "t_0_9.map.tif" in cli("evaluate", *maps, "part.tif")


def test_a_runs_test_scenes_keep_their_verdict(scene):
    rows = []
    for name, role, cols in (("a", "train", 0), ("b", "test", 16), ("c", "test", 24)):
        write_tiff(f"{name}.tif", scene[0][:, cols : cols + 6], **placed(0, cols))
        write_tiff(f"{name}_gt.tif", scene[1][:, cols : cols + 6], **placed(0, cols))
        rows.append(f"{name}.tif,{name}_gt.tif,{role}\n")
    Path("list.csv").write_text("scene,labels,role\n" + "".join(rows))
    metrics = cli("run list.csv -o out --model mkl --radius 1 --max-per-class 20 --json")
    score = cli("evaluate out/maps list.csv --json")
    assert score["confusion"] == metrics["confusion"]
    assert score["leakage"]["verdict"] == metrics["leakage"]["verdict"] == "leak-free"


def test_what_is_unclear_is_refused(truth, caplog):
    cut(truth[0], folder="truth")
    Path("list.csv").write_text("scene,labels\ntiles/unmapped.tif,labels.tif\n")
    assert "No map is named after 'unmapped'" in refused("evaluate maps list.csv")
    assert "--split has no effect" in refused("evaluate maps labels.tif --split labels.tif")
    write_tiff("away.tif", truth[0], **placed(900, 0))
    assert "no labelled pixel on any map" in refused("evaluate maps away.tif")
    cli("infer whole.tif --engine model.onnx")
    cli("evaluate maps whole.map.tif labels.tif")
    assert "The maps overlap" in caplog.text
