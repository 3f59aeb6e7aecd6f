import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from elnas.runtime.backends.native.backend import NativeBackend
from elnas.runtime.backends.onnx_runtime import OrtBackend
from elnas.scene.values.conversion import fill_window
from tests.native.models import random_network, small_machine
from tests.native.scenes import LAYOUTS, TYPES, random_scene, seeds, swept, widths

GAP = 1e-4
networks = st.integers(0, 39).map(random_network)


def converted(stored, radius):
    """Return NumPy's conversion of a whole scene with its rim, and the invalid pixels."""
    rows, cols = stored.scene.grid.shape
    shape = rows + 2 * radius, cols + 2 * radius
    pixels = np.empty((*shape, len(stored.recipe.means)), np.float32)
    invalid = fill_window(*stored, -radius, -radius, pixels)
    return pixels, invalid[radius : radius + rows, radius : radius + cols]


@settings(max_examples=40)
@given(
    network=networks,
    seed=seeds,
    rows=st.integers(1, 9),
    cols=widths,
    dtype=st.sampled_from(TYPES),
    layout=st.sampled_from(list(LAYOUTS)),
)
def test_the_engine_equals_torch(kernels, network, seed, rows, cols, dtype, layout):
    card = network.file.card
    stored = random_scene(seed, rows, cols, card.bands, dtype, layout)
    pixels, invalid = converted(stored, card.radius)
    shares, novelty = network.in_torch(pixels)
    backend = NativeBackend(network.file, kernels=kernels)
    found = swept(backend, stored, rows, cols)
    chosen = np.take_along_axis(shares, found["classes"][..., None], 2)[..., 0]
    assert np.abs(chosen - shares.max(2)).max() < GAP
    assert np.abs(found["confidence"] - shares.max(2)).max() < GAP
    assert np.allclose(found["novelty"], novelty, rtol=GAP, atol=GAP)
    assert np.array_equal(found["invalid"], invalid)
    assert np.abs(found["probabilities"] - shares).max() < GAP


@settings(max_examples=8)
@given(network=networks, seed=seeds, height=st.integers(1, 5), width=st.integers(20, 70))
def test_every_tiling_and_layout_gives_the_same_bits(kernels, network, seed, height, width):
    backend = NativeBackend(network.file, kernels=kernels)
    lines, pixels = (
        random_scene(seed, 7, 70, backend.card.bands, "<i2", layout) for layout in ("bil", "bip")
    )
    found, expected = swept(backend, lines, height, width), swept(backend, pixels, 7, 70)
    assert all(np.array_equal(found[name], expected[name]) for name in expected)


@given(network=networks, seed=seeds, cols=widths)
def test_the_onnx_graph_equals_the_engine(network, seed, cols):
    card = network.file.card
    pixels = converted(random_scene(seed, 3, cols, card.bands, "<f4", "bip"), card.radius)[0][None]
    expected = OrtBackend(network.file.content, "the graph").predict(pixels)
    found = NativeBackend(network.file).predict(pixels)
    assert np.abs(found.confidence - expected.confidence).max() < GAP
    assert np.allclose(found.novelty, expected.novelty, rtol=GAP, atol=GAP)


def test_the_random_networks_have_every_kind_of_layer():
    files = [random_network(seed).file for seed in range(40)]
    layers = [layer for file in files for layer in file.fused_model.layers]
    assert {layer.reach for layer in layers if layer.kind == "depthwise"} == {1, 2, 3, 4, 8}
    assert {layer.activation for layer in layers if layer.kind == "mix"} == {
        None,
        "Relu",
        "Sigmoid",
    }
    assert {"edge_window", "product", "log", "divide"} <= {layer.kind for layer in layers}
    assert any(file.card.radius == 0 for file in files)


@pytest.mark.parametrize("kernel", ["gaussian", "polynomial"])
@pytest.mark.parametrize(("centre", "radius"), [(1.0, 0), (0.0, 2), (0.5, 1)])
def test_the_engine_equals_the_kernel_machine(kernels, kernel, centre, radius):
    machine, samples, file = small_machine(kernel, centre, radius)
    windows = samples.val
    expected = softmax(machine.inverse_temperature * machine.scores(windows), axis=1)
    backend = NativeBackend(file, kernels=kernels)
    side_by_side = np.hstack(list(windows.values))[None]
    found = backend.run(side_by_side, probabilities=True)["probabilities"][0, 0, :: 2 * radius + 1]
    assert np.abs(found - expected).max() < GAP


def test_overflow_shows_in_the_confidence(kernels):
    backend = NativeBackend(random_network(0).file, kernels=kernels)
    side = 2 * backend.card.radius + 1
    pixels = np.full((1, side, side, len(backend.card.bands.used)), np.nan, np.float32)
    assert np.isnan(backend.predict(pixels).confidence).all()
