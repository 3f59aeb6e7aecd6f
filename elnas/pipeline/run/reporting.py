"""Collects what a run's report shows beside its metrics: the map, suspect labels and spectra."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from elnas.evaluate.leakage.audit import Audit, audit_split
from elnas.evaluate.scores.score import Score
from elnas.evaluate.scores.suspects import HeldOut, Suspect, find_suspects
from elnas.evaluate.splits import LEGEND, TEST
from elnas.network.checkpoint import keep_windows
from elnas.pipeline.data import SampleOptions
from elnas.pipeline.fitting.cross_validation import Predictions, pool_scene
from elnas.pipeline.fitting.kept_fits import KeptFit
from elnas.pipeline.run.plan import RunPlan
from elnas.progress import quiet
from elnas.report.band_importance import band_importance
from elnas.report.class_spectra import class_spectra
from elnas.report.map_data import MappedScene, scene_data
from elnas.report.map_layout import arrange, reductions
from elnas.report.pages import RunFacts
from elnas.report.table_rows import suspect_row
from elnas.runtime.backends.cpu import open_reference
from elnas.runtime.mapping.summary import Summary
from elnas.runtime.model.card import PROBABILITIES
from elnas.scene.sampling.samples import Samples
from elnas.scene.schema import ClassInfo

MAX_SCENES = 60  # on the map
MAX_SCENE_PIXELS = 50_000_000  # that are read again for it, unless one scene has more
LOSSLESS_PIXELS = 300_000  # of all scenes, up to which their pictures are PNGs
FEW_SPECTRA = SampleOptions(max_per_class=200)


@dataclass
class RunResults:
    """A run's scenes, its maps and what it scored."""

    plan: RunPlan
    maps: Sequence[Path]
    summaries: Sequence[Summary]
    predictions: Sequence[Predictions]  # one for each of the plan's tests
    score: Score | None

    def facts(self, fit: KeptFit, graph: Path, samples: Samples) -> RunFacts:
        """Return what the report shows of the model in `graph`, which `samples` trained."""
        members = self.plan.dataset.members
        suspects = []
        if self.score:
            suspects = find_suspects(map(self._held_out, range(len(members))), self.score)
        shown = self._shown_scenes(suspects)
        windows = samples.train
        if fit.card.radius > windows.radius:
            windows = keep_windows(samples, fit.card.radius, 0)
        with open_reference(graph.read_bytes(), graph) as model:
            band_groups = band_importance(
                lambda windows: model.run(windows, probabilities=True)[PROBABILITIES][:, 0, 0],
                fit.card,
                windows,
            )
        return RunFacts(
            card=fit.card,
            score=self.score,
            audit=self._audit(),
            history=fit.history,
            classes=self.plan.dataset.classes,
            scene_names=[member.name for member in members],
            summaries=self.summaries,
            map=self._map(shown, suspects) if shown else None,
            suspects=[
                suspect_row(item, members[item.scene].labels.grid, shown) for item in suspects
            ],
            spectra=self._spectra(samples),
            band_groups=band_groups,
        )

    @cached_property
    def _most_tested_first(self) -> list[int]:
        scenes = range(len(self.maps))
        return sorted(scenes, key=lambda scene: -np.count_nonzero(self.plan.tested(scene)))

    def _audit(self) -> Audit | None:
        """Return the audit of the split of the scene with most test pixels, if it also trains."""
        member = self.plan.dataset.members[self._most_tested_first[0]]
        if not (member.trains and len(member.pixels(TEST))):
            return None
        return audit_split(member.labels.ids, member.split, self.plan.dataset.radius)

    def _spectra(self, samples: Samples) -> dict[str, Any]:
        """Return the classes' spectra in all usable bands, also where the model reads a few."""
        if samples.bands.selection:
            with quiet():
                samples = replace(self.plan.dataset, radius=0).samples(options=FEW_SPECTRA)
        return class_spectra(samples.train, samples.bands, samples.classes)

    def _held_out(self, scene: int) -> HeldOut:
        labels = self.plan.dataset.members[scene].labels.ids
        return HeldOut(labels, *pool_scene(self.plan.tests, self.predictions, scene))

    def _shown_scenes(self, suspects: Sequence[Suspect]) -> list[int]:
        """Return the scenes on the map. Those with suspects, then the most tested, come first."""
        shown: list[int] = []
        pixels = 0
        for scene in dict.fromkeys([*(item.scene for item in suspects), *self._most_tested_first]):
            rows, cols = self.plan.dataset.members[scene].shape
            is_table = cols == 1
            has_room = len(shown) < MAX_SCENES and pixels + rows * cols <= MAX_SCENE_PIXELS
            if not is_table and (has_room or not shown):
                shown.append(scene)
                pixels += rows * cols
        return sorted(shown)

    def _map(self, shown: Sequence[int], suspects: Sequence[Suspect]) -> dict[str, Any]:
        """Return the map's data. Only one scene's layers are in memory at a time."""
        dataset = self.plan.dataset
        shapes = [dataset.members[scene].shape for scene in shown]
        lossless = sum(map(math.prod, shapes)) <= LOSSLESS_PIXELS
        scenes = []
        roles: dict[int, ClassInfo] = {}
        for number, steps in zip(shown, reductions(shapes), strict=True):
            member = dataset.members[number]
            legend, numbers = LEGEND, member.split.roles
            if self.plan.folds:
                legend, numbers = self.plan.fold_map(number)
            roles |= legend.entries
            scene = MappedScene(
                source=member.scene,
                read=member.read,
                grid=member.labels.grid,
                map=self.maps[number],
                labels=member.labels.ids,
                roles=numbers,
                held_out=self._held_out(number).ids if self.score else None,
            )
            places = [item.place for item in suspects if item.scene == number]
            scenes.append(scene_data(scene, dataset.classes, steps, places, lossless))
        return {
            "scenes": scenes,
            "panels": [panel._asdict() for panel in arrange(shapes)],
            "roles": [item.model_dump() for item in roles.values()],
        }
