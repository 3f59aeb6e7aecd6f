"""`elnas run` taken apart, for experiments that vary one stage. Each stage resumes after a kill."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import remembered
from elnas.evaluate.scores.score import score_arrays
from elnas.evaluate.splits import TEST
from elnas.export.cards import cost_model, network_card
from elnas.export.parity import export_network
from elnas.network.checkpoint import Model
from elnas.network.genotype import Genotype
from elnas.pipeline.fitting.dataset import Dataset
from elnas.pipeline.fitting.families import open_resume_file, provenance
from elnas.pipeline.output.map_files import map_scene
from elnas.runtime.backends.onnx_runtime import OrtBackend
from elnas.runtime.mapper import Mapper
from elnas.runtime.model.card import ModelCard, Provenance
from elnas.runtime.options import MapOptions
from elnas.scene.labels.reading import read_ids
from elnas.scene.opening import open_scene
from elnas.scene.options import ReadOptions
from elnas.scene.sampling.samples import Samples
from elnas.scene.schema import Bands
from elnas.scene.values.recipe import missing
from elnas.search.options import SearchOptions
from elnas.search.strategy import search_genotype
from elnas.training.options import TrainOptions
from elnas.training.resuming import ResumeFile
from elnas.training.teaching import Teaching
from elnas.training.train import train_model


def searched(
    path: Path, dataset: Dataset, options: SearchOptions, training: TrainOptions
) -> tuple[Genotype, float]:
    """The genotype, and the processor seconds of its search."""

    def search() -> dict[str, Any]:
        samples, start = dataset.samples(training.seed), time.process_time()
        resume = open_resume_file(path, samples, options, training)
        cost = cost_model(samples, options)
        genotype = search_genotype(samples, options, training, cost, resume)[0]
        resume.remove()
        return {"genotype": genotype.model_dump(), "seconds": time.process_time() - start}

    found = remembered(path, search)
    return Genotype.model_validate(found["genotype"]), found["seconds"]


def trained(path: Path, dataset: Dataset, genotype: Genotype, training: TrainOptions) -> Any:
    """The exported model's test score, with its parameters and its processor seconds."""

    def train() -> dict[str, Any]:
        samples, start = dataset.samples(training.seed), time.process_time()
        resume = open_resume_file(path, samples, genotype, training)
        model = train_model(samples, genotype, training, resume)
        seconds = time.process_time() - start
        card = network_card(model, samples, provenance(dataset, samples, training.seed))
        result = scored(export_network(model, card).content, dataset)
        resume.remove()
        return {**result, "parameters": card.parameters, "train_seconds": seconds}

    return remembered(path, train)


def taught(samples: Samples, genotype: Genotype, teaching: Teaching) -> tuple[Model, ModelCard]:
    """A genotype trained from teachers that are fitted already, and its card."""
    resume = ResumeFile()
    resume.put("teachers", teaching.state, is_last=True)
    model = train_model(samples, genotype, TrainOptions(), resume)
    return model, network_card(model, samples, Provenance())


def fitted(dataset: Dataset, genotype: Genotype, effort: float = 1.0) -> tuple[Model, ModelCard]:
    """A genotype trained on the dataset, and its card."""
    samples = dataset.samples()
    model = train_model(samples, genotype, TrainOptions(effort=effort))
    return model, network_card(model, samples, provenance(dataset, samples, 0))


def exported(dataset: Dataset, genotype: Genotype, effort: float = 1.0) -> bytes:
    """The ONNX file of a genotype trained on the dataset."""
    return export_network(*fitted(dataset, genotype, effort)).content


def mapped(
    onnx: bytes, cube: np.ndarray, read: ReadOptions | None = None, unknown: bool = False
) -> np.ndarray:
    """The ids that `infer` gives an array."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Mapper(OrtBackend(onnx, "The model"), MapOptions(unknown=unknown)) as mapper,
    ):
        np.save(scene := Path(folder) / "scene.npy", cube)
        map_scene(mapper, scene, path := Path(folder) / "map.npy", read)
        return np.load(path)


def cube_of(dataset: Dataset) -> np.ndarray:
    """The scene as float32, with NaN for nodata."""
    (member,) = dataset.members
    with open_scene(member.scene, grid=member.labels.grid.shape) as scene:
        values = scene.read()
        return np.where(missing(values, scene.meta, member.read), np.float32("nan"), values).astype(
            np.float32
        )


def with_cube(
    dataset: Dataset, path: Path, cube: np.ndarray, read: ReadOptions | None = None
) -> Dataset:
    np.save(path, cube)
    return replace(
        dataset, members=(replace(dataset.members[0], scene=path, read=read or ReadOptions()),)
    )


def overall_accuracy(ids: np.ndarray, dataset: Dataset) -> float:
    (member,) = dataset.members
    return float(np.mean(ids[member.split.roles == TEST] == member.pixels(TEST)))


def scored(onnx: bytes, dataset: Dataset) -> dict[str, Any]:
    (member,) = dataset.members
    with tempfile.TemporaryDirectory() as folder, Mapper(OrtBackend(onnx, "The model")) as mapper:
        path, start = Path(folder) / "map.tif", time.process_time()
        map_scene(mapper, member.scene, path, member.read, grid=member.labels.grid.shape)
        seconds = time.process_time() - start
        ids = read_ids(path)[0]
    score = score_arrays([member.labels.ids], [ids], dataset.classes, folds=[[member.split]])
    return {**score.model_dump(exclude={"confusion", "reliability"}), "map_seconds": seconds}


def graph_input(cube: np.ndarray, bands: Bands, radius: int) -> tuple[np.ndarray, np.ndarray]:
    """A whole cube as one input `[1, H+2r, W+2r, bands]`, and which of its pixels are valid."""
    used = cube[:, :, list(bands.used)]
    valid = np.isfinite(used).sum(2) == used.shape[2]
    used[~valid] = bands.means
    return np.pad(used, [(radius, radius), (radius, radius), (0, 0)], "reflect")[None], valid
