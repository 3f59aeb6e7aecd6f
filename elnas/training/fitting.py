"""Fits a network's weights on batches, resumably."""

import copy
import json
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from elnas.errors import ElnasError
from elnas.network.network import Network
from elnas.progress import track
from elnas.training.batches import Batches
from elnas.training.options import OptimiserConfig
from elnas.training.resuming import ResumeFile

WARM_UP = 0.3  # of AdamW's steps
FIRST_RATE = 0.04  # of the full rate, where the warm-up starts
CHECK_EVERY = 16  # steps; reading the loss makes a GPU wait


def pick_device(name: str) -> torch.device:
    """Return the device for "auto", "cpu" or "cuda". A GPU that is asked for must work."""
    if name == "cuda" and not torch.cuda.is_available():
        raise ElnasError("--device cuda: torch finds no usable GPU. Run elnas doctor.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold torch to one thread: the tensors are small, and any machine then gives one result."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def make_optimiser(weights: Iterable[Tensor], recipe: OptimiserConfig) -> torch.optim.Optimizer:
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(weights, recipe.rate, 0.9, weight_decay=recipe.weight_decay)
    return torch.optim.AdamW(weights, recipe.rate, weight_decay=recipe.weight_decay, fused=True)


def descend(optimiser: torch.optim.Optimizer, recipe: OptimiserConfig, progress: float) -> None:
    """Take one step, at the rate for this share of the schedule: a cosine, after a warm-up."""
    warm_up = WARM_UP if recipe.optimiser == "adamw" else 0.0
    if progress < warm_up:
        share = FIRST_RATE + (1 - FIRST_RATE) * progress / warm_up
    else:
        share = (1 + math.cos(math.pi * (progress - warm_up) / (1 - warm_up))) / 2
    group = optimiser.param_groups[0]
    group["lr"] = recipe.rate * share
    if recipe.clip:
        nn.utils.clip_grad_norm_(group["params"], recipe.clip)
    optimiser.step()
    optimiser.zero_grad()


def check_finite(loss: Tensor) -> float:
    """Return the loss as a number, or raise if it is none."""
    if not math.isfinite(value := loss.item()):
        raise ElnasError("The loss is not finite. Check the scene for extreme values and --nodata.")
    return value


def fit(
    network: Network, batches: Batches, steps: int, seed: int, resume: ResumeFile, title: str
) -> None:
    """Train in place, and leave the network in evaluation mode.

    `title` names the progress bar and the entry of the resume file.
    """
    recipe = batches.recipe
    optimiser = make_optimiser(network.parameters(), recipe)
    rng = np.random.default_rng(seed)
    first = 0
    if saved := resume.get(title):
        first = saved["step"]
        network.load_state_dict(saved["network"])
        optimiser.load_state_dict(saved["optimiser"])
        restore_random(rng, saved["random"])

    def state() -> dict[str, object]:
        parts = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
        return copy.deepcopy({"step": step + 1, "random": random_state(rng), **parts})

    network.train()
    for step in track(range(first, steps), title):
        loss = batches.loss(network, recipe.batch, rng)
        loss.backward()
        descend(optimiser, recipe, step / steps)
        is_last = step == steps - 1
        if is_last or step % CHECK_EVERY == 0:
            check_finite(loss)
        resume.put(title, state, is_last)
    network.eval()


def random_state(rng: np.random.Generator) -> str:
    """Return the generator's state as text, since a resume file holds no 128-bit numbers."""
    return json.dumps(rng.bit_generator.state)


def restore_random(rng: np.random.Generator, state: str) -> None:
    rng.bit_generator.state = json.loads(state)
