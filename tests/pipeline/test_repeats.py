import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import cli, ids_of, mapped, refused

REPEATS = (
    "run scene.npy labels.npy --model mkl --radius 1 --protocol random --train 2 --val 2 "
    "--repeats 2 --json"
)


@pytest.fixture
def cluster():
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(
        host="127.0.0.1", protocol="tcp", processes=False, **settings
    ) as local:
        yield local.scheduler_address


def test_repeats_give_mean_and_deviation_and_resume(toy):
    found = cli(REPEATS, "-o out")
    each = [json.loads(Path(f"out/repeat-{i}/metrics.json").read_text()) for i in range(2)]
    recalls = [metrics["per_class"][1]["recall"] for metrics in each]
    assert found["per_class"][1]["recall"] == {
        "mean": np.mean(recalls),
        "std": np.std(recalls, ddof=1),
        "values": recalls,
    }
    assert each[0]["audit"]["hash"] != each[1]["audit"]["hash"]
    shutil.rmtree("out/repeat-1")
    stamp = Path("out/repeat-0/model.onnx").stat().st_mtime_ns
    assert cli(REPEATS, "-o out") == found
    assert Path("out/repeat-0/model.onnx").stat().st_mtime_ns == stamp
    assert "--overwrite" in refused(f"{REPEATS} -o out --seed 5")
    assert "±" in cli(REPEATS.removesuffix("--json"), "-o out")


def test_repeats_of_a_cross_validation_differ_in_their_folds(toy):
    options = "--model mkl --radius 1 --max-per-class 10 --folds 2 --repeats 2 --workers 1"
    printed = cli("run scene.npy labels.npy -o out", options)
    assert "Leak-free" in printed
    assert "Plain SVM" in printed
    assert not np.array_equal(ids_of("out/repeat-0/folds.tif"), ids_of("out/repeat-1/folds.tif"))


def test_processes_and_a_cluster_give_the_same_results(toy, cluster):
    assert cli(REPEATS, "-o a --workers 2") == cli(REPEATS, "-o b --cluster", cluster)
    np.save("second.npy", toy[0][::-1])
    cli("infer scene.npy second.npy --engine model.onnx -o maps --cluster", cluster)
    assert np.array_equal(ids_of("maps/second.map.tif"), mapped(toy[0][::-1]))
