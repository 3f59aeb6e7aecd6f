"""The TensorRT back end's contract: on a stand-in for each version, and with `-m gpu` for real."""

import json
import os
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path

import numpy as np
import pytest

from elnas.errors import ElnasError
from elnas.pipeline.engines import open_backend
from elnas.runtime.agreement import synthetic_pixels
from elnas.runtime.backends.trt import build, library
from elnas.runtime.backends.trt.cuda import Cuda
from elnas.runtime.mapper import Mapper
from elnas.runtime.streaming import classify_lines
from elnas.scene.opening import open_scene
from tests.helpers import cli, ids_of, mapped, refused
from tests.runtime.fake_cuda import FakeCuda
from tests.runtime.fake_tensorrt import fake_tensorrt
from tests.runtime.test_mapping import shuffled
from tests.toys import toy_model

VERSIONS = ("10.3", "10.13", "11.4")
ENGINE = Path("model.trt")
ROOT = Path.cwd()  # where pytest was started; each test runs in a folder of its own


def check_against_listing(module, version):
    """Where the real bindings' names lie beside the reference data, the stand-in has no others."""
    reference = os.environ.get("ELNAS_REFERENCE_DATA")
    if not reference:
        return
    listing = ROOT.joinpath(reference).parent / "tensorrt-api" / f"{version}.json"
    if listing.is_file():
        real = json.loads(listing.read_text())
        for name, members in module.offered.items():
            assert set(members) <= set(real[name]), name


def install_fakes(version, monkeypatch):
    """Make elnas find stand-ins for TensorRT and CUDA, and return the one for CUDA."""
    cuda = FakeCuda()
    module = fake_tensorrt(f"{version}.0", cuda)
    check_against_listing(module, version)
    module.__spec__ = ModuleSpec("tensorrt", None)
    monkeypatch.setitem(sys.modules, "tensorrt", module)
    monkeypatch.setitem(sys.modules, "cuda.bindings.runtime", cuda)
    monkeypatch.setenv("ELNAS_TENSORRT", "tensorrt")
    monkeypatch.setattr(build, "GPU_TILE_BYTES", 1 << 19)
    cuda.__spec__ = None
    cuda.tensorrt = module.state
    return cuda


@pytest.fixture(params=[*VERSIONS, pytest.param("real", marks=pytest.mark.gpu)])
def device(request, monkeypatch, toy):
    if request.param != "real":
        cuda = install_fakes(request.param, monkeypatch)
        yield
        assert cuda.live == 0
        return
    monkeypatch.delenv("ELNAS_TENSORRT")
    try:
        library.load()
        Cuda()
    except ElnasError as error:
        pytest.skip(str(error))
    yield


@pytest.fixture(params=VERSIONS)
def fake(request, monkeypatch, toy):
    cuda = install_fakes(request.param, monkeypatch)
    cli("export model.onnx")
    yield cuda
    assert cuda.live == 0


@pytest.mark.parametrize("mode", ["dense", "patch"])
def test_an_engine_maps_files_and_streams_like_its_onnx_file(device, mode):
    toy_model(Path("model.onnx"), mode=mode)
    np.save("x.npy", cube := shuffled(70, 90))
    cli("export model.onnx")
    assert "TensorRT" in cli("infer x.npy --engine model.trt --json")["maps"][0]["ran_on"]
    assert (ids_of("x.map.tif") == mapped(cube)).mean() > 0.999
    with open_backend(ENGINE) as backend, Mapper(backend) as mapper, open_scene("x.npy") as scene:
        assert (
            list(classify_lines(mapper, cube, scene.meta, batch=5)) == mapped(cube)
        ).mean() > 0.999


def test_layers_and_copies_are_timed(device):
    cli("export model.onnx")
    with open_backend(ENGINE) as backend:
        assert (
            sum(backend.layer_seconds(synthetic_pixels(backend.card.bands, (1, 9, 9, 12))).values())
            > 0
        )
        assert backend.lanes[0].copy_seconds > 0
        with pytest.raises(ElnasError, match="exceeds the engine's largest"):
            backend.lanes[0].buffer((1, 10**5, 9, 12))


def test_new_weights_under_an_old_name_never_meet_the_old_engine(device):
    cli("export model.onnx")
    toy_model(Path("model.onnx"), radius=1)
    assert "has changed since" in refused("infer scene.npy --engine model.trt")


def test_a_damaged_plan_is_refused(device):
    cli("export model.onnx")
    ENGINE.write_bytes(ENGINE.read_bytes()[:-9])
    assert "damaged" in refused("infer scene.npy --engine model.trt")


def test_buffers_are_made_once_and_both_streams_work(fake):
    np.save("x.npy", shuffled(100, 100))
    before = fake.allocations
    fake.used_streams = set()
    cli("infer x.npy scene.npy --engine model.trt -o maps")
    assert fake.allocations - before == 2 * 2 * 4  # lanes, host and device, tensors
    assert len(fake.used_streams) == 2


def test_a_failure_of_any_cuda_call_is_an_error_that_frees_everything(fake):
    start = fake.calls
    with open_backend(ENGINE) as backend:
        backend.predict(pixels := synthetic_pixels(backend.card.bands, (1, 9, 9, 12)))
        calls = fake.calls - start
    for index in range(1, calls + 1):
        fake.failing_call = fake.calls + index
        with (
            pytest.raises(ElnasError, match="cudaErrorMemoryAllocation"),
            open_backend(ENGINE) as backend,
        ):
            backend.predict(pixels)
        assert fake.live == 0


def test_an_engine_that_disagrees_is_not_kept(fake):
    fake.tensorrt.is_faulty = True
    assert "outside the fp32 tolerance" in refused("export model.onnx -o other.trt")


def test_the_timing_cache_serves_the_next_build(fake):
    assert fake.tensorrt.cache_in == b""
    cli("export model.onnx --overwrite")
    assert fake.tensorrt.cache_in == b"timings"


@pytest.mark.parametrize("change", ["gpu", "build"])
def test_a_stale_engine_is_rebuilt_once_into_the_cache(fake, toy, change):
    if change == "gpu":
        fake.gpu = "Thor"
    else:
        fake.tensorrt.build += 1
    plan = ENGINE.read_bytes()
    for name in ("a.tif", "b.tif"):
        cli("infer scene.npy --engine model.trt -o", name)
        assert np.array_equal(ids_of(name), mapped(toy[0]))
    assert (fake.tensorrt.builds, ENGINE.read_bytes()) == (2, plan)
    Path("model.onnx").unlink()
    message = refused("infer scene.npy --engine model.trt")
    assert "for Orin" in message
    assert ("on Thor" if change == "gpu" else "not compatible") in message
    assert "elnas-export model.onnx" in message


def test_an_engine_built_ahead_of_time_is_checked_at_its_first_load(fake):
    card = Path("model.trt.json")
    card.write_text(card.read_text().replace('"checked": true', '"checked": false'))
    fake.tensorrt.is_faulty = True
    assert "outside the fp32 tolerance" in refused("infer scene.npy --engine model.trt")
    fake.tensorrt.is_faulty = False
    cli("infer scene.npy --engine model.trt")
    assert len(list(Path(".cache").rglob("*.checked"))) == 1


def test_without_tensorrt_an_engine_is_an_error(toy):
    assert "TensorRT is not installed" in refused("export model.onnx")
