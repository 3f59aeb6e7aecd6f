"""Fine-tunes a network on new labels, and scores it on them before and after."""

import hashlib
import shutil
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from elnas.errors import ElnasError
from elnas.evaluate.scores.score import Score
from elnas.evaluate.splits import TEST, TRAIN, Split
from elnas.export.parity import export_network
from elnas.network.checkpoint import Model, load_model
from elnas.pipeline.data import SampleOptions, Sources
from elnas.pipeline.fitting.checks import check_new_scenes, check_training_request
from elnas.pipeline.fitting.cross_validation import (
    predict_test_pixels,
    score_folds,
    split_into_folds,
    start_folds,
)
from elnas.pipeline.fitting.dataset import Dataset
from elnas.pipeline.fitting.families import (
    CHECKPOINT,
    FittedModel,
    open_resume_file,
    provenance,
    train_network,
)
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.pipeline.fitting.old_data import OldData, compare_on_old_data
from elnas.pipeline.job import Job
from elnas.pipeline.output.claims import claim_outputs
from elnas.pipeline.workers import WorkerPool
from elnas.progress import log
from elnas.records import Frozen
from elnas.runtime.model.card import ModelCard
from elnas.scene.schema import ClassInfo
from elnas.scene.values.light import add_levels
from elnas.training.options import TrainOptions
from elnas.training.train import rehearse


class ScoreChange(Frozen):
    """The earlier and the adapted model's scores on the same pixels."""

    before: Score
    after: Score


class Adaptation(Frozen):
    """The adapted model's card, its scores on the new labels, and its change on the old data."""

    card: ModelCard
    trained_on: ScoreChange
    held_out: ScoreChange | None
    explanation: str  # of what the held-out pixels are, or why there are none
    old_data: OldData


@dataclass(frozen=True)
class _Adapter:
    """The model to start from, and the settings to fine-tune it with."""

    start: Model
    card: ModelCard
    name: str  # of its file
    job: Job

    def train(self, dataset: Dataset, folder: Path, output: Path | None = None) -> FittedModel:
        """Fine-tune on the dataset, with a resume file in `folder`, and save to any `output`."""
        old = self.card
        training = self.job.training
        samples = dataset.samples(training.seed, self.job.sampling, old.bands, old.classes)
        bands = add_levels(old.bands, samples.train.centres, samples.train.targets)
        old_ids = [item.id for item in old.classes]
        start, samples = rehearse(
            self.start, old_ids, old.background, replace(samples, bands=bands)
        )
        inherited = {f"The model {self.name}": old.provenance.seen}
        origin = provenance(
            dataset, samples, training.seed, inherited, adapted_from=self.name, split_hash=None
        )
        resume = open_resume_file(folder / CHECKPOINT, samples, self.key)
        model, card = train_network(
            samples, start.genotype, training, origin, resume, output, start
        )
        return FittedModel(card, export_network(model, card).content, model)

    @cached_property
    def key(self) -> str:
        """A hash of the earlier weights, the inputs and the settings."""
        digest = hashlib.sha256(self.job.fingerprint().encode())
        for weights in self.start.network.state_dict().values():
            digest.update(weights.numpy().tobytes())
        return digest.hexdigest()[:16]


def adapt(
    sources: Sources,
    output: Path | str,
    start_path: Path | str,
    training: TrainOptions | None = None,
    sampling: SampleOptions | None = None,
    overwrite: bool = False,
    folds: int | None = None,
) -> Adaptation:
    """Fine-tune an earlier model, write the result, and return its scores.

    Args:
        sources: The new scenes and labels. A split's test pixels are held out and scored.
        output: The adapted model's `.pt` file.
        start_path: The earlier model's `.pt` file.
        training: The seed, the effort and the device.
        sampling: The most pixels of a class.
        overwrite: Replace an existing output, and remove its exports.
        folds: Without a split, the adaptation is cross-validated over this many folds, by default
            3. With 0, only the pixels that train are scored.
    """
    output = Path(output)
    start_path = Path(start_path)
    training = training or TrainOptions()
    job = Job(sources=sources, training=training, sampling=sampling or SampleOptions(), folds=folds)
    with claim_outputs([output], [start_path, *sources.files()], overwrite):
        start, old = load_model(start_path)
        check_training_request(output, start.genotype, training)
        names = {item.id: item.name for item in old.classes}
        dataset = load_dataset(sources, start.genotype.outer_radius, known=names)
        check_new_scenes(dataset.members, old.bands)
        adapter = _Adapter(start, old, start_path.name, job)
        work = output.with_name(f".{output.name}.unfinished")
        parts = split_into_folds(dataset, job.fold_count, training.seed)
        with WorkerPool(noun="fold") as pool:
            start_folds(pool, parts, adapter.train, work, adapter.key)
            fitted = adapter.train(dataset, work, output)
            log.info(f"Saved {output}; scoring it.")
            before = export_network(start, old).content
            classes = _merge_classes(dataset, fitted.card)
            held_out: ScoreChange | None
            if len(dataset.ids(TEST)):
                held_out = _score_change(dataset, before, fitted.onnx, classes)
                explanation = "The held-out pixels are the split's test pixels."
            else:
                held_out, explanation = _score_folds(job, parts, pool, before, classes)
        shutil.rmtree(work, ignore_errors=True)
    return Adaptation(
        card=fitted.card,
        trained_on=_score_change(_training_as_test(dataset), before, fitted.onnx, classes),
        held_out=held_out,
        explanation=explanation,
        old_data=compare_on_old_data(start, before, fitted.onnx, classes),
    )


def _merge_classes(dataset: Dataset, card: ModelCard) -> list[ClassInfo]:
    merged = {item.id: item for item in (*dataset.classes, *card.classes)}
    return [merged[key] for key in sorted(merged)]


def _training_as_test(dataset: Dataset) -> Dataset:
    """Return the dataset whose test pixels are this one's training pixels."""
    masks = [member.split.roles == TRAIN for member in dataset.members]
    return dataset.with_splits([Split(mask.astype("u1") * TEST) for mask in masks])


def _score_change(
    dataset: Dataset, before: bytes, after: bytes, classes: list[ClassInfo]
) -> ScoreChange:
    """Return two ONNX models' scores on the dataset's test pixels."""
    return ScoreChange(
        before=score_folds([dataset], [predict_test_pixels(before, dataset)], classes),
        after=score_folds([dataset], [predict_test_pixels(after, dataset)], classes),
    )


def _score_folds(
    job: Job, folds: list[Dataset], pool: WorkerPool, before: bytes, classes: list[ClassInfo]
) -> tuple[ScoreChange | None, str]:
    """Return the cross-validated scores, if there are any, and a sentence about them."""
    if not job.fold_count:
        return None, "No pixel was held out."
    if not folds:
        return None, "No pixel was held out: for that, label several patches a class, far apart."
    try:
        after = pool.results()
    except ElnasError as error:
        return None, f"There is no held-out score. {error}"
    change = ScoreChange(
        before=score_folds(folds, [predict_test_pixels(before, fold) for fold in folds], classes),
        after=score_folds(folds, after, classes),
    )
    return change, (
        f"Held out: each of {len(folds)} folds of the new labels was mapped by a model adapted "
        "without it. The saved model was adapted on all of them."
    )
