"""The native engine as users meet it: when it runs, and that it gives ONNX Runtime's map."""

import subprocess
import sys
import tracemalloc
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import elnas
from elnas.errors import ElnasError
from elnas.export.parity import export_network
from elnas.export.precision import to_fp16, to_int8
from elnas.pipeline.engines import open_backend
from elnas.runtime.backends.native import backend as native
from elnas.runtime.backends.native import schedule
from elnas.runtime.backends.native.backend import NativeSweep
from elnas.runtime.mapper import Mapper
from elnas.runtime.mapping import sweeps
from elnas.runtime.model.checksum import seal
from elnas.runtime.options import EngineOptions
from elnas.runtime.streaming import classify_lines, stream_strips
from elnas.scene.opening import open_scene
from tests.helpers import cli, ids_of, mapped, refused, write_envi
from tests.native.models import random_network
from tests.runtime.test_mapping import shuffled
from tests.toys import toy_model

INFER = "infer scene.npy --engine model.onnx --overwrite"
STORED = Path(__file__).parents[1] / "stored" / "v1"


def ran_on(command):
    return cli(command, "--json")["maps"][0]["ran_on"]


def test_it_is_the_default_and_backend_picks_another(toy, caplog):
    assert ran_on(INFER).startswith("the native engine (")
    assert "model.onnx runs in the native engine" in caplog.text
    assert ran_on(f"{INFER} --backend onnxruntime -o other.tif").startswith("ONNX Runtime")
    assert np.array_equal(ids_of("scene.map.tif"), ids_of("other.tif"))
    assert cli("doctor --json")["native_engine"] in ("AVX-512", "AVX2", "NEON", "portable")


def test_it_needs_neither_onnx_runtime_nor_onnx(toy):
    write_envi("x.img", toy[0])
    script = f"""
import sys
sys.modules.update(onnxruntime=None, onnx=None, torch=None)
import elnas
from elnas.cli.main import app
found = elnas.load("model.onnx").predict("scene.npy", probabilities=True)
assert abs(found.probabilities.sum(2) - 1).max() < 1e-5
for command in ({INFER!r}, "info model.onnx", "infer - --header x.hdr --engine model.onnx"):
    assert not app(command.split(), standalone_mode=False)
"""
    with Path("x.img").open("rb") as lines:
        done = subprocess.run([sys.executable, "-c", script], stdin=lines, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert done.stdout.endswith(mapped(toy[0]).tobytes())


def make_patch_model(monkeypatch):
    toy_model(Path("model.onnx"), mode="patch")


def rewrite_model(monkeypatch):
    model = onnx.load("model.onnx")
    model.doc_string = "reviewed"
    onnx.save(model, "model.onnx")


def remove_engine(monkeypatch):
    monkeypatch.setattr(native, "available_kernels", tuple)


@pytest.mark.parametrize(
    ("change", "reason"),
    [(make_patch_model, "patch-mode"), (rewrite_model, "rewritten"), (remove_engine, "compiler")],
)
def test_what_it_cannot_run_goes_to_onnx_runtime_unless_it_is_asked_for(
    toy, monkeypatch, change, reason
):
    change(monkeypatch)
    assert reason in refused(f"{INFER} --backend native")
    assert ran_on(INFER).startswith("ONNX Runtime")


def test_a_version_1_file_runs_on_onnx_runtime():
    assert open_backend(STORED / "model.onnx").name.startswith("ONNX Runtime")
    with pytest.raises(ElnasError, match="Export it again"):
        open_backend(STORED / "model.onnx", EngineOptions(backend="native"))


def test_a_backend_is_chosen_only_for_onnx_on_a_cpu(toy):
    assert "only on a CPU" in refused(f"{INFER} --backend native --device cuda")
    with pytest.raises(ElnasError, match=r"an \.onnx file"):
        open_backend(STORED / "model.pt", EngineOptions(backend="native"))


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_lower_precisions_run_in_fp32(precision, caplog):
    model, file = random_network(3)
    pixels = np.pad(model.windows.values, ((0, 0), *[(file.card.radius,) * 2] * 2, (0, 0)), "edge")
    graph = onnx.load_from_string(file.content)
    lowered = (
        to_fp16(graph, file.card) if precision == "fp16" else to_int8(graph, file.card, [pixels])
    )
    Path("low.onnx").write_bytes(seal(lowered.SerializeToString()))
    with caplog.at_level("INFO", "elnas"), open_backend("low.onnx") as backend:
        assert (backend.card.precision, backend.precision) == (precision, "fp32")
        found = backend.predict(pixels)
    assert "on CPU, fp32" in caplog.text
    exact = native.NativeBackend(file).predict(pixels)
    assert np.abs(found.confidence - exact.confidence).max() < 0.01


def test_an_export_is_refused_if_the_engine_disagrees(monkeypatch):
    model, file = random_network(3)
    assert export_network(model, file.card).content == file.content

    def wrong_schedule(*arguments):
        made = schedule.make_schedule(*arguments)
        return made._replace(weights=made.weights * np.float32(1.1))

    monkeypatch.setattr(native, "make_schedule", wrong_schedule)
    with pytest.raises(ElnasError, match="in the native engine"):
        export_network(model, file.card)


def test_probabilities_are_those_of_onnx_runtime(toy):
    ours, theirs = (
        elnas.load("model.onnx", backend=name).predict(shuffled(20, 40), probabilities=True)
        for name in ("native", "onnxruntime")
    )
    assert np.abs(ours.probabilities - theirs.probabilities).max() < 1e-5


@given(cols=st.integers(1, 3000), threads=st.integers(1, 5), radius=st.sampled_from([0, 2]))
def test_any_width_and_thread_count_gives_onnx_runtimes_map(cols, threads, radius):
    toy_model(Path("model.onnx"), radius)
    cube = shuffled(6, cols)
    assert np.array_equal(mapped(cube, threads=threads), mapped(cube, backend="onnxruntime"))


def count_lines(monkeypatch):
    """Return a list that gets the number of lines of each call into the engine."""
    counts = []
    run = NativeSweep.run

    def counted(sweep, stored, rows, *others):
        counts.append(len(rows))
        return run(sweep, stored, rows, *others)

    monkeypatch.setattr(NativeSweep, "run", counted)
    return counts


def stream(cube, batch):
    with Mapper(open_backend("model.onnx", EngineOptions(threads=1))) as mapper:
        binding = mapper.bind(open_scene(cube).meta)
        binding.checked = True
        return np.concatenate([strip.ids for strip in stream_strips(mapper, cube, binding, batch)])


def test_a_stream_computes_no_line_twice(toy, monkeypatch):
    cube = shuffled(40, 50)
    expected = mapped(cube)
    counts = count_lines(monkeypatch)
    assert np.array_equal(stream(cube, batch=1), expected)
    assert sum(counts) == 40 + 2 * 2


def test_sweeps_beyond_the_memory_limit_are_dropped_and_the_map_stays(toy, monkeypatch):
    cube = shuffled(40, 50)
    expected = mapped(cube)
    counts = count_lines(monkeypatch)
    monkeypatch.setattr(sweeps, "KEPT_BYTES", 0)
    assert np.array_equal(stream(cube, batch=10), expected)
    assert sum(counts) == 40 + 4 * 2 * 2


def test_memory_does_not_grow_with_a_streams_length(toy):
    lines = shuffled(10, 600)

    def peak(count):
        with Mapper(open_backend("model.onnx")) as mapper:
            tracemalloc.start()
            try:
                source = islice(cycle(lines), count)
                assert (
                    sum(1 for _ in classify_lines(mapper, source, open_scene(lines).meta)) == count
                )
                return tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()

    assert peak(3000) < 1.5 * peak(300)
