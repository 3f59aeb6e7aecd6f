"""The CUDA engine equals the native one, on random models and stored scenes."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from elnas.export.builder import ModelBuilder
from elnas.export.front_layers import add_front
from elnas.export.onnx_graph import write_onnx
from elnas.features.front import fit_front_end
from elnas.features.novelty import fit_novelty
from elnas.runtime.backends.cuda import stages, transfers
from elnas.runtime.backends.native.backend import NativeBackend
from elnas.runtime.mapping.sweeps import Sweeps
from elnas.runtime.model import layers
from elnas.runtime.model.checksum import seal
from elnas.runtime.model.onnx_file import OnnxFile
from elnas.scene.values.recipe import BandMixing
from tests.native.models import STACKS, dilated_model, random_network, small_machine
from tests.native.scenes import LAYOUTS, TYPES, laid_out, random_scene, seeds, swept, widths
from tests.toys import toy_samples

GAP = 1e-3
NETWORKS = range(8)  # each takes a few seconds to compile
scenes = {
    "seed": seeds,
    "rows": st.integers(1, 6),
    "cols": widths,
    "dtype": st.sampled_from(TYPES),
    "layout": st.sampled_from(list(LAYOUTS)),
}


def assert_same(found, expected):
    assert np.array_equal(found["invalid"], expected["invalid"])
    shares = expected["probabilities"]
    assert np.abs(found["probabilities"] - shares).max() < GAP
    assert np.abs(found["confidence"] - expected["confidence"]).max() < GAP
    chosen = np.take_along_axis(shares, found["classes"][..., None], -1)[..., 0]
    assert (shares.max(-1) - chosen).max() < GAP  # the same class, unless it is tied
    assert np.allclose(found["novelty"], expected["novelty"], rtol=GAP, atol=GAP)


def compare(toolchain, file, stored, height=None):
    rows, cols = stored.scene.grid.shape
    with toolchain.open_unchecked(file, threads=1) as backend:
        found = swept(backend, stored, height or rows, cols)
    assert_same(found, swept(NativeBackend(file), stored, rows, cols))


def narrow_network():
    """The quickest of the random networks that has a window."""
    files = (random_network(seed).file for seed in NETWORKS)
    return min((file for file in files if file.card.radius), key=lambda file: file.card.radius)


@pytest.mark.parametrize("network", NETWORKS)
@settings(max_examples=3)
@given(**scenes)
def test_random_networks(toolchain, network, seed, rows, cols, dtype, layout):
    file = random_network(network).file
    stored = random_scene(seed + network, rows, cols, file.card.bands, dtype, layout)
    compare(toolchain, file, stored, height=1 + seed % 4)


def test_those_networks_have_every_kind_of_layer():
    models = [random_network(seed).file.fused_model for seed in NETWORKS]
    found = [layer for model in models for layer in model.layers]
    assert {"edge_window", "depthwise", "product", "log", "divide"} <= {x.kind for x in found}
    assert {x.activation for x in found if x.kind == "mix"} == {None, "Relu", "Sigmoid"}
    assert any(sum(x.kind == "project" for x in model.layers) == 2 for model in models)


@settings(max_examples=120)
@given(**scenes)
def test_every_type_layout_width_and_hole(toolchain, seed, rows, cols, dtype, layout):
    file = small_machine("gaussian", 1.0, 0)[2] if seed % 2 else narrow_network()
    compare(toolchain, file, random_scene(seed, rows, cols, file.card.bands, dtype, layout))


@pytest.mark.parametrize("kernel", ["gaussian", "polynomial"])
@pytest.mark.parametrize(("centre", "radius"), [(0.0, 2), (0.5, 1)])
def test_kernel_machines(toolchain, kernel, centre, radius):
    file = small_machine(kernel, centre, radius)[2]
    compare(toolchain, file, random_scene(radius, 5, 40, file.card.bands, "<u2", "bil"), height=2)


@pytest.mark.parametrize("seed", range(len(STACKS)))
def test_dilated_layers(toolchain, seed, monkeypatch):
    monkeypatch.setattr(stages, "RING_BYTES", 0)  # the shallowest rings, which wrap often
    file = dilated_model(seed).file
    rows, cols = (20, 34) if seed % 2 else (3, 2)
    compare(toolchain, file, random_scene(seed, rows, cols, file.card.bands, "<u2", "bil"), 7)


def test_layers_too_wide_for_registers(toolchain):
    """Wide results that are lazy, read twice, kept in a ring, and mixed into each other."""
    rng = np.random.default_rng(0)
    samples = toy_samples()
    builder = ModelBuilder()
    front = add_front(builder, fit_front_end(samples.train, "pca", 5), fit_novelty(samples))

    def weights(outputs, inputs):
        return rng.normal(size=(outputs, inputs)) / inputs**0.5

    wide = builder.mix({front.planes: weights(150, 5) @ front.to_features / 5}, activation="Relu")
    gate = builder.mix({wide: weights(150, 150)}, activation="Sigmoid")
    gated = builder.add(layers.Product, wide, gate)
    kernel = rng.normal(size=(150, 3, 3)) / 3
    spread = builder.add(layers.Depthwise, gated, kernel=kernel, bias=np.zeros(150), in_cell=True)
    picked = builder.mix({spread: np.eye(131, 150, 3), gated: np.eye(131, 150, 16)})
    logits = builder.mix({builder.add(layers.Votes, picked): weights(3, 131)})
    card = small_machine("gaussian", 0.5, 1)[2].card.model_copy(update={"family": "nas"})
    graph = write_onnx(builder.finish(logits, 5.0, front.novelty), card)
    file = OnnxFile(seal(graph.SerializeToString()), "the wide model")
    compare(toolchain, file, random_scene(0, 3, 20, card.bands, "<i2", "bip"))


@settings(max_examples=6)
@given(**scenes)
def test_resampled_bands(toolchain, seed, rows, cols, dtype, layout):
    file = narrow_network()
    means = np.array(file.card.bands.means, np.float32)
    own = toy_samples(bands=21).bands
    matrix = np.random.default_rng(seed).dirichlet(np.ones(21), len(means)).T.astype(np.float32)
    stored = random_scene(seed, rows, cols, own, dtype, layout)
    mixing = BandMixing(matrix, means - stored.recipe.means @ matrix + 9, means)
    compare(toolchain, file, stored._replace(recipe=replace(stored.recipe, resampling=mixing)))


def test_any_batches_tiles_and_layout_give_the_same_bits(toolchain, monkeypatch):
    file = narrow_network()
    lines, pixels = (
        random_scene(3, 40, 50, file.card.bands, "<i2", layout) for layout in ("bil", "bip")
    )
    with toolchain.open_unchecked(file, threads=1) as backend:
        expected = swept(backend, pixels, 40, 50)
        monkeypatch.setattr(stages, "RING_BYTES", 0)  # the shallowest rings, which wrap often
        for height, width, batch_bytes in [(40, 50, 1 << 20), (7, 33, 1), (1, 50, 1 << 20)]:
            monkeypatch.setattr(transfers, "BATCH_BYTES", batch_bytes)
            found = swept(backend, lines, height, width)
            assert all(np.array_equal(found[name], expected[name]) for name in expected)


@pytest.mark.parametrize("layout", ["bil", "bip"])
def test_pinned_lines_need_no_copy_on_the_host(toolchain, layout, monkeypatch):
    file = small_machine("gaussian", 1.0, 0)[2]
    stored = random_scene(4, 6, 40, file.card.bands, "<u2", layout)
    lines = laid_out(np.array(stored.scene.read()), layout)
    with toolchain.open_unchecked(file, threads=1) as backend:
        memory = toolchain.cuda.allocate_pinned(backend.resources, lines.nbytes)
        pinned = np.ndarray(lines.shape, lines.dtype, memory, strides=lines.strides)
        pinned[...] = lines
        monkeypatch.setattr("elnas.runtime.backends.cuda.staging.product", None)  # its loop
        with closing(backend.open_sweep(stored.recipe, np.arange(40), True)) as sweep:
            found = sweep.run(pinned, np.arange(6), continues=False)
    with closing(Sweeps(NativeBackend(file), True)) as sweeps:
        assert_same(found, sweeps.map(*stored, slice(0, 6), slice(0, 40)))


def test_overflow_shows_in_the_confidence(toolchain):
    file = narrow_network()
    side = 2 * file.card.radius + 1
    pixels = np.full((1, side, side, len(file.card.bands.used)), np.nan, np.float32)
    with toolchain.open_unchecked(file, threads=1) as backend:
        assert np.isnan(backend.predict(pixels).confidence).all()
