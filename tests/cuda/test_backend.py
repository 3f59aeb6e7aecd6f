"""The CUDA engine as users meet it: when it runs, what it checks, and what it frees."""

import gc
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.io import savemat

import elnas
from elnas.errors import ElnasError
from elnas.pipeline.engines import open_backend
from elnas.runtime import profiling
from elnas.runtime.backends import choice
from elnas.runtime.backends.cuda import transfers
from elnas.runtime.mapper import Mapper
from elnas.runtime.options import EngineOptions
from elnas.runtime.streaming import stream_strips
from elnas.scene.opening import open_scene
from tests.cuda.fake_driver import fail_each_call
from tests.cuda.models import indian_pines, indian_pines_file
from tests.helpers import cli, ids_of, mapped, refused, write_envi
from tests.runtime.test_mapping import shuffled
from tests.toys import toy_model, toy_samples

INFER = "infer scene.npy --engine model.onnx --overwrite"
ON_GPU = EngineOptions(backend="cuda", threads=2)
ROOT = Path(__file__).parents[2]


def ran_on(command):
    return cli(command, "--json")["maps"][0]["ran_on"]


def streamed(command, data, monkeypatch):
    """Return the bytes that the command gives for this file on its stdin."""
    with Path(data).open("rb") as lines, Path("lines.out").open("wb") as sink:
        pipes = {"stdin": SimpleNamespace(buffer=lines), "stdout": SimpleNamespace(buffer=sink)}
        monkeypatch.setattr("elnas.cli.infer_command.sys", SimpleNamespace(**pipes))
        cli(command)
    return Path("lines.out").read_bytes()


@pytest.fixture
def slow_cpu(monkeypatch):
    """Makes every job large enough for a GPU."""
    monkeypatch.setattr(choice, "CORE_MULTIPLY_ADDS", 1)


def test_indian_pines_maps_from_a_file_and_as_a_stream(toolchain, monkeypatch):
    cube = indian_pines()
    Path("model.onnx").write_bytes(indian_pines_file().content)
    savemat("scene.mat", {"cube": cube})
    command = "infer scene.mat --engine model.onnx --backend cuda --probabilities -o gpu.tif"
    assert ran_on(command).startswith("the CUDA engine (sm_")
    expected = elnas.load("model.onnx", device="cpu").predict(cube, probabilities=True)
    assert np.abs(elnas.open("gpu.probabilities.tif").read() - expected.probabilities).max() < 1e-3
    second, best = np.moveaxis(np.sort(expected.probabilities)[..., -2:], -1, 0)
    assert ((ids_of("gpu.tif") == expected.ids) | (best - second < 2e-3)).all()
    assert len(np.unique(expected.ids)) > 3

    write_envi("lines.img", cube)
    command = "infer - --header lines.hdr --engine model.onnx --backend cuda --batch 7"
    lines = streamed(command, "lines.img", monkeypatch)
    assert lines == ids_of("gpu.tif").astype(np.uint8).tobytes()


def test_deep_shadow_keeps_its_probabilities(toolchain):
    """Centring makes a dark pixel the small difference of large numbers."""
    file = indian_pines_file()
    pixels = indian_pines()[None, :12, :24] * np.float32(0.05)
    Path("model.onnx").write_bytes(file.content)
    with (
        open_backend("model.onnx", EngineOptions(device="cpu")) as cpu,
        toolchain.open_unchecked(file, threads=1) as gpu,
    ):
        found, expected = (each.run(pixels, probabilities=True) for each in (gpu, cpu))
    assert np.abs(found["probabilities"] - expected["probabilities"]).max() < 1e-4


@pytest.mark.parametrize("cols", [1, 31, 600])
@pytest.mark.parametrize("radius", [0, 2])
def test_any_width_and_thread_count_gives_the_cpus_map(toolchain, cols, radius):
    toy_model(Path("model.onnx"), radius)
    cube = shuffled(9, cols)
    assert np.array_equal(mapped(cube, threads=3, backend="cuda"), mapped(cube, backend="native"))


def test_python_maps_and_streams_from_any_thread(toolchain, toy):
    expected = mapped(toy[0], backend="native")
    found = []
    with elnas.load("model.onnx", device="cuda") as model:
        worker = threading.Thread(target=lambda: found.append(model.predict(toy[0])))
        worker.start()
        found.append(list(model.stream(toy[0], batch=1)))
        worker.join()
        next(model.stream(toy[0]))  # and is dropped half way
        gc.collect()
    assert len(found) == 2
    assert all(np.array_equal(ids, expected) for ids in found)


def test_profile_times_each_kernel(toolchain, toy, monkeypatch):
    monkeypatch.setattr(profiling, "SYNTHETIC_BYTES", 1 << 18)
    monkeypatch.setattr(profiling, "TILES", (16,))
    monkeypatch.setattr("elnas.runtime.backends.base.GPU_TILE_BYTES", 1 << 19)
    found = cli("profile --engine model.onnx --seconds 0 --width 40 --line-rate 50 --json")
    assert found["backend"].startswith("the CUDA engine")
    assert len(found["layer_ms"]) == 2
    assert min(found["layer_ms"].values()) > 0
    assert found["sensor"]["margin"] > 0


def test_a_stream_computes_each_line_once_and_allocates_nothing_more(fake, toy):
    cube = shuffled(40, 50)
    with open_backend("model.onnx", ON_GPU) as backend, Mapper(backend) as mapper:
        binding = mapper.bind(open_scene(cube).meta)
        binding.checked = True
        strips = stream_strips(mapper, cube, binding, batch=1)
        for _ in range(3):
            next(strips)
        fake.calls.clear()
        fake.launches.clear()
        for _ in range(20):
            next(strips)
        assert fake.launches == [("stage_0", 3, 1), ("stage_1", 3, 1)] * 20
        assert not [name for name in fake.calls if "Alloc" in name]
        strips.close()


@pytest.mark.parametrize("is_integrated", [False, True])
def test_a_batch_is_staged_while_the_last_one_is_on_the_device(
    fake, toy, monkeypatch, is_integrated
):
    fake.is_integrated = is_integrated
    monkeypatch.setattr(transfers, "BATCH_BYTES", 1)
    with open_backend("model.onnx", ON_GPU) as backend:
        fake.calls.clear()
        fake.uploaded = 0
        backend.predict(toy[0][None, :5].astype(np.float32))
    steps = [name for name in fake.calls if name in ("cuStreamWaitEvent", "cuEventSynchronize")]
    assert steps[:3] == ["cuStreamWaitEvent", "cuStreamWaitEvent", "cuEventSynchronize"]
    assert (fake.uploaded == 0) == is_integrated


def test_only_the_used_bands_of_bil_lines_are_sent(fake):
    bands = toy_samples().bands.model_copy(update={"count": 120, "used": range(0, 120, 10)})
    toy_model(Path("model.onnx"), 0, bands_used=bands.model_validate(dict(bands)))
    write_envi("x.img", cube := shuffled(8, 32).repeat(10, axis=2))
    with open_backend("model.onnx", ON_GPU) as backend, Mapper(backend) as mapper:
        with open_scene("x.img") as scene:
            fake.uploaded = 0
            (strip,) = mapper.strips(scene, mapper.bind(scene.meta))
        assert fake.uploaded == cube.nbytes // 10
    assert np.array_equal(strip.ids, mapped("x.img", backend="native"))


def test_a_small_job_never_starts_the_gpu(fake, toy):
    assert ran_on(INFER).startswith("the native engine")
    assert elnas.load("model.onnx").predict(toy[0]).any()
    assert fake.calls == []


def test_a_large_job_and_a_stream_run_on_the_gpu_unless_the_cpu_is_asked_for(fake, toy, slow_cpu):
    assert ran_on(INFER) == "the CUDA engine (sm_87, NVRTC 12.6) on Orin"
    assert ran_on(f"{INFER} --device cpu").startswith("the native engine")
    assert "only on a GPU" in refused(f"{INFER} --device cpu --backend cuda")


def test_a_job_between_the_two_takes_the_gpu_once_its_kernels_are_compiled(fake, toy, monkeypatch):
    work = toy[0][:, :, 0].size * elnas.load("model.onnx").card.multiply_adds
    monkeypatch.setattr(choice, "CORE_MULTIPLY_ADDS", work / 2)  # so it takes two seconds
    assert ran_on(f"{INFER} --threads 1").startswith("the native engine")
    ran_on(f"{INFER} --backend cuda")
    assert ran_on(f"{INFER} --threads 1").startswith("the CUDA engine")


def test_python_moves_to_the_gpu_for_a_stream_and_stays_there(fake, toy):
    with elnas.load("model.onnx") as model:
        expected = model.predict(toy[0])
        assert not fake.launches
        assert np.array_equal(list(model.stream(toy[0])), expected)
        fake.launches.clear()
        assert np.array_equal(model.predict(toy[0]), expected)
        assert fake.launches


def test_the_cubin_and_the_check_are_made_once_and_a_damaged_cubin_again(fake, toy):
    ran_on(f"{INFER} --backend cuda")
    first = len(fake.launches)
    ran_on(f"{INFER} --backend cuda")
    assert len(fake.launches) - first < first / 2
    assert fake.nvrtc.compiled == ["sm_87"]
    (cubin,) = Path(".cache").rglob("*.cubin")
    cubin.write_bytes(cubin.read_bytes()[:-3])
    fake.gpu = "Another Orin"
    ran_on(f"{INFER} --backend cuda")
    assert fake.nvrtc.compiled == ["sm_87"] * 2
    assert len(list(Path(".cache").rglob("*.checked"))) == 2


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("* sharpness", "* sharpness / 2", "on synthetic pixels, is outside the fp32 tolerance"),
        ("+ own.offsets[p]", "", "on stored lines, is outside the fp32 tolerance"),
    ],
)
def test_a_failed_check_is_an_error_if_the_gpu_was_asked_for(
    fake, toy, slow_cpu, caplog, right, wrong, words
):
    fake.nvrtc.edit = lambda source: source.replace(right, wrong)
    assert ran_on(INFER).startswith("the native engine")
    assert "model.onnx runs on the CPU, and not on Orin. The CUDA engine" in caplog.text
    for option in ("--backend cuda", "--device cuda"):
        assert words in refused(f"{INFER} {option}")


def turing(fake, monkeypatch):
    fake.capability = (7, 5)


def without_nvrtc(fake, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.nvrtc", None)


@pytest.mark.parametrize(("change", "words"), [(turing, "Ampere"), (without_nvrtc, "NVRTC")])
def test_a_gpu_that_cannot_run_it_is_named(fake, toy, slow_cpu, monkeypatch, caplog, change, words):
    change(fake, monkeypatch)
    assert words in refused(f"{INFER} --backend cuda")
    assert ran_on(INFER).startswith("the native engine")
    assert words in caplog.text
    assert any(words in advice for advice in cli("doctor --json")["advice"])


def test_without_a_gpu_the_cpu_runs_and_nothing_is_said(toy, slow_cpu, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    assert ran_on(INFER).startswith("the native engine")
    assert "WARNING" not in caplog.text
    assert "CUDA bindings" in refused(f"{INFER} --backend cuda")
    with pytest.raises(ElnasError, match="CUDA bindings"):
        elnas.load("model.onnx", backend="cuda")


def test_a_patch_model_is_not_for_it(fake, toy, slow_cpu):
    toy_model(Path("model.onnx"), mode="patch")
    assert "patch-mode" in refused(f"{INFER} --backend cuda")
    assert ran_on(INFER).startswith("ONNX Runtime")


def test_a_failure_of_any_driver_call_frees_everything(fake, toy):
    def work():
        with open_backend("model.onnx", ON_GPU) as backend, Mapper(backend) as mapper:
            scene = open_scene(toy[0][:4, :4])
            return [strip.ids for strip in mapper.strips(scene, mapper.bind(scene.meta))]

    fail_each_call(fake, work)


def test_the_real_bindings_take_its_calls_and_it_needs_no_other_runtime(toy):
    pytest.importorskip("cuda.bindings.driver")
    script = [sys.executable, "-m", "tests.cuda.through_bindings", Path.cwd() / "model.onnx"]
    done = subprocess.run([*script, Path.cwd() / "scene.npy"], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
