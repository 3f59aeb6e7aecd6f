import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from elnas.export.network_graph import network_graph
from elnas.export.torch_backend import TorchBackend
from elnas.network.genotype import Front, Genotype
from elnas.runtime.backends.agreement import as_inputs
from elnas.runtime.backends.onnx_runtime import OrtBackend
from tests.networks import quick_model, random_genotype
from tests.toys import toy_scene

seeds = st.integers(0, 10_000)


def tile_for(card, rows=5, cols=6):
    pixels = toy_scene(bands=card.bands.count)[0].reshape(-1, card.bands.count).astype(np.float32)
    shape = 1, rows + 2 * card.radius, cols + 2 * card.radius
    return pixels[np.random.default_rng(0).integers(len(pixels), size=shape)]


def exported(model, card):
    return OrtBackend(network_graph(model, card).SerializeToString(), "graph")


def assert_same(first, second):
    assert np.abs(first.confidence.ravel() - second.confidence.ravel()).max() < 1e-4
    assert np.allclose(first.novelty.ravel(), second.novelty.ravel(), rtol=1e-3, atol=1e-3)
    assert (
        (first.classes.ravel() == second.classes.ravel()) | (first.confidence.ravel() < 0.5001)
    ).all()


@given(seed=seeds, mode=st.sampled_from(["dense", "patch"]), bands=st.sampled_from([12, 60]))
def test_the_fused_graph_equals_torch(seed, mode, bands):
    model, card = quick_model(random_genotype(seed, mode), bands=bands)
    (pixels,) = as_inputs(card, [tile_for(card)])
    expected = TorchBackend(model, card, torch.device("cpu")).predict(pixels)
    assert_same(expected, exported(model, card).predict(pixels))


@given(seed=seeds, rows=st.integers(1, 7), cols=st.integers(1, 7))
def test_a_tile_equals_its_patches_and_nothing_beyond_the_radius_counts(seed, rows, cols):
    model, card = quick_model(random_genotype(seed))
    backend, tile, size = exported(model, card), tile_for(card, rows, cols), 2 * card.radius + 1
    patches = np.moveaxis(sliding_window_view(tile[0], (size, size), (0, 1)), 2, 4)
    whole = backend.predict(tile)
    assert_same(whole, backend.predict(patches.reshape(-1, size, size, 12)))
    window = np.s_[0, rows // 2 : rows // 2 + size, cols // 2 : cols // 2 + size]
    changed = tile[:, ::-1, ::-1, ::-1] * 3
    changed[window] = tile[window]
    centre = 0, rows // 2, cols // 2
    assert backend.predict(changed).confidence[centre] == pytest.approx(
        whole.confidence[centre], abs=1e-6
    )


def test_the_fused_graph_has_one_projection_and_no_concatenation():
    model, card = quick_model(
        random_genotype(3).changed(front=Front(kind="bands"), width=8), bands=60
    )
    graph = network_graph(model, card).graph
    kinds = [node.op_type for node in graph.node]
    assert model.genotype.cells[0] or model.genotype.cells[1]
    assert (kinds.count("MatMul"), kinds.count("Concat"), kinds[0]) == (1, 0, "Sub")
    assert (
        max(tensor.dims[-1] for tensor in graph.initializer if len(tensor.dims) == 2) == 6 + 8 + 1
    )


def test_novelty_shares_the_columns_of_an_mnf_front_end():
    model, card = quick_model(Genotype(radius=2, front=Front(components=31)), bands=60)
    assert [
        list(t.dims) for t in network_graph(model, card).graph.initializer if len(t.dims) == 2
    ] == [[60, 32]]
