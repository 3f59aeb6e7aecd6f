"""The TensorRT back end's contract: on a stand-in for each version, and with `-m gpu` for real."""

import json
import os
import sys
from contextlib import closing
from importlib.machinery import ModuleSpec
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from elnas.errors import ElnasError
from elnas.pipeline.engines import open_backend
from elnas.runtime.backends.agreement import synthetic_pixels
from elnas.runtime.backends.cuda.driver import Cuda
from elnas.runtime.backends.trt import build, library
from elnas.runtime.mapper import Mapper
from elnas.runtime.mapping.sweeps import Sweeps
from elnas.runtime.streaming import classify_lines
from elnas.scene.opening import open_scene
from elnas.scene.values.conversion import fill_window
from tests.cuda.fake_driver import FakeDriver, fail_each_call
from tests.helpers import cli, ids_of, mapped, refused
from tests.native.scenes import LAYOUTS, TYPES, random_scene, seeds, widths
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
    cuda = FakeDriver(is_integrated=version == "10.3").install(monkeypatch)
    module = fake_tensorrt(f"{version}.0", cuda)
    check_against_listing(module, version)
    module.__spec__ = ModuleSpec("tensorrt", None)
    monkeypatch.setitem(sys.modules, "tensorrt", module)
    monkeypatch.setenv("ELNAS_TENSORRT", "tensorrt")
    monkeypatch.setattr(build, "GPU_TILE_BYTES", 1 << 19)
    cuda.tensorrt = module.state
    return cuda


@pytest.fixture(params=[*VERSIONS, pytest.param("real", marks=pytest.mark.gpu)])
def device(request, monkeypatch, toy):
    if request.param != "real":
        cuda = install_fakes(request.param, monkeypatch)
        yield
        assert cuda.leaks == {}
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
    assert cuda.leaks == {}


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
        assert backend.seconds["copy"] > 0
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


@pytest.mark.parametrize("mode", ["dense", "patch"])
def test_the_device_converts_stored_lines_as_numpy_does(device, mode):
    toy_model(Path("model.onnx"), mode=mode)
    cli("export model.onnx")
    with open_backend(ENGINE) as backend:

        @given(seeds, widths, st.sampled_from(TYPES), st.sampled_from(list(LAYOUTS)))
        def check(seed, cols, dtype, layout):
            cols = min(cols, backend.tile_size())
            scene, recipe = random_scene(seed, 3, cols, backend.card.bands, dtype, layout)
            pixels = np.empty((3 + 4, cols + 4, 12), np.float32)
            invalid = fill_window(scene, recipe, -2, -2, pixels)[2:-2, 2:-2]
            expected = backend.run(pixels[None])
            with closing(Sweeps(backend)) as sweeps:
                found = sweeps.map(scene, recipe, slice(0, 3), slice(0, cols))
            assert np.array_equal(found["invalid"], invalid)
            for name in ("confidence", "novelty"):
                assert np.allclose(found[name], expected[name][0], rtol=1e-3, atol=1e-3)

        check()
        assert backend.seconds["convert"] == 0  # on the host


def test_only_stored_bytes_are_sent_and_both_streams_work(fake):
    np.save("x.npy", cube := shuffled(100, 100))
    with open_backend(ENGINE) as backend, Mapper(backend) as mapper, open_scene(cube) as scene:
        binding = mapper.bind(scene.meta)
        fake.used_streams = set()
        fake.uploaded = 0
        assert sum(len(strip.ids) for strip in mapper.strips(scene, binding)) == 100
        assert fake.uploaded < (1 if fake.is_integrated else 2 * cube.nbytes)
    assert len(fake.used_streams) == 2


@pytest.mark.parametrize("fault", ["no NVRTC", "a wrong converter"])
def test_the_cpu_converts_where_the_device_cannot(fake, toy, monkeypatch, caplog, fault):
    if fault == "no NVRTC":
        monkeypatch.setitem(sys.modules, "cuda.bindings.nvrtc", None)
    else:
        fake.nvrtc.edit = lambda source: source.replace("+ own.offsets[p]", "")
    cli("infer scene.npy --engine model.trt")
    assert np.array_equal(ids_of("scene.map.tif"), mapped(toy[0]))
    assert "The CPU converts the engine's input" in caplog.text


def test_a_failure_of_any_cuda_call_frees_everything(fake, toy):
    def work():
        with open_backend(ENGINE) as backend, Mapper(backend) as mapper:
            scene = open_scene(toy[0][:4, :4])
            return next(mapper.strips(scene, mapper.bind(scene.meta))).ids

    fail_each_call(fake, work)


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
    assert len(list(Path(".cache").rglob("*.checked"))) == 2  # the plan and the converter


def test_without_tensorrt_an_engine_is_an_error(toy):
    assert "TensorRT is not installed" in refused("export model.onnx")
