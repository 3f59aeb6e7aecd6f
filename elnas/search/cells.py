"""Algorithm 1 of EL-NAS: bi-level descent, with one greedy edge decision after another."""

import copy
from typing import Any

import torch
from torch import nn

from elnas.network.genotype import EDGES, NODES, Edge, Genotype
from elnas.network.operations import initialise
from elnas.progress import track
from elnas.records import Frozen
from elnas.search import equations
from elnas.search.options import SCHEDULES, SearchOptions
from elnas.search.supernet import Supernet
from elnas.training.batches import Batches
from elnas.training.fitting import check_finite, descend, make_optimiser
from elnas.training.options import TrainOptions
from elnas.training.resuming import ResumeFile

DECISIONS = 2 * NODES  # in each cell


class Epoch(Frozen):
    train_loss: float
    validation_loss: float
    decided: tuple[tuple[int, Edge], ...]  # after this epoch, each with its cell


def search_cells(
    base: Genotype,
    data: Batches,
    classes: int,
    reach: int,
    options: SearchOptions,
    training: TrainOptions,
    journal: ResumeFile | None = None,
) -> tuple[Genotype, list[Epoch]]:
    """`base` with searched cells. Half of `data` fits the weights, and half the architecture."""
    search = _Search(base, data, classes, reach, options, training)
    journal, schedule = journal or ResumeFile(), SCHEDULES[training.preset]
    warm_up, between = (
        max(round(training.effort * epochs), 1)
        for epochs in (schedule.warm_up, schedule.between_decisions)
    )
    total = warm_up + (DECISIONS - 1) * between
    if saved := journal.get("cells"):
        search.restore(saved)
    for epoch in track(range(len(search.history) + 1, total + 1), "Searching the cells"):
        is_due = epoch >= warm_up and (epoch - warm_up) % between == 0
        search.run_epoch(
            epoch / (total + 1), is_due if options.greedy else DECISIONS * (epoch == total)
        )
        journal.put("cells", search.state, is_last=epoch == total)
    return search.net.result(), search.history


class _Search:
    def __init__(
        self,
        base: Genotype,
        data: Batches,
        classes: int,
        reach: int,
        options: SearchOptions,
        training: TrainOptions,
    ) -> None:
        self.options, self.recipe, self.schedule = options, data.recipe, SCHEDULES[training.preset]
        self.generator, self.history = torch.Generator().manual_seed(training.seed), list[Epoch]()
        self.net = Supernet(base, data.features.shape[-1], classes, options.candidates, reach)
        initialise(self.net, self.generator)
        self.net.to(device := data.features.device).train()
        order = torch.randperm(len(data), generator=self.generator).to(device)
        order = order[data.targets[order].argsort(stable=True)]
        halves = (order[::2], order[1::2]) if options.bilevel else (order, order)
        self.train, self.val = (
            Batches(data.features[i], data.targets[i], data.recipe) for i in halves
        )
        self.log_variances = nn.Parameter(torch.zeros(2, device=device))
        self.alpha_optimiser = torch.optim.Adam(
            [self.net.alpha, self.log_variances], self.schedule.alpha_rate, (0.5, 0.999), 1e-8, 1e-3
        )
        self.optimiser = make_optimiser(self._weights(), self.recipe)

    def run_epoch(self, progress: float, decisions: int) -> None:
        made = len(self.net.decided) // len(self.net.alpha)
        batch = self.schedule.batch + self.schedule.growth * made * self.options.batch_growth
        steps = min(-(-len(self.train) // batch), self.schedule.epoch_steps)
        losses = torch.tensor([self._step(batch, progress) for _ in range(steps)]).mean(0).tolist()
        decided = []
        for cell in list(range(len(self.net.alpha))) * decisions:
            slot, name = self.net.best_edge(cell)
            decided.append(
                (cell, Edge(source=EDGES[slot[1]][0], target=EDGES[slot[1]][1], op=name))
            )
            self._decide(*decided[-1])
        self.history.append(Epoch(train_loss=losses[0], validation_loss=losses[1], decided=decided))

    def state(self) -> dict[str, Any]:
        return copy.deepcopy(
            {
                "history": [epoch.model_dump_json() for epoch in self.history],
                "generator": self.generator.get_state(),
                "log_variances": self.log_variances.detach(),
                "parts": [part.state_dict() for part in self._parts()],
            }
        )

    def restore(self, state: dict[str, Any]) -> None:
        self.history = [Epoch.model_validate_json(text) for text in state["history"]]
        for epoch in self.history:
            for cell, edge in epoch.decided:
                self._decide(cell, edge)
        self.generator.set_state(state["generator"])
        self.log_variances.data.copy_(state["log_variances"])
        for part, saved in zip(self._parts(), state["parts"], strict=True):
            part.load_state_dict(saved)

    def _parts(self) -> tuple[Any, ...]:
        return self.net, self.optimiser, self.alpha_optimiser

    def _weights(self) -> list[nn.Parameter]:
        return [weight for weight in self.net.parameters() if weight is not self.net.alpha]

    def _decide(self, cell: int, edge: Edge) -> None:
        self.net.decide((cell, EDGES.index((edge.source, edge.target))), edge.op)
        alive = self.optimiser.param_groups[0]["params"] = self._weights()
        for weight in set(self.optimiser.state) - set(alive):
            del self.optimiser.state[weight]

    def _step(self, batch: int, progress: float) -> tuple[float, float]:
        """One step of each level, to first order. The training pass serves both."""
        net, options = self.net, self.options
        net.mix(options.skip_rule == "forward")
        training = self.train.loss(net, batch, self.generator)
        training.backward()
        slope, net.alpha.grad = net.alpha.grad, None
        linearised = training.detach() + (slope * (net.alpha - net.alpha.detach())).sum()  # type: ignore[operator]
        net.mix(options.skip_rule == "forward")
        validation = self.val.loss(net, batch, self.generator)
        terms = torch.stack(
            [
                equations.generalisation_loss(validation, linearised),
                equations.beta_decay(net.open_alpha(list(net.open))),
            ]
        )
        used = torch.tensor([options.generalisation_loss, options.beta_decay])
        loss = equations.search_loss(validation, terms[used], self.log_variances[used])
        loss.backward(inputs=[net.alpha, self.log_variances])
        self.alpha_optimiser.step()
        self.alpha_optimiser.zero_grad()
        descend(self.optimiser, self.recipe, progress)
        if options.skip_rule == "logit":
            for cell, alpha in enumerate(net.alpha.data):
                alpha.copy_(equations.regularise_skip(alpha, net.delta(cell)))
        return check_finite(training), check_finite(validation)
