"""Chooses where to train. "auto" times a few steps on the GPU and the CPU, and takes the faster."""

import functools
import time

import torch
from torch.nn import functional as F

from elnas.errors import ElnasError, Option
from elnas.network.blocks import initialise
from elnas.network.genotype import Genotype
from elnas.network.network import Network
from elnas.progress import log
from elnas.training.device import WARM_UP_STEPS, GraphedStep, Random, one_thread
from elnas.training.fitting import Optimiser
from elnas.training.options import STUDENT

TIMED_STEPS = 20
TIMED_BATCH = 512  # pixels; this is the smallest step of a fit, where a GPU gains least
TIMED_FEATURES = 32
TIMED_CLASSES = 8


def pick_device(name: str) -> torch.device:
    """Return the device for "auto", "cpu" or "cuda". A GPU that is asked for must exist."""
    if name == "cuda" and not torch.cuda.is_available():
        raise ElnasError(Option("device", "cuda"), ": torch finds no usable GPU. Run elnas doctor.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


@functools.cache
def training_device(name: str) -> torch.device:
    """Return `pick_device(name)`, except that "auto" takes a GPU only if it trains faster."""
    device = pick_device(name)
    cpu = torch.device("cpu")
    if name != "auto" or device == cpu:
        return device
    try:
        speedup = step_seconds(cpu) / step_seconds(device)
    except RuntimeError as error:  # such as a full GPU, or one that this torch was not built for
        log.warning(f"Training on the CPU, since a trial on the GPU failed: {error}")
        return cpu
    log.info(f"A training step runs {speedup:.1f} times as fast on the GPU as on the CPU.")
    return device if speedup > 1 else cpu


def step_seconds(device: torch.device) -> float:
    """Return the time of a training step of a small network on random pixels."""
    network = Network(Genotype(radius=0), TIMED_FEATURES, TIMED_CLASSES)
    initialise(network, torch.Generator().manual_seed(0))
    optimiser = Optimiser(network.to(device).parameters(), STUDENT)
    random = Random(device, 0)

    def descend() -> torch.Tensor:
        logits = network.pixel_logits(random.normal(TIMED_BATCH, 1, 1, TIMED_FEATURES))
        loss = F.cross_entropy(logits[:, 0, 0], random.integers(TIMED_CLASSES, TIMED_BATCH))
        loss.backward()
        optimiser.step()
        return loss.detach()

    run_step = GraphedStep(descend, random)
    with one_thread():
        for count in (WARM_UP_STEPS + 1, TIMED_STEPS):
            start = time.perf_counter()
            losses = [run_step() for _ in range(count)]
            losses[-1].item()  # waits for the device
    return (time.perf_counter() - start) / TIMED_STEPS
