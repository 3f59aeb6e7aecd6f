"""The search for a network's size: each one trains briefly, and the cheapest good one wins."""

from collections.abc import Callable, Sequence

from elnas.network.genotype import Genotype
from elnas.network.network import Network
from elnas.records import Frozen
from elnas.search.budget import Cost
from elnas.training.device_choice import training_device
from elnas.training.distillation import student_batches
from elnas.training.inputs import TrainingSet
from elnas.training.options import TrainOptions
from elnas.training.resuming import ResumeFile
from elnas.training.teaching import Teaching
from elnas.training.train import fit_on_batches, prepare

TRIAL_SHARE = 0.2  # of a student's steps


class SizeTrial(Frozen):
    """One size, with its cost and its agreement with the teachers after a short training."""

    components: int
    width: int
    node_width: int
    multiply_adds: int
    agreement: float  # see `StudentBatches.agreement`
    chosen: bool = False


def try_sizes(
    candidates: Sequence[Genotype],
    cost: Callable[[Genotype], Cost],
    data: TrainingSet,
    teaching: Teaching,
    training: TrainOptions,
    resume: ResumeFile,
) -> tuple[list[SizeTrial], list[Network]]:
    """Return each candidate's trial and its network. Plain layers stand in for cells of skips."""
    trials = []
    networks = []
    for number, genotype in enumerate(candidates, 1):
        proxy = genotype if genotype.reach else genotype.changed(cells=((), ()))
        batches = student_batches(data, proxy, teaching, training_device(training.device))
        network = Network(proxy, batches.features.shape[1], data.class_count)
        prepare(network, data, training)
        title = f"Trying size {number} of {len(candidates)}"
        fit_on_batches(network, batches, data, training, title, resume, TRIAL_SHARE)
        trial = SizeTrial(
            components=genotype.front.components,
            width=genotype.width,
            node_width=genotype.node_width,
            multiply_adds=cost(genotype).multiply_adds,
            agreement=batches.agreement(network),
        )
        trials.append(trial)
        networks.append(network)
    return trials, networks


def choose_size(trials: Sequence[SizeTrial], tolerance: float) -> int:
    """Return the index of the cheapest trial within `tolerance` points of the best agreement."""
    bar = max(trial.agreement for trial in trials) - tolerance / 100
    good = [index for index, trial in enumerate(trials) if trial.agreement >= bar]
    return min(good, key=lambda index: trials[index].multiply_adds)
