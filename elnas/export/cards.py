"""The model card of a trained model, and the cost of an untrained one."""

import functools
from collections.abc import Callable

import numpy as np

from elnas.export.kernel_graph import kernel_work
from elnas.export.network_graph import network_work
from elnas.export.writer import Work
from elnas.features.novelty import fit_novelty
from elnas.kernels.machine import KernelMachine
from elnas.network.checkpoint import Model
from elnas.network.genotype import Genotype
from elnas.network.network import Network
from elnas.runtime.card import ModelCard, Provenance
from elnas.runtime.profiling import Profile
from elnas.scene.sampling.samples import Samples
from elnas.search.options import SearchOptions
from elnas.search.trials import Cost
from elnas.training.learner import front_end


def network_card(model: Model, samples: Samples, origin: Provenance) -> ModelCard:
    return _card("nas", model.genotype.mode, samples, network_work(model), origin)


def kernel_machine_card(machine: KernelMachine, samples: Samples, origin: Provenance) -> ModelCard:
    return _card("mkl", "dense", samples, kernel_work(machine), origin)


def cost_model(samples: Samples, options: SearchOptions) -> Callable[[Genotype], Cost]:
    """What an untrained genotype would cost, and its rate on the profiled device.

    Reading and writing take the measured time. The rest is scaled by multiply-adds or by working
    memory, whichever gives the slower result.
    """
    profile = options.profile and Profile.parse(options.profile.read_bytes(), options.profile)
    few = Samples(samples.train.at_most(64, 0), samples.val[:0], samples.bands, samples.classes)
    fronts = functools.cache(lambda front: front_end(few.train, front))
    novelties = functools.cache(lambda normalise: fit_novelty(few, 0, normalise))

    @functools.cache
    def cost(genotype: Genotype) -> Cost:
        front = fronts(genotype.front)
        network = Network(genotype, front.matrix.shape[1], len(samples.classes))
        for weight in network.parameters():
            weight.data.fill_(0.5)
        work = network_work(
            Model(front, network, 1, novelties(genotype.front.normalise), few.train)
        )
        if not profile:
            return Cost(work.parameters, work.multiply_adds)
        ratio = np.divide(work[1:], (profile.multiply_adds, profile.bytes_per_pixel)).max()
        share = profile.stage_seconds["compute"] / sum(profile.stage_seconds.values())
        return Cost(*work[:2], profile.pixels_per_second / (1 - share + share * ratio))

    return cost


def _card(family: str, mode: str, samples: Samples, work: Work, origin: Provenance) -> ModelCard:
    fields = {"family": family, "mode": mode, "radius": samples.train.radius, "provenance": origin}
    described = {
        "bands": samples.bands,
        "classes": samples.classes,
        "background": samples.background,
    }
    return ModelCard.model_validate(fields | described | work._asdict())
