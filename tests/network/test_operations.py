"""The contract that every registered operation keeps."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import ndimage, special

from elnas.export.fusion import in_order
from elnas.network.blocks import initialise
from elnas.network.lowered import Depthwise, Gate, Layer, Mean, Mix
from elnas.network.network import EdgeModule
from elnas.network.operations import OPERATIONS

WIDTH = 6
pytestmark = pytest.mark.parametrize("name", OPERATIONS)


def trained(name, patch_mode=False):
    """An operation with random weights and batch statistics."""
    module = EdgeModule(OPERATIONS[name], WIDTH, patch_mode)
    generator = torch.Generator().manual_seed(0)
    initialise(module, generator)
    module(1 + 2 * torch.randn(4, 5, 5, WIDTH, generator=generator))
    return module.eval()


def computed(output, x):
    """Run plain layers on `[H, W, C]` with NumPy."""
    values = {}
    for layer in in_order(output):
        inputs = [values[source] for source in layer.sources]
        if isinstance(layer, Mix):
            linear = layer.bias + sum(values[s] @ matrix.T for s, matrix in layer.terms.items())
            activations = {None: linear, "Relu": linear.clip(0), "Sigmoid": special.expit(linear)}
            values[layer] = activations[layer.activation]
        elif isinstance(layer, Depthwise):
            side = (layer.kernel.shape[1] - 1) * layer.dilation + 1
            kernels = np.zeros((layer.channels, side, side))
            kernels[:, :: layer.dilation, :: layer.dilation] = layer.kernel
            pairs = zip(np.moveaxis(inputs[0], 2, 0), kernels, strict=True)
            planes = [ndimage.correlate(plane, kernel, mode="constant") for plane, kernel in pairs]
            values[layer] = (np.stack(planes, 2) + layer.bias).clip(0)
        elif isinstance(layer, Gate):
            values[layer] = inputs[0] * inputs[1]
        elif isinstance(layer, Mean):
            values[layer] = inputs[0].mean((0, 1), keepdims=True)
        else:
            values[layer] = x
    return values[output]


@pytest.mark.parametrize("patch_mode", [False, True])
def test_the_lowered_layers_compute_the_forward_pass(name, patch_mode):
    module = trained(name, patch_mode)
    x = torch.randn(1, 17, 18, WIDTH, generator=torch.Generator().manual_seed(1))
    expected = module(x).detach().numpy()[0]
    assert expected.shape == x.shape[1:]
    assert np.allclose(computed(module.lower(Layer(WIDTH)), x[0].numpy()), expected, atol=1e-5)


def test_the_reach_is_how_far_a_pixel_is_felt(name):
    x = torch.randn(8, 21, 21, WIDTH, generator=torch.Generator().manual_seed(1)).requires_grad_()
    trained(name)(x)[:, 10, 10].sum().backward()
    felt = np.argwhere(x.grad.abs().sum((0, 3)).numpy())
    assert np.abs(felt - 10).max() == OPERATIONS[name].reach


def test_the_cost_is_that_of_the_lowered_layers(name):
    layers = in_order(trained(name).lower(Layer(WIDTH)))
    assert sum(layer.multiply_adds for layer in layers) == OPERATIONS[name].multiply_adds(WIDTH)


def test_a_genotype_can_name_it_without_torch(name):
    program = (
        "import sys; from elnas.network.genotype import Edge;"
        f"Edge(source=0, target=2, op='{name}'); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
