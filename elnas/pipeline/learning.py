"""The search and training on a dataset, with the model cards that come of them."""

from pathlib import Path

from elnas.errors import ElnasError
from elnas.export.cards import cost_model, kernel_machine_card, network_card
from elnas.export.parity import CheckedGraph, export_kernel_machine
from elnas.files import check_outputs, write_atomic
from elnas.kernels.machine import fit_kernel_machine
from elnas.kernels.options import KernelOptions
from elnas.network.checkpoint import load_model, save_model
from elnas.network.genotype import Genotype
from elnas.pipeline.data import SampleOptions, Sources, load_dataset
from elnas.pipeline.families import open_resume_file, provenance
from elnas.runtime.card import ModelCard, Provenance
from elnas.scene.sampling.samples import Samples
from elnas.search.options import SearchOptions
from elnas.search.strategy import SearchHistory, search_genotype
from elnas.training.options import TrainOptions
from elnas.training.train import rehearse, train_model


def search(
    sources: Sources,
    output: Path,
    radius: int | None = None,
    options: SearchOptions | None = None,
    training: TrainOptions | None = None,
    sampling: SampleOptions | None = None,
    overwrite: bool = False,
) -> tuple[Genotype, SearchHistory]:
    """Write a genotype. Without a split, all labels are used and a part of them is held out."""
    options, training = options or SearchOptions(), training or TrainOptions()
    check_outputs([output], [*sources.files(), *filter(None, [options.profile])], overwrite)
    samples = load_dataset(sources, radius).samples(training.seed, sampling)
    journal = open_resume_file(output, samples, options, training)
    genotype, course = search_genotype(
        samples, options, training, cost_model(samples, options), journal
    )
    write_atomic(output, genotype.model_dump_json(indent=1) + "\n")
    journal.remove()
    return genotype, course


def train(
    sources: Sources,
    output: Path,
    genotype_path: Path | None = None,
    start_path: Path | None = None,
    training: TrainOptions | None = None,
    sampling: SampleOptions | None = None,
    overwrite: bool = False,
) -> ModelCard:
    """Write a `.pt` model: a genotype trained afresh, or an earlier model adapted to new labels."""
    training, origin = training or TrainOptions(), genotype_path or start_path
    if origin is None or (genotype_path and start_path):
        raise ElnasError("Give either --genotype, or --from with a model to adapt.")
    if output.suffix != ".pt":
        raise ElnasError(f"{output}: a trained model is a .pt file.")
    check_outputs([output], [origin, *sources.files()], overwrite)
    start, adapted = None, {}
    if start_path:
        start, old = load_model(start_path)
        genotype, names = start.genotype, {item.id: item.name for item in old.classes}
        dataset = load_dataset(sources, genotype.radius, known=names)
        samples = dataset.samples(training.seed, sampling, old.bands, old.classes)
        start, samples = rehearse(start, list(names), old.background, samples)
        adapted = {"adapted_from": start_path.name, "split_hash": None}
    else:
        genotype = Genotype.read(origin)
        dataset = load_dataset(sources, genotype.radius)
        samples = dataset.samples(training.seed, sampling)
    journal = open_resume_file(output, samples, origin.read_bytes(), training)
    model = train_model(samples, genotype, training, journal, start)
    card = network_card(model, samples, provenance(dataset, samples, training.seed, **adapted))
    save_model(output, model, card)
    journal.remove()
    return card


def train_kernel_machine(
    samples: Samples, options: KernelOptions, origin: Provenance
) -> tuple[CheckedGraph, ModelCard]:
    machine = fit_kernel_machine(samples, options, origin.seed)
    origin = origin.model_copy(update={"training_pixels": machine.svm.svm_.shape_fit_[0]})
    card = kernel_machine_card(machine, samples, origin)
    windows = samples.train.at_most(2000, 0) + samples.val.at_most(2000, 0)
    return export_kernel_machine(machine, card, windows), card
