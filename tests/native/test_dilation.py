"""Dilated depthwise layers, in the stored list, the ONNX graph and the native engine."""

import json

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from elnas.export.precision import to_fp16, to_int8
from elnas.export.rounding import run_rounded
from elnas.runtime.backends.cpu import open_on_cpu
from elnas.runtime.backends.native.backend import NativeBackend
from elnas.runtime.backends.onnx_runtime import OrtBackend
from elnas.runtime.mapper import Mapper
from elnas.runtime.model import layers, onnx_file
from elnas.runtime.model.checksum import seal
from elnas.runtime.options import FAULTS, MapOptions
from elnas.runtime.profiling.latency import synthetic_binding, synthetic_lines
from elnas.runtime.streaming import LineStream
from elnas.runtime.streaming.reload import BoundModel
from elnas.scene.regions import Excerpt
from tests.export.parser_rules import faults
from tests.native.models import STACKS, dilated_model, small_machine
from tests.native.scenes import random_scene, seeds, swept, widths
from tests.native.test_networks import GAP, converted

models = st.integers(0, 2 * len(STACKS) - 1).map(dilated_model)


def toy_pixels(file, rows=12, cols=20):
    stored = random_scene(0, rows, cols, file.card.bands, "<f4", "bip")
    return converted(stored, file.card.radius)[0]


@settings(max_examples=12)
@given(model=models, seed=seeds, rows=st.integers(1, 24), cols=widths, height=st.integers(1, 9))
def test_the_engine_equals_scipy_in_any_tiling(kernels, model, seed, rows, cols, height):
    card = model.file.card
    stored = random_scene(seed, rows, cols, card.bands, "<u2", "bil")
    backend = NativeBackend(model.file, kernels=kernels)
    whole = swept(backend, stored, rows, cols)
    expected = model.probabilities(converted(stored, card.radius)[0])
    assert np.abs(whole["probabilities"] - expected).max() < GAP
    tiled = swept(backend, stored, height, 40)
    assert all(np.array_equal(tiled[name], whole[name]) for name in whole)


@pytest.mark.parametrize("seed", range(len(STACKS)))
def test_the_onnx_graph_equals_scipy(seed):
    model = dilated_model(seed)
    pixels = toy_pixels(model.file)
    found = OrtBackend(model.file.content, "the graph").run(pixels[None], probabilities=True)
    assert np.abs(found["probabilities"][0] - model.probabilities(pixels)).max() < GAP


@pytest.mark.parametrize(("precision", "gap"), [("fp32", GAP), ("fp16", 0.003), ("int8", 0.03)])
def test_every_precision_keeps_the_dilations_and_tensorrts_rules(precision, gap):
    model = dilated_model(1)
    card = model.file.card
    pixels = toy_pixels(model.file)
    graph = onnx.load_from_string(model.file.content)
    if precision != "fp32":
        graph = (
            to_fp16(graph, card) if precision == "fp16" else to_int8(graph, card, [pixels[None]])
        )
        file = onnx_file.OnnxFile(seal(graph.SerializeToString()), "the lowered model")
        assert file.fused_model.reaches == model.file.fused_model.reaches
    assert faults(graph) == []
    found = run_rounded(graph, pixels[None]).confidence[0]
    assert np.abs(found - model.probabilities(pixels).max(-1)).mean() < gap


@pytest.mark.parametrize("rows", [1, 7, 50])
@pytest.mark.parametrize(("batch", "threads", "tile"), [(1, 1, None), (5, 3, None), (32, 2, 24)])
def test_a_stream_equals_the_file_and_lags_by_radius_and_batch(rows, batch, threads, tile):
    file = dilated_model(0).file
    meta, lines = synthetic_lines(file.card.bands, rows, 300)
    with Mapper(NativeBackend(file)) as mapper:
        scene = Excerpt.of_lines(meta, lines)
        strips = mapper.strips(scene, synthetic_binding(mapper, meta), ("confidence",))
        expected = np.vstack([strip.scores["confidence"] for strip in strips])
    unread = list(lines)
    found = []
    with Mapper(NativeBackend(file, threads), MapOptions(tile=tile)) as mapper:
        source = (unread.pop(0) for _ in lines)
        model = BoundModel(mapper, synthetic_binding(mapper, meta))
        for strip in LineStream(model, batch, scores=("confidence",), ignored=FAULTS).events(
            source
        ):
            assert rows - len(unread) == min(strip.top + batch + file.card.radius, rows)
            found.append(strip.scores["confidence"])
    assert np.array_equal(np.vstack(found), expected)


def test_a_tile_at_a_long_radius_is_mostly_output():
    backend = OrtBackend(dilated_model(0).file.content, "the graph")
    backend.card = backend.card.model_copy(update={"bytes_per_pixel": 10_000})
    tile = backend.tile_size()
    assert (tile + 2 * backend.card.radius) ** 2 < 2 * tile**2


def test_a_release_without_dilation_runs_such_a_file_on_onnx_runtime(monkeypatch):
    monkeypatch.setattr(onnx_file, "LAYERS_KEYS", ("elnas.layers.1",))
    assert isinstance(open_on_cpu(dilated_model(0).file, 1), OrtBackend)


def test_a_model_without_dilation_is_stored_as_before():
    stored = json.loads(small_machine("gaussian", 0.5, 1)[2].metadata["elnas.layers.1"])
    (depthwise,) = [layer for layer in stored["layers"] if layer["kind"] == "depthwise"]
    assert set(depthwise) == {"kind", "sources", "scope", "kernel", "bias", "in_cell"}


@pytest.mark.parametrize(("size", "dilation"), [(3, 0), (3, 17), (5, 9), (4, 2), (1, 2)])
def test_impossible_kernels_are_refused(size, dilation):
    weights = {"kernel": np.ones((2, size, size)), "bias": np.ones(2)}
    with pytest.raises(ValueError, match=r"dilation|kernel"):
        layers.Depthwise(sources=(0,), dilation=dilation, **weights).channels([2])
