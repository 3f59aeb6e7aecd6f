import functools
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from elnas.errors import ElnasError
from elnas.network.checkpoint import load_model
from elnas.network.genotype import EDGES, OPS, Genotype
from elnas.network.operations import initialise
from elnas.search.cells import search_cells
from elnas.search.options import SearchOptions
from elnas.search.supernet import Supernet
from elnas.training import resuming as journal
from elnas.training.batches import Batches
from elnas.training.learner import Learner
from elnas.training.options import TrainOptions
from elnas.training.resuming import ResumeFile
from elnas.training.train import train_model
from tests.toys import toy_samples

SMALL = {"radius": 2, "width": 8, "node_width": 4}


@functools.cache
def search(mode="dense", path=None, **changes):
    base, windows = Genotype(mode=mode, **SMALL), toy_samples(per_class=4).train
    data = Learner(windows, 3, TrainOptions(device="cpu")).batches(base)
    training = TrainOptions(preset="paper" if mode == "patch" else "default", effort=0.05)
    options = SearchOptions(**{"ops": "spatial,se"} | changes)
    return search_cells(base, data, 3, 1, options, training, ResumeFile(path))


def interrupted(monkeypatch, after, work):
    """Run `work` until its nth batch, then again; gives the result and the second run's batches."""
    calls, loss = [], Batches.loss

    def counted(*arguments):
        calls.append(None)
        if len(calls) == after:
            raise KeyboardInterrupt
        return loss(*arguments)

    monkeypatch.setattr(journal, "SAVE_SECONDS", 0)
    monkeypatch.setattr(Batches, "loss", counted)
    with pytest.raises(KeyboardInterrupt):
        work()
    return work(), len(calls) - after


@given(seed=st.integers(0, 1000), reach=st.integers(0, 3))
def test_no_order_of_decisions_breaks_the_radius(seed, reach):
    net = Supernet(Genotype(radius=3, pool=3 - reach, width=2, node_width=1), 2, 2, OPS, reach)
    rng = np.random.default_rng(seed)
    while net.open:
        slot = list(net.open)[rng.integers(len(net.open))]
        net.decide(slot, rng.choice([name for name in net.open[slot] if name != "none"]).item())
    assert net.result().reach <= reach


def test_a_decision_frees_the_losing_operations_and_the_pruned_edges():
    net = Supernet(Genotype(mode="patch", **SMALL), 2, 2, OPS, 2)
    assert len(EDGES) == len(net.open) == 20
    before = len(list(net.parameters()))
    for source in (0, 3):
        net.decide((0, EDGES.index((source, 6))), "skip")
    assert len(net.open) == 14
    assert len(list(net.parameters())) == before - 2 * 6 * len(
        list(net.cells[0].edges["2-0"].parameters())
    )


def test_shared_products_give_the_sum_of_the_operations():
    net = Supernet(Genotype(mode="patch", **SMALL), 2, 2, OPS, 2).eval()
    initialise(net, torch.Generator().manual_seed(0))
    net.mix(regularise=False)
    edge, x = net.cells[0].edges["2-0"], torch.randn(2, 5, 5, 4)
    assert torch.allclose(edge(x), sum(op(x) for op in edge.ops.values()) / 7, atol=1e-6)


@pytest.mark.parametrize(
    "switch",
    [
        {"skip_rule": "off"},
        {"skip_rule": "logit"},
        *({name: False} for name in ("greedy", "generalisation_loss", "beta_decay", "bilevel")),
    ],
)
def test_each_switch_changes_the_course(switch):
    genotype, epochs = search("patch", **switch)
    assert genotype.cells[0] == genotype.cells[1]
    assert {edge.op for edge in genotype.cells[0]} <= {"skip", "spatial", "se"}
    assert epochs != search("patch")[1]


def test_the_batch_grows_unless_told_not_to():
    assert search()[1] != search(batch_growth=False)[1]


def test_a_killed_search_resumes_to_the_same_result(monkeypatch):
    whole = search()
    assert interrupted(monkeypatch, 13, lambda: search(path=Path("resume"))) == (whole, 8)


def test_a_killed_training_resumes_to_the_same_weights(monkeypatch):
    def weights(path):
        genotype, options = Genotype(pool=1, noise=0.2, **SMALL), TrainOptions(effort=0.05)
        return train_model(
            toy_samples(), genotype, options, ResumeFile(path, 1)
        ).network.state_dict()

    whole = weights(None)
    resumed, batches = interrupted(monkeypatch, 16, lambda: weights(Path("resume")))
    assert batches == 5
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)
    key = "all" + Genotype(pool=1, noise=0.2, **SMALL).model_dump_json()
    assert [ResumeFile(Path("resume"), inputs).get(key) is None for inputs in (1, 2)] == [
        False,
        True,
    ]


def test_classes_of_one_pixel_are_learned():
    samples = toy_samples(per_class=1)
    model = train_model(
        replace(samples, val=samples.val[:0]), Genotype(**SMALL), TrainOptions(effort=0.2)
    )
    logits = model.network(torch.tensor(model.front(samples.train.values)))
    assert logits.argmax(-1).flatten().tolist() == [0, 1, 2]


def test_a_loss_that_is_not_finite_is_an_error(monkeypatch):
    loss = Batches.loss
    monkeypatch.setattr(Batches, "loss", lambda *arguments: loss(*arguments) * torch.nan)
    with pytest.raises(ElnasError, match="not finite"):
        train_model(toy_samples(), Genotype(**SMALL), TrainOptions(effort=0.02))


def test_a_genotype_beyond_its_radius_is_refused():
    with pytest.raises(ElnasError, match="exceeds the radius"):
        Genotype.parse('{"format": "elnas-genotype", "radius": 1, "pool": 2}', "g.json")


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def test_a_pickle_with_code_is_never_run():
    torch.save({"format": Trap()}, "model.pt")
    with pytest.raises(ElnasError, match="holds code"):
        load_model(Path("model.pt"))
    assert not Path("sprung").exists()
