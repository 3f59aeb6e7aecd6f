"""Algorithm 1 of EL-NAS: bi-level descent, with one greedy edge decision after another."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from elnas.network.genotype import EDGES, NODES, Cell, Edge
from elnas.network.operations import OPS
from elnas.progress import track
from elnas.records import Frozen
from elnas.search import equations
from elnas.search.options import Schedule, SearchOptions
from elnas.search.supernet import Slot, Supernet
from elnas.training.batches import Batches
from elnas.training.fitting import (
    check_finite,
    descend,
    make_optimiser,
    random_state,
    restore_random,
)
from elnas.training.options import even_batch
from elnas.training.resuming import ResumeFile

DECISIONS = 2 * NODES  # in each cell
ADAM = {"lr": 3e-4, "betas": (0.5, 0.999), "weight_decay": 1e-3}  # the paper's, for alpha


class Epoch(Frozen):
    train_loss: float
    validation_loss: float
    decided: tuple[tuple[int, Edge], ...]  # after this epoch, each with its cell


class Pricing(NamedTuple):
    """What cells add to the search's loss, and which cells the budget admits at all."""

    of_operation: Mapping[str, float]
    of_reach: Sequence[float]  # for each reach from 0 to the radius
    admits: Callable[[Sequence[Cell]], bool]


class CellSearch:
    """Decides the edges of a supernet. Half of the windows fit the weights, and half alpha."""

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
        self._recipe = batches.recipe
        self._schedule = schedule
        self._options = options
        self._pricing = pricing
        self._rng = np.random.default_rng(seed)
        self._train, self._val = batches.halves(self._rng) if options.bilevel else (batches,) * 2
        self._log_variances = nn.Parameter(torch.zeros(2, device=batches.device))
        self._optimiser = make_optimiser(self._weights(), self._recipe)
        by_adam = [self._log_variances] if schedule.alpha_rate else [self._log_variances, net.alpha]
        self._adam = torch.optim.Adam(by_adam, **ADAM)  # type: ignore[arg-type]

    def run(self, effort: float, resume: ResumeFile) -> list[tuple[Edge, ...]]:
        """Search from where the resume file left off, and return both cells."""
        warm_up = max(round(effort * self._schedule.warm_up), 1)
        between = max(round(effort * self._schedule.between_decisions), 1)
        total = warm_up + (DECISIONS - 1) * between
        if saved := resume.get("cells"):
            self._restore(saved)
        for epoch in track(range(len(self.history) + 1, total + 1), "Searching the cells"):
            if self._options.greedy:
                decisions = int(epoch >= warm_up and (epoch - warm_up) % between == 0)
            else:
                decisions = DECISIONS if epoch == total else 0
            is_priced = epoch > warm_up or not self._schedule.free_warm_up
            self._run_epoch(epoch / (total + 1), decisions, is_priced)
            resume.put("cells", self._state, is_last=epoch == total)
        return self._net.cells_with({})

    def _run_epoch(self, progress: float, decisions: int, is_priced: bool) -> None:
        net = self._net
        batch = self._schedule.batch
        if self._options.batch_growth:
            batch += self._schedule.growth * (len(net.decided) // len(net.alpha))
        steps = self._schedule.epoch_steps
        if not steps:
            batch = even_batch(len(self._train), batch)
            steps = math.ceil(len(self._train) / batch)
        prices = self._prices(self._pricing if is_priced else None)
        losses = np.mean([self._step(batch, progress, prices) for _ in range(steps)], axis=0)
        decided = []
        for cell in list(range(len(net.alpha))) * decisions:
            slot, ranked = net.best_edge(cell)
            name = next(name for name in ranked if self._is_affordable(slot, name))
            source, target = EDGES[slot.edge]
            decided.append((cell, Edge(source=source, target=target, op=name)))
            self._decide(*decided[-1])
        self.history.append(Epoch(train_loss=losses[0], validation_loss=losses[1], decided=decided))

    def _step(self, batch: int, progress: float, prices: Tensor) -> tuple[float, float]:
        """Take one step of each level, to first order. The training pass serves both."""
        net = self._net
        options = self._options
        net.mix(options.skip_rule == "forward")
        training = self._train.loss(net, batch, self._rng)
        training.backward()
        slope = net.alpha.grad
        net.alpha.grad = None
        linearised = training.detach() + (slope * (net.alpha - net.alpha.detach())).sum()  # type: ignore[operator]

        net.mix(options.skip_rule == "forward")
        validation = self._val.loss(net, batch, self._rng)
        alpha = net.open_alpha(list(net.open))
        gap = equations.generalisation_loss(validation, linearised)
        terms = torch.stack([gap, equations.beta_decay(alpha)])
        used = torch.tensor([options.generalisation_loss, options.beta_decay])
        loss = equations.search_loss(validation, terms[used], self._log_variances[used])
        loss = loss + equations.expected_cost(alpha, prices)
        loss.backward(inputs=[net.alpha, self._log_variances])

        self._descend_alpha()
        descend(self._optimiser, self._recipe, progress)
        if options.skip_rule == "logit":
            for cell, own in enumerate(net.alpha.data):
                own.copy_(equations.regularise_skip(own, net.delta(cell)))
        return check_finite(training), check_finite(validation)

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

    def _prices(self, pricing: Pricing | None) -> Tensor:
        """Return `[open edges, operations]`: each one's price, with that of the reach it adds."""
        net = self._net
        prices = torch.zeros(len(net.open), len(OPS))
        if pricing:
            of_operation, of_reach, _ = pricing
            paid = of_reach[net.reach_with({})]
            for row, (slot, names) in enumerate(net.open.items()):
                for name in set(names) - {"none"}:
                    for_reach = of_reach[net.reach_with({slot: name})] - paid
                    prices[row, OPS.index(name)] = of_operation[name] + for_reach
        return prices.to(net.alpha.device)

    def _is_affordable(self, slot: Slot, name: str) -> bool:
        if name == "skip" or self._pricing is None:
            return True
        return self._pricing.admits(self._net.cells_with({slot: name}))

    def _decide(self, cell: int, edge: Edge) -> None:
        self._net.decide(Slot(cell, EDGES.index((edge.source, edge.target))), edge.op)
        alive = self._weights()
        self._optimiser.param_groups[0]["params"] = alive
        for weight in set(self._optimiser.state) - set(alive):
            del self._optimiser.state[weight]

    def _weights(self) -> list[nn.Parameter]:
        return [weight for weight in self._net.parameters() if weight is not self._net.alpha]

    def _parts(self) -> tuple[Any, ...]:
        return self._net, self._optimiser, self._adam

    def _state(self) -> dict[str, Any]:
        state = {
            "history": [epoch.model_dump_json() for epoch in self.history],
            "random": random_state(self._rng),
            "log_variances": self._log_variances.detach(),
            "parts": [part.state_dict() for part in self._parts()],
        }
        return copy.deepcopy(state)

    def _restore(self, state: dict[str, Any]) -> None:
        self.history = [Epoch.model_validate_json(text) for text in state["history"]]
        for epoch in self.history:
            for cell, edge in epoch.decided:
                self._decide(cell, edge)
        restore_random(self._rng, state["random"])
        self._log_variances.data.copy_(state["log_variances"])
        for part, saved in zip(self._parts(), state["parts"], strict=True):
            part.load_state_dict(saved)
