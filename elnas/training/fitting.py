"""The training loop, which can resume, and the optimiser with its schedule."""

import copy
import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from elnas.errors import ElnasError, Option
from elnas.progress import track
from elnas.training.device import GraphedStep, Random
from elnas.training.options import OptimiserConfig
from elnas.training.resuming import ResumeFile

WARM_UP = 0.3  # of AdamW's steps
FIRST_RATE = 0.04  # of the full rate, where the warm-up starts
CHECK_EVERY = 64  # steps; reading the loss makes a GPU wait


class Optimiser:
    """AdamW or SGD. Its learning rate is a tensor, so that a captured step follows the schedule."""

    def __init__(self, weights: Iterable[Tensor], config: OptimiserConfig) -> None:
        self._weights = list(weights)
        self._config = config
        device = self._weights[0].device
        self._rate = torch.tensor(config.rate, device=device)
        shared: dict[str, Any] = {"weight_decay": config.weight_decay, "fused": True}
        self._inner: torch.optim.Optimizer
        if config.optimiser == "sgd":
            self._inner = torch.optim.SGD(self._weights, self._rate, momentum=0.9, **shared)
        else:
            self._inner = torch.optim.AdamW(
                self._weights, self._rate, capturable=device.type == "cuda", **shared
            )

    def schedule(self, progress: float) -> None:
        """Set the rate for this share of the schedule: a cosine, after a warm-up."""
        warm_up = WARM_UP if self._config.optimiser == "adamw" else 0.0
        if progress < warm_up:
            share = FIRST_RATE + (1 - FIRST_RATE) * progress / warm_up
        else:
            share = (1 + math.cos(math.pi * (progress - warm_up) / (1 - warm_up))) / 2
        self._rate.fill_(self._config.rate * share)

    def step(self) -> None:
        """Apply the gradients, and clear them."""
        if self._config.clip:
            nn.utils.clip_grad_norm_(self._weights, self._config.clip)
        self._inner.step()
        self._inner.zero_grad()

    def keep_only(self, weights: Iterable[Tensor]) -> None:
        """Drop all other weights, with their state."""
        self._weights = self._inner.param_groups[0]["params"] = list(weights)
        for weight in set(self._inner.state) - set(self._weights):
            del self._inner.state[weight]

    def state_dict(self) -> dict[str, Any]:
        return self._inner.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._inner.load_state_dict(state)
        self._inner.param_groups[0]["lr"] = self._rate


def check_finite(loss: Tensor) -> None:
    if not loss.isfinite().all():
        raise ElnasError(
            "The loss is not finite. Check the scene for extreme values, and ",
            Option("nodata"),
            ".",
        )


def fit(
    network: nn.Module,
    batch_loss: Callable[[Random], Tensor],
    config: OptimiserConfig,
    steps: int,
    seed: int,
    title: str,
    resume: ResumeFile | None = None,
) -> None:
    """Train in place, and leave the network in evaluation mode.

    Args:
        network: The module to train, on its device.
        batch_loss: Draws a batch and returns its loss. It must be a step as `device` defines it.
        config: The optimiser's settings.
        steps: The length of the schedule.
        seed: Seeds the batches.
        title: Names the progress bar and the entry of the resume file.
        resume: Where progress is saved.
    """
    resume = resume or ResumeFile()
    random = Random(next(network.parameters()).device, seed)
    optimiser = Optimiser(network.parameters(), config)
    first = 0
    if (saved := resume.get(title)) and saved["device"] == random.device.type:
        first = saved["step"]
        network.load_state_dict(saved["network"])
        optimiser.load_state_dict(saved["optimiser"])
        random.generator.set_state(saved["random"])

    def state() -> dict[str, object]:
        return {
            "device": random.device.type,
            "step": step + 1,
            "network": copy.deepcopy(network.state_dict()),
            "optimiser": copy.deepcopy(optimiser.state_dict()),
            "random": random.generator.get_state(),
        }

    def descend() -> Tensor:
        loss = batch_loss(random)
        loss.backward()
        optimiser.step()
        return loss.detach()

    network.train()
    run_step = GraphedStep(descend, random)
    for step in track(range(first, steps), title):
        optimiser.schedule(step / steps)
        loss = run_step()
        is_last = step == steps - 1
        if is_last or step % CHECK_EVERY == 0:
            check_finite(loss)
        resume.put(title, state, is_last)
    network.eval()
