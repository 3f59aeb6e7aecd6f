"""`search` and `train`: the first two stages of a run as separate steps."""

from pathlib import Path

from elnas.errors import ElnasError, Option
from elnas.network.genotype import Genotype
from elnas.pipeline.data import BAND_LIMITS, SampleOptions, Sources
from elnas.pipeline.fitting.adapting import adapt
from elnas.pipeline.fitting.checks import check_training_request, checked_samples
from elnas.pipeline.fitting.families import (
    NetworkFamily,
    open_resume_file,
    provenance,
    train_network,
    write_genotype,
)
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.pipeline.job import Job
from elnas.pipeline.output.claims import claim_outputs
from elnas.progress import log
from elnas.report.text import adaptation_text
from elnas.runtime.model.card import ModelCard
from elnas.search.options import SearchOptions
from elnas.search.strategy import SearchHistory
from elnas.training.options import TrainOptions


def search(
    sources: Sources,
    output: Path | str,
    radius: int | None = None,
    options: SearchOptions | None = None,
    training: TrainOptions | None = None,
    sampling: SampleOptions | None = None,
    overwrite: bool = False,
) -> tuple[Genotype, SearchHistory]:
    """Write the genotype that the search finds, and return it with what the search tried.

    Args:
        sources: The scenes and labels. Without a split, the search sees all labels.
        output: The genotype's JSON file.
        radius: How far the network may look. By default 4, or what the split keeps apart.
        options: The search's settings.
        training: The seed, the effort, the preset and the device.
        sampling: The most pixels of a class, and the most bands.
        overwrite: Replace an existing output.
    """
    output = Path(output)
    options = options or SearchOptions()
    training = training or TrainOptions()
    sampling = sampling or SampleOptions()
    with claim_outputs([output], Job(sources=sources, searching=options).files(), overwrite):
        dataset = load_dataset(sources, radius)
        samples = checked_samples(dataset, training.seed, sampling)
        seen = provenance(dataset, samples, training.seed).seen
        resume = open_resume_file(output, samples, options, training)
        genotype, history = NetworkFamily(options, training, sampling).search(samples, seen, resume)
        write_genotype(output, genotype)
        resume.remove()
    return genotype, history


def train(
    sources: Sources,
    output: Path | str,
    genotype_path: Path | str | None = None,
    start_path: Path | str | None = None,
    training: TrainOptions | None = None,
    sampling: SampleOptions | None = None,
    overwrite: bool = False,
) -> ModelCard:
    """Write a `.pt` model, and return its card.

    Args:
        sources: The scenes and labels. Without a split, all labels train.
        output: The model's file.
        genotype_path: The network to train from scratch.
        start_path: Or an earlier `.pt` model to adapt; `adapting.adapt` also returns its scores.
        training: The seed, the effort and the device.
        sampling: The most pixels of a class, and the most bands if not the genotype's.
        overwrite: Replace an existing output, and remove its exports.
    """
    if start_path and not genotype_path:
        adaptation = adapt(sources, output, start_path, training, sampling, overwrite)
        log.info(adaptation_text(adaptation.model_dump()))
        return adaptation.card
    if start_path or not genotype_path:
        raise ElnasError(
            "Give either ", Option("genotype"), ", or a model to adapt with ", Option("from"), "."
        )
    output = Path(output)
    genotype_path = Path(genotype_path)
    training = training or TrainOptions()
    with claim_outputs([output], [genotype_path, *sources.files()], overwrite):
        genotype = Genotype.read(genotype_path)
        check_training_request(output, genotype, training)
        sampling = sampling or SampleOptions()
        if sampling.max_bands:
            genotype = genotype.changed(**sampling.model_dump(include=BAND_LIMITS))
        sampling = sampling.model_copy(update=genotype.model_dump(include=BAND_LIMITS))
        window_radius = genotype.radius if genotype.distil else genotype.outer_radius
        dataset = load_dataset(sources, window_radius).reaching(genotype.read_radius)
        samples = checked_samples(dataset, training.seed, sampling)
        inherited = {f"The genotype {genotype_path.name}": genotype.seen}
        origin = provenance(dataset, samples, training.seed, inherited, genotype.read_radius)
        resume = open_resume_file(output, samples, genotype, training)
        _, card = train_network(samples, genotype, training, origin, resume, output)
        resume.remove()
    return card
