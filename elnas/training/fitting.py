"""Fits a network's weights on batches, resumably."""

import copy
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from elnas.errors import ElnasError
from elnas.network.network import Network
from elnas.progress import track
from elnas.training.batches import Batches
from elnas.training.options import Recipe
from elnas.training.resuming import ResumeFile

WARM_UP = 0.3  # of AdamW's steps


def pick_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise ElnasError("--device cuda: torch finds no usable GPU. Run elnas doctor.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


@contextmanager
def one_thread() -> Iterator[None]:
    """These tensors are too small to share out, and any core count then gives one result."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def make_optimiser(weights: Iterable[Tensor], recipe: Recipe) -> torch.optim.Optimizer:
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(weights, recipe.rate, 0.9, weight_decay=recipe.weight_decay)
    return torch.optim.AdamW(weights, recipe.rate, weight_decay=recipe.weight_decay, fused=True)


def descend(optimiser: torch.optim.Optimizer, recipe: Recipe, progress: float) -> None:
    """One step, at the rate for this share of the schedule: a cosine, after AdamW's warm-up."""
    start = WARM_UP * (recipe.optimiser == "adamw")
    falling = (1 + math.cos(math.pi * (progress - start) / (1 - start))) / 2
    group = optimiser.param_groups[0]
    group["lr"] = recipe.rate * (0.04 + 0.96 * progress / start if progress < start else falling)
    if recipe.clip:
        nn.utils.clip_grad_norm_(group["params"], recipe.clip)
    optimiser.step()
    optimiser.zero_grad()


def check_finite(loss: Tensor) -> float:
    if not math.isfinite(value := loss.item()):
        raise ElnasError("The loss is not finite. Check the scene for extreme values and --nodata.")
    return value


def fit(
    network: Network,
    batches: Batches,
    steps: int,
    generator: torch.Generator,
    journal: ResumeFile | None = None,
    key: str = "",
    title: str | None = None,
) -> None:
    """Train in place, and leave the network in evaluation mode. `title` asks for a progress bar."""
    journal, recipe, first = journal or ResumeFile(), batches.recipe, 0
    optimiser = make_optimiser(network.parameters(), recipe)
    if saved := journal.get(key):
        first = saved["step"]
        network.load_state_dict(saved["network"])
        optimiser.load_state_dict(saved["optimiser"])
        generator.set_state(saved["generator"])

    def state() -> dict[str, object]:
        parts = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
        return copy.deepcopy({"step": step + 1, "generator": generator.get_state(), **parts})

    network.train()
    for step in track(range(first, steps), title) if title else range(first, steps):
        loss = batches.loss(network, recipe.batch, generator)
        loss.backward()
        descend(optimiser, recipe, step / steps)
        if step % 16 == 0 or step == steps - 1:
            check_finite(loss)
        journal.put(key, state, is_last=step == steps - 1)
    network.eval()


@torch.no_grad()
def logits_of(network: Network, features: Tensor) -> Tensor:
    return torch.cat([network(part)[:, 0, 0] for part in features.split(256)]).cpu()
