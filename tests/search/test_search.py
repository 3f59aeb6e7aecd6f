import functools
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from elnas.export.cards import cost_model
from elnas.network.blocks import initialise
from elnas.network.genotype import EDGES, Genotype
from elnas.network.operations import OPS
from elnas.search.budget import Budget
from elnas.search.compression import SKIPS
from elnas.search.options import SearchOptions
from elnas.search.sizes import SizeTrial, choose_size
from elnas.search.strategy import search_genotype
from elnas.search.supernet import Slot, Supernet
from elnas.training.distillation import expected_f1
from elnas.training.options import TrainOptions
from elnas.training.resuming import ResumeFile
from tests.networks import interrupted
from tests.toys import toy_samples

SMALL = {"radius": 2, "width": 8, "node_width": 4}


@functools.cache
def search(preset="default", path=None, **changes):
    """The genotype and the epochs of a short search."""
    samples = toy_samples(per_class=4)
    options = SearchOptions(**{"ops": "spatial,se", "width": 8, "node_width": 4} | changes)
    training = TrainOptions(preset=preset, effort=0.05, device="cpu")
    cost = cost_model(samples, options)
    genotype, history = search_genotype(samples, options, training, cost, ResumeFile(path))
    return genotype, history.epochs


@given(seed=st.integers(0, 1000), radius=st.integers(0, 15), chain=st.booleans())
def test_no_order_of_decisions_breaks_the_radius(seed, radius, chain):
    base = Genotype(radius=0, width=2, node_width=1)
    net = Supernet(base, 2, 2, OPS, radius, chain)
    rng = np.random.default_rng(seed)
    while net.open:
        slot = list(net.open)[rng.integers(len(net.open))]
        net.decide(slot, rng.choice([name for name in net.open[slot] if name != "none"]).item())
    assert base.changed(cells=net.cells_with({})).reach == net.reach_with({}) <= radius


def test_a_decision_frees_the_losing_operations_and_the_pruned_edges():
    net = Supernet(Genotype(mode="patch", **SMALL), 2, 2, OPS)
    assert len(EDGES) == len(net.open) == 20
    before = len(list(net.parameters()))
    for source in (0, 3):
        net.decide(Slot(0, EDGES.index((source, 6))), "skip")
    one_edge = len(list(net.cells[0].edges["2-0"].parameters()))
    assert len(net.open) == 14
    assert len(list(net.parameters())) == before - 2 * 6 * one_edge


@pytest.mark.parametrize("mode", ["dense", "patch"])
def test_an_open_edge_is_the_weighted_sum_of_its_operations(mode):
    net = Supernet(Genotype(mode=mode, **SMALL), 2, 2, OPS, 8).eval()
    initialise(net, torch.Generator().manual_seed(0))
    edge = net.cells[0].edges["2-0"]
    for x in torch.randn(2, 2, 5, 5, 4):
        net.mix(regularise=False)
        assert torch.allclose(edge(x), sum(op(x) for op in edge.ops.values()) / len(OPS), atol=1e-6)


def test_none_does_not_win_an_edge_its_turn():
    net = Supernet(Genotype(**SMALL), 2, 2, OPS)
    net.alpha.data[0, 3, OPS.index("none")] = 5
    net.alpha.data[0, 7, OPS.index("se")] = 1
    slot, ranked = net.best_edge(0)
    assert (slot, ranked[0]) == (Slot(0, 7), "se")


@pytest.mark.parametrize(
    "switch",
    [
        {"skip_rule": "off"},
        {"skip_rule": "logit"},
        *({name: False} for name in ("greedy", "generalisation_loss", "beta_decay", "bilevel")),
    ],
)
def test_each_switch_changes_the_course(switch):
    genotype, epochs = search("paper", **switch)
    assert genotype.cells[0] == genotype.cells[1]
    assert {edge.op for edge in genotype.cells[0]} <= {"skip", "spatial", "se"}
    assert epochs != search("paper")[1]


def test_the_papers_preset_keeps_the_papers_operations(monkeypatch):
    offered = set()

    def recording(net, name, build=Supernet.edge_module):
        offered.add(name)
        return build(net, name)

    monkeypatch.setattr(Supernet, "edge_module", recording)
    search("paper", ops=None)
    assert offered == {"skip", "ir3", "ir5", "spectral", "spatial", "se"}


def test_the_cheapest_size_within_the_tolerance_is_taken():
    shape = {"components": 1, "width": 1, "node_width": 1}
    front = [(900, 0.980), (500, 0.985), (200, 0.979), (50, 0.900)]
    trials = [SizeTrial(multiply_adds=cost, agreement=share, **shape) for cost, share in front]
    assert [choose_size(trials, points) for points in (0, 0.5, 1, 10)] == [1, 1, 2, 3]


def test_expected_f1_is_macro_f1_where_the_teachers_are_sure():
    rng = np.random.default_rng(0)
    truth, found = rng.integers(4, size=(2, 200))
    expected = f1_score(truth, found, average="macro")
    assert expected_f1(torch.tensor(found), torch.eye(4)[truth]) == pytest.approx(expected)


def test_the_batch_grows_unless_told_not_to():
    assert search()[1] != search(batch_growth=False)[1]


def test_the_cells_are_kept_unless_plain_layers_are_asked_for():
    assert [len(cell) for cell in search()[0].cells] == [10, 10]
    assert search(keep_cells=False)[0].cells == ((), ())


def test_a_killed_search_resumes_to_the_same_result(monkeypatch):
    whole = search()
    resumed, batches = interrupted(monkeypatch, 70, lambda: search(path=Path("resume")))
    assert resumed == whole
    assert batches < 25


def test_a_tight_budget_raises_the_price_of_operations():
    samples = toy_samples()
    cheapest = Genotype(radius=2, cells=(SKIPS, SKIPS))

    def price(max_params):
        options = SearchOptions(max_params=max_params)
        return Budget(cost_model(samples, options), options).prices(cheapest)

    size = cost_model(samples, SearchOptions())(cheapest).parameters
    assert price(None)["skip"] == 0 < price(None)["spectral"] < price(None)["ir5"]
    assert price(10 * size) == price(None)
    assert price(int(1.1 * size))["ir3"] > 5 * price(None)["ir3"]
