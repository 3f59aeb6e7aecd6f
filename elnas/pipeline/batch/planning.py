"""Plans a batch: each tile's neighbours, what joins the maps, and what each output depends on."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from elnas.errors import ElnasError, Option
from elnas.pipeline.batch.jobs import SceneJob
from elnas.pipeline.batch.joining import Joins
from elnas.pipeline.batch.options import InferOptions
from elnas.pipeline.batch.receipts import Product, checksum, digest, file_states
from elnas.pipeline.engines import read_card
from elnas.pipeline.output.claims import files_of, summary_path
from elnas.pipeline.output.object_files import ZONES_SUFFIX, ObjectFiles
from elnas.progress import log, quiet, track
from elnas.scene.base import Metadata
from elnas.scene.formats.writers.create import output_files
from elnas.scene.mosaic.boxes import Box
from elnas.scene.mosaic.layout import Layout
from elnas.scene.mosaic.neighbours import find_neighbourhoods, hold_same_values
from elnas.scene.mosaic.open_scenes import OpenScenes
from elnas.scene.mosaic.padding import Neighbourhood
from elnas.scene.opening import SceneSource, locate, open_scene
from elnas.scene.options import ReadOptions
from elnas.scene.schema import MAX_COLS

PLAIN_ARRAYS = (".mat", ".npy", ".npz")  # never georeferenced, and some are read whole on opening


class Plan(NamedTuple):
    """A batch's jobs in the order to run them, and the options to run them with."""

    jobs: list[SceneJob]
    options: InferOptions
    joins: Joins | None

    @property
    def products(self) -> list[Product]:
        joined = (self.joins.mosaic, self.joins.zones) if self.joins else ()
        return [item for item in (*(job.product for job in self.jobs), *joined) if item]


def plan_batch(jobs: Sequence[SceneJob], engine: Path, options: InferOptions) -> Plan:
    """Return the plan, in which each job has its neighbourhood and product. Nothing is written."""
    radius = read_card(engine).radius
    zones = options.object_files.zones
    reads = {job.scene: job.read for job in jobs}
    metas = _survey(reads) if radius or zones or options.mosaic else {}
    placed = {path: meta for path, meta in metas.items() if meta and meta.grid.transform}
    if options.mosaic:
        _check_joinable(metas)
    has_crs = all(meta and meta.grid.crs for meta in metas.values())
    layout = None
    if placed and (options.mosaic or (zones and has_crs)):
        layout = _layout(placed, is_needed=bool(options.mosaic))
    joins_zones = bool(zones and has_crs and layout)
    if joins_zones:  # they are counted from the finished maps and their confidence
        jobs = [job._replace(objects=None) for job in jobs]
        outputs = options.outputs.model_copy(update={"confidence": True})
        options = options.model_copy(update={"outputs": outputs})
    around = _neighbourhoods(placed, reads, options.read, radius) if radius else {}
    jobs = [job._replace(neighbourhood=around.get(job.scene)) for job in jobs]
    planned = {job.scene: job for job in _with_products(jobs, engine, options)}
    joins = _plan_joins(layout, list(planned.values()), options, joins_zones) if layout else None
    tiles_first = {**around, **planned}  # row by row, so that a tile's neighbours are still open
    return Plan([planned[scene] for scene in tiles_first], options, joins)


def _with_products(
    jobs: Sequence[SceneJob], engine: Path, options: InferOptions
) -> Iterator[SceneJob]:
    """Yield each job with the files that it writes, and a digest of what they depend on."""
    states = {job.scene: file_states(files_of(job.scene, *job.read.references)) for job in jobs}
    shared = _shared_inputs(engine, options)
    record_inputs = _record_inputs(options)
    for job in jobs:
        files = _map_files(job.path, options)
        inputs: list[object] = [shared, states[job.scene]]
        if job.neighbourhood:
            frame, neighbours = job.neighbourhood
            inputs += [frame, sorted((box, states[other]) for other, box in neighbours.items())]
        if job.objects:
            files.append(job.objects.path)
            inputs.append(record_inputs)
        yield job._replace(product=Product(files=files, scenes=[job.scene], inputs=digest(*inputs)))


def _survey(scenes: Mapping[Path, ReadOptions]) -> dict[Path, Metadata | None]:
    """Return each scene's metadata; None for a plain array. A scene that fails is left out."""
    metas: dict[Path, Metadata | None] = {}
    for path, read in track(scenes.items(), "Reading the scenes' places", len(scenes)):
        with suppress(ElnasError), quiet():  # its own job reports on it
            if locate(path)[0].suffix.lower() in PLAIN_ARRAYS:
                metas[path] = None
                continue
            with open_scene(path, read) as scene:
                metas[path] = scene.meta
    return metas


def _neighbourhoods(
    placed: Mapping[Path, Metadata],
    scenes: Mapping[Path, ReadOptions],
    read: ReadOptions,
    radius: int,
) -> dict[Path, Neighbourhood]:
    """Return each tile's neighbourhood. A capture with references is no tile."""
    tiles = {
        path: meta for path, meta in placed.items() if not (scenes[path].white or meta.references)
    }
    with OpenScenes(lambda path: open_scene(path, read)) as opened, quiet():

        def agree(path: Path, other: Path, place: Box) -> bool:
            opened.trim()
            return hold_same_values(opened[path], opened[other], place, read)

        found = find_neighbourhoods(tiles, radius, agree)
    if found:
        log.info(f"{len(found):,} scenes are tiles that touch, and see their neighbours.")
    return found


def _check_joinable(metas: Mapping[Path, Metadata | None]) -> None:
    has_crs = any(meta and meta.grid.crs for meta in metas.values())
    for path, meta in metas.items():
        if not (meta and meta.grid.transform):
            problem = "is not georeferenced"
        elif has_crs and not meta.grid.crs:
            problem = "has no CRS, and other scenes have one"
        else:
            continue
        raise ElnasError(f"{path} {problem}, so ", Option("mosaic"), " has no place for its map.")


def _layout(placed: Mapping[Path, Metadata], is_needed: bool) -> Layout | None:
    """Return the scenes' common grid. If there is none, zones can still be counted by scene."""
    try:
        layout = Layout({path: meta.grid for path, meta in placed.items()})
    except ElnasError as error:
        if is_needed:
            raise
        log.warning(f"{error} Meanwhile each scene gets its own file of zones.")
        return None
    if layout.resampled:
        log.info(
            f"{len(layout.resampled):,} scenes lie on other grids, and are joined by nearest "
            "neighbour."
        )
    return layout


def _plan_joins(
    layout: Layout, jobs: list[SceneJob], options: InferOptions, joins_zones: bool
) -> Joins:
    folder = jobs[0].path.parent
    scenes = [job.scene for job in jobs]
    inputs = digest([job.product.inputs for job in jobs if job.product])
    mosaic = zones = None
    if options.mosaic:
        if max(layout.grid.shape) > MAX_COLS:
            raise ElnasError(
                f"The mosaic would have {layout.grid.rows:,} rows and {layout.grid.cols:,} "
                f"columns; the limit is {MAX_COLS:,} of each. Join only scenes of one area."
            )
        mosaic = Product(files=_map_files(options.mosaic, options), scenes=scenes, inputs=inputs)
    if joins_zones:
        path = _zones_path(options.object_files, options.mosaic, folder)
        zones = Product(files=[path], scenes=scenes, inputs=digest(inputs, _record_inputs(options)))
    return Joins(layout, mosaic, zones)


def _zones_path(files: ObjectFiles, mosaic: Path | None, folder: Path) -> Path:
    return files.objects or (mosaic or folder / "all").with_suffix(ZONES_SUFFIX)


def _map_files(path: Path, options: InferOptions) -> list[Path]:
    rasters = options.outputs.layers(path)
    return [*(file for raster in rasters for file in output_files(raster)), summary_path(path)]


def _shared_inputs(engine: Path, options: InferOptions) -> str:
    """Return a digest of what every map depends on. The back end and the tile size change none."""
    masking = options.masking
    return digest(
        checksum(engine),
        options.running.fp16,
        options.outputs.model_dump(),
        options.mapping.model_dump(exclude={"tile"}),
        options.read.model_dump(exclude={"dark", "white", "white_dark"}),
        masking.invert_mask,
        _drawn_state(masking.mask),
    )


def _record_inputs(options: InferOptions) -> str:
    """Return a digest of what the records of objects and zones depend on, apart from the maps."""
    return digest(options.joining.model_dump(mode="json"), _drawn_state(options.object_files.zones))


def _drawn_state(source: SceneSource | None) -> object:
    """Return what identifies a mask or zones. One in memory never counts as the same again."""
    if isinstance(source, Path):
        return source.name, file_states(files_of(source))
    return None if source is None else secrets.token_hex()
