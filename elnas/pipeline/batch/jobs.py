"""Maps one worker's share of the scenes, with the model loaded once."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from elnas.closing import Closing, closing_on_error
from elnas.errors import ElnasError
from elnas.files import removing_derived
from elnas.pipeline.batch.options import InferOptions
from elnas.pipeline.batch.receipts import Product
from elnas.pipeline.engines import open_backend, with_probabilities
from elnas.pipeline.output.claims import derived_files
from elnas.pipeline.output.map_files import map_scene
from elnas.pipeline.output.object_files import ObjectJob
from elnas.progress import log, quiet
from elnas.runtime.mapper import Mapper
from elnas.runtime.mapping.summary import Summary
from elnas.scene.base import Scene
from elnas.scene.mosaic.boxes import Box
from elnas.scene.mosaic.open_scenes import OpenScenes
from elnas.scene.mosaic.padding import Neighbourhood, Padding
from elnas.scene.opening import count_values, open_scene
from elnas.scene.options import ReadOptions
from elnas.scene.regions import Excerpt

MAX_PRELOADED_VALUES = 4 << 20


class SceneJob(NamedTuple):
    """One scene, and its outputs. Only the jobs of a batch have a product."""

    scene: Path
    read: ReadOptions
    path: Path
    objects: ObjectJob | None
    neighbourhood: Neighbourhood | None = None
    product: Product | None = None


class Mapped(NamedTuple):
    """The outcome for one scene: a summary, or the reason why it has no map."""

    scene: Path
    path: Path
    ran_on: str | None  # None if the map was up to date
    summary: Summary | None
    error: str | None


def map_share(
    engine: Path, options: InferOptions, inputs: list[Path], jobs: Sequence[SceneJob]
) -> list[Mapped]:
    """Map the scenes in turn, and continue after one that fails."""
    results = []
    engine = with_probabilities(engine) if options.outputs.probabilities else engine
    values = sum(count_values(job.scene) for job in jobs)
    with (
        open_backend(engine, options.running, values) as backend,
        Mapper(backend, options.mapping) as mapper,
        _Tiles(mapper, options.read) as tiles,
        removing_derived(derived_files, inputs),  # a worker does not inherit this context
    ):
        for job in jobs:
            try:
                summary = _map_job(mapper, options, tiles, job)
            except (ElnasError, OSError) as error:
                results.append(Mapped(job.scene, job.path, backend.description, None, str(error)))
            else:
                results.append(Mapped(job.scene, job.path, backend.description, summary, None))
                log.info(f"Wrote {job.path}.")
    return results


class _Tiles(Closing):
    """Keeps tiles open for their neighbours. One that the model refuses is nobody's neighbour."""

    def __init__(self, mapper: Mapper, read: ReadOptions) -> None:
        self._mapper = mapper
        self._read = read
        self._scenes = OpenScenes(self._load)
        self._is_usable: dict[Path, bool] = {}

    def open(self, path: Path, around: Neighbourhood) -> tuple[Scene, Padding]:
        """Return a tile and its padding, which stay open until the next call."""
        self._scenes.trim()
        tile = self._scenes[path]
        neighbours = []
        for other in filter(self._check, around.neighbours):
            box = around.neighbours[other]
            halo = (box & around.frame).relative_to(box)
            neighbours.append((box, _preloaded(self._scenes[other], halo)))
        return tile, Padding(around.frame, neighbours, self._read)

    def close(self) -> None:
        self._scenes.close()

    def _load(self, path: Path) -> Scene:
        """Open a tile. A chip is read whole, which costs less than one read for each neighbour."""
        scene = open_scene(path, self._read)
        with closing_on_error(scene):
            loaded = _preloaded(scene, Box.at((0, 0), scene.grid.shape))
        if loaded is not scene:
            scene.close()
        return loaded

    def _check(self, path: Path) -> bool:
        if path not in self._is_usable:
            try:
                with quiet():  # its own job reports on it
                    scene = self._scenes[path]
                    self._mapper.bind(scene.meta, self._read).check_scene(scene)
            except ElnasError:
                self._is_usable[path] = False
        return self._is_usable.setdefault(path, True)


def _preloaded(scene: Scene, part: Box) -> Scene:
    """Return the part in memory if it is small, so that its blocks are decoded only once."""
    if part.pixels * scene.meta.bands > MAX_PRELOADED_VALUES:
        return scene
    return Excerpt(scene.meta, scene.read(*part.slices).copy("K"), part.top, part.left)


def _map_job(mapper: Mapper, options: InferOptions, tiles: _Tiles, job: SceneJob) -> Summary:
    source: Path | Scene = job.scene
    padding = None
    if job.neighbourhood:
        source, padding = tiles.open(job.scene, job.neighbourhood)
    with job.product.writing() if job.product else nullcontext():
        return map_scene(
            mapper,
            source,
            job.path,
            job.read,
            options.outputs,
            masking=options.masking,
            objects=job.objects,
            padding=padding,
            is_in_batch=job.product is not None,
        )
