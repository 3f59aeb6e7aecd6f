"""Networks of random dense genotypes with random weights, and small kernel machines."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from scipy.special import softmax

from elnas.export.builder import ModelBuilder
from elnas.export.cards import kernel_machine_card, network_card
from elnas.export.front_layers import add_front
from elnas.export.kernel_graph import kernel_graph
from elnas.export.network_graph import network_graph
from elnas.export.onnx_graph import write_onnx
from elnas.export.torch_backend import PixelsToClasses
from elnas.features.front import fit_front_end
from elnas.features.novelty import fit_novelty
from elnas.features.window import round_weights
from elnas.kernels.machine import Features, KernelMachine
from elnas.kernels.svm import MultipleKernelSVC
from elnas.network.checkpoint import Model
from elnas.network.genotype import Edge, Front, Genotype
from elnas.network.network import Network
from elnas.network.operations import OPERATIONS
from elnas.runtime.model import layers
from elnas.runtime.model.card import Provenance
from elnas.runtime.model.checksum import seal
from elnas.runtime.model.onnx_file import OnnxFile
from elnas.training.inputs import TrainingSet
from tests.toys import toy_samples


class Exported(NamedTuple):
    model: Model
    file: OnnxFile

    def in_torch(self, pixels):
        """Return the probabilities and the novelty of `[H+2r, W+2r, bands]` pixels."""
        module = PixelsToClasses(self.model, self.file.card.radius)
        tensor = torch.from_numpy(pixels)[None]
        logits = module.network(module.front(tensor)) * self.model.inverse_temperature
        return logits.softmax(-1)[0].numpy(), module(tensor)[2][0].numpy()


def random_genotype(rng):
    def cell():
        if rng.random() < 0.3:
            return ()
        pairs = [(s, t) for t in range(2, 7) for s in sorted(rng.choice(t, 2, replace=False))]
        chances = np.array([1 / max(operation.reach, 1) for operation in OPERATIONS.values()])
        names = rng.choice(list(OPERATIONS), len(pairs), p=chances / chances.sum()).tolist()
        return tuple(
            Edge(source=s, target=t, op=name) for (s, t), name in zip(pairs, names, strict=True)
        )

    normalise = rng.random() < 0.7
    stops_at_edges = rng.random() < 0.6
    front = Front(
        kind=str(rng.choice(["bands", "pca", "mnf", "mixed"])),
        components=rng.integers(3, 25),
        discriminants=rng.choice([0, 4]),
        normalise=normalise,
        log_brightness=normalise and (stops_at_edges or rng.random() < 0.5),
    )
    genotype = Genotype(
        mode="patch",  # until its reach is known
        radius=1,
        front=front,
        width=rng.choice([1, 7, 16, 26]),
        node_width=rng.choice([1, 3, 8]),
        pool=rng.integers(5),
        edge_stop=rng.uniform(0, 0.3) if stops_at_edges else None,
        cells=(cell(), cell()),
    )
    radius = genotype.reach + genotype.pool
    return genotype.changed(mode="dense", radius=radius) if radius <= 16 else random_genotype(rng)


@functools.cache
def random_network(seed):
    rng = np.random.default_rng(seed)
    genotype = random_genotype(rng)
    samples = toy_samples(radius=1, bands=int(rng.choice([5, 12, 37])))
    data = TrainingSet(samples, genotype.front.normalise)
    front = data.front_end(genotype)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = Network(genotype, front.matrix.shape[1], len(samples.classes))
        data.set_brightness(network)
        _randomise(network, torch.tensor(front(samples.train.values), dtype=torch.float32))
    centres_alike = rng.random() < 0.8
    novelty = fit_novelty(samples, 0, genotype.front.normalise == centres_alike)
    model = Model(front, network.eval(), rng.uniform(0.5, 2), novelty, samples.train)
    graph = network_graph(model, network_card(model, samples, Provenance()))
    return Exported(model, OnnxFile(seal(graph.SerializeToString()), "the test's model"))


@functools.cache
def small_machine(kernel, centre, radius):
    """Return a kernel machine with these features, its samples and its file."""
    samples = toy_samples(radius)
    window = round_weights(radius, 0.5) if radius else None
    features = Features(fit_front_end(samples.train, "pca", 5), centre, window)
    svm = MultipleKernelSVC(kernel, weighting="equal")
    svm.fit(features(samples.train), samples.train.targets)
    machine = KernelMachine(features, svm, 0.7, fit_novelty(samples))
    graph = kernel_graph(machine, kernel_machine_card(machine, samples, Provenance()))
    return machine, samples, OnnxFile(seal(graph.SerializeToString()), "the test's model")


class Dilated(NamedTuple):
    file: OnnxFile
    probabilities: Callable  # of `[H+2r, W+2r, bands]` pixels, from SciPy in float64


# The size and dilation of each depthwise layer, and the radius of the edge window after them.
STACKS = [
    ([(3, 1), (3, 2), (3, 4), (3, 8)], 0),
    ([(3, 8), (3, 4), (3, 2), (3, 1)], 1),
    ([(3, 16)], 0),
    ([(3, 8), (5, 1), (3, 2)], 4),
    ([(5, 3), (7, 2)], 0),
    ([(3, 2)], 2),
]


@functools.cache
def dilated_model(seed, width=None):
    """Return a stack of residual blocks with dilated depthwise layers, with random weights."""
    rng = np.random.default_rng(seed)
    stack, window = STACKS[seed % len(STACKS)]
    width = width or rng.choice([16, 3, 21])
    samples = toy_samples()
    classes = len(samples.classes)
    front_end = fit_front_end(samples.train, "pca", 5)
    spread = front_end(samples.train.values).std()

    def weights(*shape):
        return rng.normal(size=shape) / np.prod(shape[1:]) ** 0.5

    stem = weights(width, 5) / spread
    blocks = [
        (weights(width, size, size), rng.normal(size=width), dilation, weights(width, width))
        for size, dilation in stack
    ]
    head = weights(classes, width) / 3
    guide = weights(2, 5) / spread

    builder = ModelBuilder()
    front = add_front(builder, front_end, fit_novelty(samples))
    with builder.scope("stem"):
        planes = builder.mix({front.planes: stem @ front.to_features})
    with builder.scope("body"):
        for kernel, bias, dilation, matrix in blocks:
            fields = {"kernel": kernel, "bias": bias, "dilation": dilation}
            filtered = builder.add(layers.Depthwise, planes, in_cell=True, **fields)
            planes = builder.mix({planes: np.eye(width), filtered: matrix})
        scores = builder.mix({planes: head})
    if window:
        sources = scores, builder.mix({front.planes: guide @ front.to_features})
        scores = builder.add(layers.EdgeWindow, *sources, radius=window, decay=1, edge_stop=0.1)
    model = builder.finish(scores, 1.0, front.novelty)
    radius = max(model.reaches)
    card = small_machine("gaussian", 0.5, 1)[2].card
    graph = write_onnx(model, card.model_copy(update={"family": "nas", "radius": radius}))

    def probabilities(pixels):
        features = front_end(pixels).astype(float)
        planes = features @ stem.T
        for kernel, bias, dilation, matrix in blocks:
            planes = planes + np.maximum(_correlated(planes, kernel, dilation) + bias, 0) @ matrix.T
        scores = planes @ head.T
        for axis in (1, 0):
            scores = _edge_sum(scores, features @ guide.T, window, axis)
        return softmax(scores[radius:-radius, radius:-radius], axis=-1)

    return Dilated(OnnxFile(seal(graph.SerializeToString()), "the dilated model"), probabilities)


def _correlated(planes, kernels, dilation):
    """Filter each channel with a plain kernel that has zeros between the taps."""
    size = (kernels.shape[-1] - 1) * dilation + 1
    sparse = np.zeros((len(kernels), size, size))
    sparse[:, ::dilation, ::dilation] = kernels
    return np.dstack([ndimage.correlate(planes[..., i], kernel) for i, kernel in enumerate(sparse)])


def _edge_sum(scores, guide, radius, axis):
    total = 0
    for shift in range(-radius, radius + 1):
        contrast = ((np.roll(guide, shift, axis) - guide) ** 2).sum(-1, keepdims=True)
        total += np.exp(-abs(shift) - 0.1 * contrast) * np.roll(scores, shift, axis)
    return total


@torch.no_grad()
def _randomise(network, features):
    """Draw all weights, and give the norms the statistics of these features."""
    for weight in network.parameters():
        weight.normal_(std=weight[0].numel() ** -0.5)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            module.momentum = 1
            module.eps = 0.1  # a channel that is hardly ever on would magnify rounding errors
    rim = (0, 0, *[network.reach] * 4)
    network.train().pixel_logits(torch.nn.functional.pad(features, rim))
