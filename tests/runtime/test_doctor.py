"""`doctor --engine`, on the CPU and on the stand-in for TensorRT."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from elnas.cli.main import app
from elnas.pipeline import trial
from elnas.pipeline.doctor import system
from elnas.runtime import profiling
from elnas.runtime.backends import base
from tests.helpers import cli, refused
from tests.runtime.test_tensorrt import install_fakes
from tests.toys import toy_model

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only forked steps inherit the stand-ins"),
    pytest.mark.filterwarnings("ignore:This process .* is multi-threaded"),
]


@pytest.fixture(autouse=True)
def quick(toy, monkeypatch):
    monkeypatch.setattr(profiling, "SYNTHETIC_BYTES", 1 << 18)
    monkeypatch.setattr(profiling, "TILES", (16,))
    monkeypatch.setattr(base, "GPU_TILE_BYTES", 1 << 19)  # the emulation times a default tile
    monkeypatch.setattr(trial, "PROFILE_SECONDS", 0.01)
    monkeypatch.setitem(trial.SCENE_SIZES, "dense", (24, 40))


@pytest.fixture
def fake(monkeypatch):
    return install_fakes("10.3", monkeypatch)


@pytest.fixture
def no_cuda_step(monkeypatch):
    """Its emulation is slow, and one test of it is enough."""
    monkeypatch.setattr(trial, "_cuda", lambda files: {})


def steps_of(model="model.onnx"):
    """The report's steps by name. It is printed, and no file is left, whether they pass or not."""
    before = set(Path().glob("[!.]*"))
    result = CliRunner().invoke(
        app, ["doctor", "--engine", model, "--json"], catch_exceptions=False
    )
    report = json.loads(result.stdout)
    assert result.exit_code == (0 if report["ok"] else 1)
    assert report["packages"]["numpy"]
    assert set(Path().glob("[!.]*")) == before
    return {step["name"]: step for step in report["steps"]}


def not_passed(steps):
    return {name: step["status"] for name, step in steps.items() if step["status"] != "passed"}


@pytest.mark.parametrize("mode", ["dense", "patch"])
def test_every_step_runs_on_tensorrt(fake, mode):
    toy_model(Path("model.onnx"), mode=mode)
    steps = steps_of()
    assert list(steps) == ["read", "cuda", "build", "check", "map", "profile"]
    assert not_passed(steps) == ({} if mode == "dense" else {"cuda": "skipped"})
    for name in ("check", "map", "profile"):
        assert steps[name]["result"]["ran_on"] == "TensorRT 10.3.0 on Orin"
    assert ("native" in steps["check"]["result"]["reference"]) == (mode == "dense")
    assert steps["map"]["result"]["overall"] > 0.999
    assert steps["profile"]["result"]["pixels_per_second"] > 0


def test_without_tensorrt_the_cpu_is_tried():
    printed = cli("doctor --engine model.onnx")
    for words in ("build: skipped", "check: passed", "reference: ONNX Runtime", "profile: passed"):
        assert words in printed


@pytest.mark.usefixtures("no_cuda_step")
def test_an_engine_that_disagrees_is_still_profiled(fake):
    cli("export model.onnx")
    fake.tensorrt.is_faulty = True
    steps = steps_of("model.trt")
    assert not_passed(steps) == {"build": "skipped", "check": "failed", "map": "failed"}
    assert "outside the fp32 tolerance" in steps["check"]["reason"]


@pytest.mark.parametrize(
    ("fault", "words"),
    [(lambda: os.kill(os.getpid(), signal.SIGKILL), "Killed"), (lambda: 1 / 0, "ZeroDivision")],
)
@pytest.mark.usefixtures("no_cuda_step")
def test_a_build_that_crashes_leaves_the_other_steps_to_the_cpu(fake, monkeypatch, fault, words):
    builder = sys.modules["tensorrt"].Builder
    monkeypatch.setattr(builder, "build_serialized_network", lambda *_: fault())
    steps = steps_of()
    assert not_passed(steps) == {"build": "failed"}
    assert words in steps["build"]["reason"]
    assert steps["map"]["result"]["ran_on"].endswith("on CPU")


def test_a_damaged_model_is_reported_and_a_missing_one_refused():
    Path("cut.onnx").write_bytes(Path("model.onnx").read_bytes()[:500])
    assert "cut short" in steps_of("cut.onnx")["read"]["reason"]
    assert "does not exist" in refused("doctor --engine absent.onnx")


def test_a_missing_dla_compiler_gets_its_remedy(monkeypatch, tmp_path):
    Path("tensorrt.py").write_text("raise ImportError('libnvdla_compiler.so: cannot open')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("ELNAS_TENSORRT", "tensorrt")
    monkeypatch.delitem(sys.modules, "tensorrt", raising=False)
    assert "apt-get install nvidia-l4t-dla-compiler" in refused("export model.onnx")


def test_a_gpu_that_the_user_may_not_open_names_the_groups(fake, monkeypatch):
    Path("dri").mkdir()
    Path("dri/renderD128").touch()
    monkeypatch.setattr(system, "DEVICES", Path())
    monkeypatch.setattr(system.os, "access", lambda *_: False)
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    advice = " ".join(system.probe_all()[1])
    assert "dri/renderD128" in advice
    assert "video,render" in advice
