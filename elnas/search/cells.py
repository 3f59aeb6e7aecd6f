"""Algorithm 1 of EL-NAS: bi-level descent, with one greedy edge decision after another."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from elnas.network.genotype import EDGES, Cell, Edge
from elnas.progress import track
from elnas.records import Frozen
from elnas.search import equations
from elnas.search.options import Schedule, SearchOptions
from elnas.search.supernet import Slot, Supernet
from elnas.training.batches import Batches
from elnas.training.device import GraphedStep, Random
from elnas.training.fitting import Optimiser, check_finite
from elnas.training.options import even_batch
from elnas.training.resuming import ResumeFile

# The paper's settings for alpha
ADAM: dict[str, Any] = {"lr": 3e-4, "betas": (0.5, 0.999), "weight_decay": 1e-3}


class Epoch(Frozen):
    train_loss: float
    validation_loss: float
    decided: tuple[tuple[int, Edge], ...]  # after this epoch, each with its cell


class Pricing(NamedTuple):
    """What cells add to the search's loss, and which cells the budget admits at all."""

    of_operation: Mapping[str, float]
    admits: Callable[[Sequence[Cell]], bool]


class CellSearch:
    """Decides the edges of a supernet. Half of the items fit the weights, and half alpha."""

    def __init__(
        self,
        net: Supernet,
        batches: Batches,
        schedule: Schedule,
        options: SearchOptions,
        seed: int,
        pricing: Pricing | None = None,
    ) -> None:
        self.history: list[Epoch] = []
        self._net = net
        self._schedule = schedule
        self._options = options
        self._pricing = pricing
        self._random = Random(batches.device, seed)
        halves = batches.halves(np.random.default_rng(seed))
        self._train, self._val = halves if options.bilevel else (batches, batches)
        self._log_variances = nn.Parameter(torch.zeros(2, device=batches.device))
        self._optimiser = Optimiser(self._weights(), batches.config)
        by_adam = [self._log_variances] if schedule.alpha_rate else [self._log_variances, net.alpha]
        self._adam = torch.optim.Adam(by_adam, capturable=net.alpha.is_cuda, **ADAM)
        prices = [pricing.of_operation.get(name, 0.0) if pricing else 0.0 for name in net.ops]
        self._prices = torch.tensor(prices, device=batches.device)
        self._run_step = GraphedStep(self._step, self._random)

    def run(
        self, effort: float, resume: ResumeFile, title: str = "Searching the cells"
    ) -> list[tuple[Edge, ...]]:
        """Return both cells. `title` names the progress bar and the entry of the resume file."""
        warm_up = max(round(effort * self._schedule.warm_up), 1)
        between = max(round(effort * self._schedule.between_decisions), 1)
        total = warm_up + (self._net.decisions - 1) * between
        if (saved := resume.get(title)) and saved["device"] == self._random.device.type:
            self._restore(saved)
        for epoch in track(range(len(self.history) + 1, total + 1), title):
            if self._options.greedy:
                decisions = int(epoch >= warm_up and (epoch - warm_up) % between == 0)
            else:
                decisions = self._net.decisions if epoch == total else 0
            self._run_epoch(epoch / (total + 1), decisions)
            resume.put(title, self._state, is_last=epoch == total)
        return self._net.cells_with({})

    def _run_epoch(self, progress: float, decisions: int) -> None:
        net = self._net
        steps = self._schedule.epoch_steps or math.ceil(len(self._train) / self._batch())
        self._optimiser.schedule(progress)
        losses = torch.stack([self._run_step().clone() for _ in range(steps)]).mean(0)
        check_finite(losses)
        decided = []
        for cell in list(range(len(net.alpha))) * decisions:
            slot, ranked = net.best_edge(cell)
            name = next(name for name in ranked if self._is_affordable(slot, name))
            source, target = EDGES[slot.edge]
            decided.append((cell, Edge(source=source, target=target, op=name)))
            self._decide(*decided[-1])
        train_loss, validation_loss = losses.tolist()
        self.history.append(
            Epoch(train_loss=train_loss, validation_loss=validation_loss, decided=decided)
        )

    def _batch(self) -> int:
        """Return the batch size, which changes only with a decision."""
        batch = self._schedule.batch
        if self._options.batch_growth:
            batch += self._schedule.growth * self._net.decisions_made
        return batch if self._schedule.epoch_steps else even_batch(len(self._train), batch)

    def _step(self) -> Tensor:
        """Take one step of each level, to first order, and return both levels' losses."""
        net = self._net
        options = self._options
        net.mix(options.skip_rule == "forward")
        training = self._train.loss(net, self._batch(), self._random)
        training.backward()
        slope = net.alpha.grad
        net.alpha.grad = None
        linearised = training.detach() + (slope * (net.alpha - net.alpha.detach())).sum()  # type: ignore[operator]

        net.mix(options.skip_rule == "forward")
        validation = self._val.loss(net, self._batch(), self._random)
        alpha = net.open_alpha()
        gap = equations.generalisation_loss(validation, linearised)
        terms = torch.stack([gap, equations.beta_decay(alpha)])
        used = slice(0 if options.generalisation_loss else 1, 2 if options.beta_decay else 1)
        loss = equations.search_loss(validation, terms[used], self._log_variances[used])
        loss = loss + equations.expected_cost(alpha, self._prices)
        loss.backward(inputs=[net.alpha, self._log_variances])

        self._descend_alpha()
        self._optimiser.step()
        net.release()
        if options.skip_rule == "logit":
            for cell, own in enumerate(net.alpha.data):
                own.copy_(equations.regularise_skip(own, net.delta(cell)))
        return torch.stack([training, validation]).detach()

    @torch.no_grad()
    def _descend_alpha(self) -> None:
        """Step by Adam, or by plain descent, in which a price counts for as much as a gain.

        Adam scales each gradient by its own noise, and would let noise decide between operations.
        """
        alpha = self._net.alpha
        self._adam.step()
        if self._schedule.alpha_rate and alpha.grad is not None:
            step = alpha.grad - alpha.grad.mean(-1, keepdim=True)
            alpha.sub_(self._schedule.alpha_rate * step)
        self._log_variances.grad = None
        alpha.grad = None

    def _is_affordable(self, slot: Slot, name: str) -> bool:
        if name == "skip" or self._pricing is None:
            return True
        return self._pricing.admits(self._net.cells_with({slot: name}))

    def _decide(self, cell: int, edge: Edge) -> None:
        self._net.decide(Slot(cell, EDGES.index((edge.source, edge.target))), edge.op)
        self._optimiser.keep_only(self._weights())
        self._run_step = GraphedStep(self._step, self._random)  # the network has changed

    def _weights(self) -> list[nn.Parameter]:
        return [weight for weight in self._net.parameters() if weight is not self._net.alpha]

    def _parts(self) -> tuple[Any, ...]:
        return self._net, self._optimiser, self._adam

    def _state(self) -> dict[str, Any]:
        state = {
            "history": [epoch.model_dump_json() for epoch in self.history],
            "device": self._random.device.type,
            "random": self._random.generator.get_state(),
            "log_variances": self._log_variances.detach(),
            "parts": [part.state_dict() for part in self._parts()],
        }
        return copy.deepcopy(state)

    def _restore(self, state: dict[str, Any]) -> None:
        self.history = [Epoch.model_validate_json(text) for text in state["history"]]
        for epoch in self.history:
            for cell, edge in epoch.decided:
                self._decide(cell, edge)
        self._random.generator.set_state(state["random"])
        self._log_variances.data.copy_(state["log_variances"])
        for part, saved in zip(self._parts(), state["parts"], strict=True):
            part.load_state_dict(saved)
