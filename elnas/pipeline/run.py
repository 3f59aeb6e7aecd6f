"""The main job: from labelled scenes to a model, its maps, a score and a report."""

import json
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np

from elnas.evaluate.audit import audit_split, shares_ground
from elnas.evaluate.maps import read_map
from elnas.evaluate.score import Score, score_maps
from elnas.evaluate.splits import TEST, TRAIN, write_split
from elnas.files import check_outputs, staged, write_atomic
from elnas.pipeline.data import Dataset, load_dataset
from elnas.pipeline.engines import open_backend
from elnas.pipeline.families import GRAPH, family_of, fit_model, provenance, timed
from elnas.pipeline.infer import OutputOptions, distinct_names, map_scene
from elnas.pipeline.job import Job
from elnas.progress import log
from elnas.report.pages import RunFacts, run_page
from elnas.report.pictures import ScenePictures
from elnas.runtime.mapper import Mapper
from elnas.scene.labels.reading import read_ids

METRICS = {"format": "elnas-metrics", "version": 1}
MAP_OUTPUTS = OutputOptions(png=True, confidence=True)


def run(job: Job, folder: Path, overwrite: bool = False) -> dict[str, Any]:
    """Fill `folder`, and return what `metrics.json` holds.

    The files appear together at the end. A killed run goes on from where it was.
    """
    entries = job.sources.entries()
    names = distinct_names([entry.scene for entry in entries])
    splits, maps = (
        [Path(f"{kind}s/{name}.tif") for name in names] if len(names) > 1 else [Path(f"{kind}.tif")]
        for kind in ("split", "map")
    )
    files = [*splits, *(file for path in maps for file in MAP_OUTPUTS.files(path))]
    files += map(Path, ("genotype.json", "model.pt", "model.onnx", "report.html", "metrics.json"))
    check_outputs((folder / file for file in files), job.sources.files(), overwrite)
    dataset, unscored = _separable(
        job, load_dataset(job.sources, job.splitting.radius, job.splitting)
    )
    with staged(folder, files) as work:
        for member, path in zip(dataset.members, splits, strict=True):
            write_split(work / path, member.split, member.labels)
        return _Run(job, work, [work / path for path in maps]).complete(dataset, unscored)


class _Run:
    def __init__(self, job: Job, folder: Path, maps: list[Path]) -> None:
        self.job, self.folder, self.maps, self.seed = job, folder, maps, job.training.seed
        self.seconds: dict[str, float] = {}

    def complete(self, dataset: Dataset, unscored: str | None) -> dict[str, Any]:
        fitted = fit_model(self.job, dataset, self.folder)
        card, course = fitted.card, fitted.history
        self.seconds |= fitted.seconds
        self._map(dataset)
        score = None if unscored else self._score(dataset)
        shown = max(range(len(self.maps)), key=lambda i: len(dataset.members[i].pixels(TEST)))
        member = dataset.members[shown]
        is_split = len(member.pixels(TRAIN)) and len(member.pixels(TEST))
        audit = audit_split(member.labels.ids, member.split, dataset.radius) if is_split else None
        facts = RunFacts(card, score, unscored, audit, None, course, self.job.refit)
        ground = ScenePictures(
            member.scene, member.read, member.labels, member.split, dataset.classes
        )
        write_atomic(
            self.folder / "report.html", run_page(facts, ground, read_ids(self.maps[shown])[0])
        )
        if self.job.refit:
            before = score and score.model_dump(include={"macro_f1", "oa", "aa", "kappa"})
            dataset = dataset.all_training()
            samples = dataset.samples(self.seed, self.job.sampling)
            origin = provenance(dataset, samples, self.seed, score_before_refit=before or {})
            card = family_of(self.job).refit(samples, origin, self.folder, self.folder).card
            self._map(dataset)
        metrics = {
            **METRICS,
            **(score.model_dump(mode="json") if score else {"unscored": unscored}),
            "model": card.model_dump(
                include={"family", "mode", "radius", "parameters", "multiply_adds"}
            ),
            "score_is_before_refit": self.job.refit,
            "audit": audit and audit.model_dump(mode="json"),
            "seconds": self.seconds,
            "search": course and course.model_dump(mode="json"),
            "job": self.job.fingerprint(),
        }
        write_atomic(self.folder / "metrics.json", json.dumps(metrics, indent=1, allow_nan=False))
        return metrics

    def _map(self, dataset: Dataset) -> None:
        log.info("Mapping.")
        with (
            timed(self.seconds, "map"),
            open_backend(self.folder / GRAPH) as backend,
            Mapper(backend) as mapper,
        ):
            for member, path in zip(dataset.members, self.maps, strict=True):
                map_scene(
                    mapper, member.scene, path, member.read, MAP_OUTPUTS, member.labels.grid.shape
                )

    def _score(self, dataset: Dataset) -> Score:
        maps = [
            read_map(path, m.labels, m.split, confidence=path.with_suffix(".confidence.tif"))
            for m, path in zip(dataset.members, self.maps, strict=True)
        ]
        splits = [member.split for member in dataset.members]
        return score_maps(
            maps, splits, dataset.classes, dataset.background, _shared_ground(dataset)
        )


def _separable(job: Job, dataset: Dataset) -> tuple[Dataset, str | None]:
    """The dataset to train on, and the reason if it can give no score."""
    tested, classes = len(np.unique(dataset.ids(TEST))), len(dataset.classes)
    is_given = any(entry.split or entry.role for entry in job.sources.entries())
    if is_given or job.splitting.protocol == "random" or 2 * tested >= classes:
        return dataset, None if tested else "The split has no test pixels."
    return dataset.all_training(), (
        f"With windows of radius {dataset.radius} kept apart, only {tested} of {classes} classes "
        "have test pixels, so all labels train. For a score, label patches that lie further "
        "apart, or lower --radius."
    )


def _shared_ground(dataset: Dataset) -> str | None:
    for known, asked in permutations(dataset.members, 2):
        if shares_ground(
            known.split, known.labels.grid, asked.split, asked.labels.grid, dataset.radius
        ):
            return f"{asked.scene.name} tests on ground that {known.scene.name} trains on."
    return None
