"""The model card of a trained model, and the cost of an untrained one."""

import functools
from collections.abc import Callable, Mapping

from elnas.export.kernel_graph import kernel_work
from elnas.export.network_graph import network_work
from elnas.export.writer import Work
from elnas.features.novelty import Novelty, fit_novelty
from elnas.kernels.machine import KernelMachine
from elnas.network.checkpoint import Model
from elnas.network.genotype import Genotype
from elnas.network.network import Network
from elnas.registry import KERNEL_MACHINE, NETWORK
from elnas.runtime.model.card import ModelCard, Provenance
from elnas.runtime.profiling import Profile
from elnas.scene.sampling.samples import Samples
from elnas.search.budget import Cost
from elnas.search.options import SearchOptions
from elnas.training.inputs import TrainingSet

FEW_WINDOWS = 64  # that the front end of a costed genotype is fitted on


def network_card(model: Model, samples: Samples, origin: Provenance) -> ModelCard:
    form = {
        "family": NETWORK.name,
        "mode": model.genotype.mode,
        "radius": model.genotype.read_radius,
    }
    return _card(form, samples, network_work(model), origin)


def kernel_machine_card(machine: KernelMachine, samples: Samples, origin: Provenance) -> ModelCard:
    form = {"family": KERNEL_MACHINE.name, "mode": "dense", "radius": machine.radius}
    return _card(form, samples, kernel_work(machine), origin)


def cost_model(samples: Samples, options: SearchOptions) -> Callable[[Genotype], Cost]:
    """Return a function for an untrained genotype's cost, and its rate on the profiled device.

    Reading and writing take the measured time. The rest is scaled by multiply-adds or by working
    memory, whichever gives the slower result.
    """
    profile = options.profile and Profile.parse(options.profile.read_bytes(), options.profile)
    few = Samples(
        samples.train.at_most(FEW_WINDOWS, 0), samples.val[:0], samples.bands, samples.classes
    )

    @functools.cache
    def fitted(normalise: bool) -> tuple[TrainingSet, Novelty]:
        return TrainingSet(few, normalise), fit_novelty(few, 0, normalise)

    @functools.cache
    def cost(genotype: Genotype) -> Cost:
        data, novelty = fitted(genotype.front.normalise)
        front = data.front_end(genotype)
        network = Network(genotype, front.matrix.shape[1], len(samples.classes))
        for weight in network.parameters():
            weight.data.fill_(0.5)
        work = network_work(Model(front, network, 1, novelty, few.train))
        if not profile:
            return Cost(work.parameters, work.multiply_adds)
        slowdown = max(
            work.multiply_adds / profile.multiply_adds,
            work.bytes_per_pixel / profile.bytes_per_pixel,
        )
        share = profile.stage_seconds["compute"] / sum(profile.stage_seconds.values())
        rate = profile.pixels_per_second / (1 - share + share * slowdown)
        return Cost(work.parameters, work.multiply_adds, rate)

    return cost


def _card(
    form: Mapping[str, object], samples: Samples, work: Work, origin: Provenance
) -> ModelCard:
    described = {
        "bands": samples.bands,
        "classes": samples.classes,
        "background": samples.background,
        "provenance": origin,
    }
    return ModelCard.model_validate({**form, **described, **work._asdict()})
