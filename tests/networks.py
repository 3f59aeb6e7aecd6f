"""Random genotypes, and briefly trained models of them."""

import numpy as np
import pytest

from elnas.export.cards import network_card
from elnas.network.genotype import Edge, Front, Genotype
from elnas.network.operations import PAPER_OPS
from elnas.runtime.model.card import Provenance
from elnas.training import resuming
from elnas.training.batches import Batches
from elnas.training.options import TrainOptions
from elnas.training.train import train_model
from tests.toys import toy_samples


def random_genotype(seed, mode="dense"):
    rng = np.random.default_rng(seed)

    def cell():
        pairs = [(s, t) for t in range(2, 7) for s in sorted(rng.choice(t, 2, replace=False))]
        chances = [0.25, 0.08, 0.04, 0.25, 0.08, 0.3]
        edges = (
            Edge(source=s, target=t, op=rng.choice(["skip", *PAPER_OPS], p=chances).item())
            for s, t in pairs
        )
        return tuple(edges) if rng.random() < 0.8 else ()

    normalise = bool(rng.integers(2))
    edge_stop = rng.choice([None, 0.05, 0.5])
    front = Front(
        kind=rng.choice(["bands", "pca", "mnf", "mixed"]).item(),
        components=rng.integers(3, 25),
        discriminants=rng.integers(4),
        normalise=normalise,
        log_brightness=normalise and (edge_stop is not None or bool(rng.integers(2))),
    )
    sizes = {
        "width": rng.choice([2, 8, 16]),
        "node_width": rng.choice([4, 8]),
        "pool": rng.integers(3),
    }
    genotype = Genotype(
        mode=mode,
        distil=mode == "dense" and rng.random() < 0.2,
        radius=16,
        front=front,
        edge_stop=edge_stop,
        cells=(cell(), cell()),
        **sizes,
    )
    return genotype.changed(
        radius=2 if mode == "patch" else genotype.reach + genotype.pool + rng.integers(2)
    )


def quick_model(genotype, effort=0.02, bands=12, scale=1.0):
    """The model and its card. Patch mode counts its effort in 1000 epochs."""
    samples = toy_samples(genotype.radius, bands, per_class=4, scale=scale)
    model = train_model(
        samples,
        genotype,
        TrainOptions(effort=effort / (3 if genotype.mode == "patch" else 1), device="cpu"),
    )
    return model, network_card(model, samples, Provenance())


def interrupted(monkeypatch, after, work):
    """Run `work` until its nth batch, then again; gives the result and the second run's batches."""
    calls = []
    disturb = Batches._augment

    def counted(*arguments):
        calls.append(None)
        if len(calls) == after:
            raise KeyboardInterrupt
        return disturb(*arguments)

    monkeypatch.setattr(resuming, "SAVE_SECONDS", 0)
    monkeypatch.setattr(Batches, "_augment", counted)
    with pytest.raises(KeyboardInterrupt):
        work()
    return work(), len(calls) - after
