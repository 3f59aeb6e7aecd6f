"""Maps scene files, and writes the maps with their score layers and summaries."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import ConfigDict, Field

from elnas.errors import ElnasError
from elnas.files import FileSet, removing_derived
from elnas.pipeline.engines import open_backend, with_probabilities
from elnas.pipeline.mapping import MaskOptions, open_map
from elnas.pipeline.output.claims import (
    COMPANION_KEY,
    SCORE_LAYERS,
    claim_outputs,
    derived_files,
    files_of,
    is_summary,
    summary_path,
)
from elnas.pipeline.output.object_files import ObjectFiles, ObjectJob, object_writer
from elnas.pipeline.workers import WorkerOptions, WorkerPool
from elnas.progress import log
from elnas.records import Frozen
from elnas.runtime.mapper import Mapper
from elnas.runtime.mapping.summary import MapCounter, Summary
from elnas.runtime.model.card import PROBABILITIES, ModelCard
from elnas.runtime.model.provenance import provenance_notes
from elnas.runtime.objects.options import ObjectOptions
from elnas.runtime.options import EngineOptions, MapOptions
from elnas.scene.base import Grid, Scene
from elnas.scene.formats.writers.create import create_raster, output_files
from elnas.scene.formats.writers.raster import Raster
from elnas.scene.labels.legend import Legend
from elnas.scene.opening import (
    SceneSource,
    count_values,
    source_name,
)
from elnas.scene.options import ReadOptions


class OutputOptions(Frozen):
    """A map's format, and the files that are written along with it."""

    model_config = ConfigDict(title="Outputs")

    format: Literal["tif", "img", "mat", "npy", "png"] = Field(
        "tif", description="The maps' format, where -o is a folder or is left out."
    )
    png: bool = Field(False, description="Also write the map as a PNG.")
    confidence: bool = Field(False, description="Also write MAP.confidence.tif, from 0 to 1.")
    novelty: bool = Field(False, description="Also write MAP.novelty.tif; above 1 is novel.")
    probabilities: bool = Field(
        False, description="Also write MAP.probabilities.tif, with a band for each class."
    )

    def layers(self, path: Path) -> dict[Path, str]:
        """Return each raster of a map of this name, the map first, with what it holds."""
        layers = {path: "classes"}
        if self.png:
            layers[path.with_suffix(".png")] = "classes"
        suffix = ".tif" if path.suffix.lower() == ".png" else path.suffix
        for name in SCORE_LAYERS:
            if getattr(self, name):
                layers[path.with_suffix(f".{name}{suffix}")] = name
        return layers

    def files(self, path: Path) -> list[Path]:
        """Return the files of those rasters, and any other file that the summary would replace."""
        files = [file for raster in self.layers(path) for file in output_files(raster)]
        if summary_path(path).exists() and not is_summary(summary_path(path)):
            files.append(summary_path(path))
        return files


class Mapped(NamedTuple):
    """The outcome for one scene: a summary, or the reason why it has no map."""

    scene: Path
    path: Path
    ran_on: str
    summary: Summary | None
    error: str | None


class _Job(Frozen):
    """One scene, and its outputs."""

    scene: Path
    path: Path
    objects: ObjectJob | None


class _Config(Frozen):
    """What all scenes of one call share."""

    engine: Path
    read: ReadOptions
    running: EngineOptions | None
    mapping: MapOptions
    masking: MaskOptions
    outputs: OutputOptions
    inputs: list[Path]


def infer(
    scenes: Sequence[Path | str],
    engine: Path | str,
    output: Path | str | None = None,
    *,
    read: ReadOptions | None = None,
    running: EngineOptions | None = None,
    mapping: MapOptions | None = None,
    outputs: OutputOptions | None = None,
    workers: WorkerOptions | None = None,
    overwrite: bool = False,
    masking: MaskOptions | None = None,
    object_files: ObjectFiles | None = None,
    joining: ObjectOptions | None = None,
) -> list[Mapped]:
    """Map each scene, continue after one that fails, and return the outcomes in the scenes' order.

    Args:
        scenes: The cubes' files.
        engine: A `.trt`, `.onnx` or `.pt` model.
        output: One map, or a folder. By default the maps go into the working folder.
        read: What the scenes' files do not say about themselves.
        running: The device and the number of threads.
        mapping: The tile size, and which pixels become "unknown".
        outputs: The format, and the files to write along with each map.
        workers: The processes or the cluster that share the scenes.
        overwrite: Whether to replace existing maps.
        masking: The part of each scene that is mapped.
        object_files: Where the objects are written, and the zones that take their place.
        joining: What the objects are, and which are rejected.
    """
    sources = [Path(scene) for scene in scenes]
    read = read or ReadOptions()
    outputs = outputs or OutputOptions()
    if not (workers and (workers.workers or workers.cluster)):
        workers = WorkerOptions(workers=1)
    masking = masking or MaskOptions()
    paths = map_paths(sources, Path(output) if output else None, outputs.format)
    object_files = object_files or ObjectFiles()
    object_jobs = object_files.jobs(paths, distinct_names(sources), joining or ObjectOptions())
    files = [file for path in paths for file in outputs.files(path)]
    files += [job.path for job in object_jobs if job]
    inputs = files_of(engine, *sources, *read.references, masking.mask, object_files.zones)
    config = _Config(
        engine=Path(engine),
        read=read,
        running=running,
        mapping=mapping or MapOptions(),
        masking=masking,
        outputs=outputs,
        inputs=inputs,
    )
    jobs = [
        _Job(scene=scene, path=path, objects=objects)
        for scene, path, objects in zip(sources, paths, object_jobs, strict=True)
    ]
    if workers.cluster:
        jobs = [job.absolute() for job in jobs]
        config = config.absolute()
    with claim_outputs(files, inputs, overwrite), WorkerPool(workers, eager=True) as pool:
        batches = [jobs[i :: pool.size] for i in range(min(pool.size, len(jobs)))]
        pool.start(partial(_map_batch, config, batch) for batch in batches)
        done = {item.path: item for batch in pool.results() for item in batch}
    return [done[job.path] for job in jobs]


def map_scene(
    mapper: Mapper,
    source: SceneSource,
    path: Path,
    read: ReadOptions | None = None,
    outputs: OutputOptions | None = None,
    grid: tuple[int, int] | None = None,
    is_training_scene: bool = False,
    masking: MaskOptions | None = None,
    objects: ObjectJob | None = None,
) -> Summary:
    """Write one scene's map, score layers and summary, replacing old ones; return the summary.

    `grid` and `is_training_scene` are as for `open_map`.
    """
    layers = (outputs or OutputOptions()).layers(path)
    scores = {*layers.values()} - {"classes"}
    if objects:
        scores.add("confidence")
    name = source_name(source)
    with (
        FileSet() as files,
        open_map(mapper, source, read, scores, masking, grid, is_training_scene) as mapped,
        ExitStack() as stack,
    ):
        scene = mapped.scene
        notes = map_notes(mapper.card, scene, path)
        counter = MapCounter(name, scene.grid, mapper.legend)
        writers = []
        for file, layer in layers.items():
            raster = layer_raster(layer, scene.grid, mapper.legend, notes)
            writers.append((layer, stack.enter_context(create_raster(file, raster, files))))
        add_objects = stack.enter_context(object_writer(objects, mapper, scene.grid, files))
        for strip in mapped.with_progress(name):
            counter.add(strip)
            add_objects(strip)
            for layer, append in writers:
                append(strip.scores.get(layer, strip.ids))
        summary = counter.finish()
        files.write(summary_path(path), summary.as_text())
    return summary


def map_notes(card: ModelCard, scene: Scene | None, path: Path) -> dict[str, str]:
    """Return the tags that say what a map's model has seen, and which map a layer belongs to."""
    return {**provenance_notes(card, scene), COMPANION_KEY: output_files(path)[0].suffix.lower()}


def map_paths(scenes: Sequence[Path], output: Path | None, suffix: str) -> list[Path]:
    """Return each scene's map: `output` if that names a file, else `SCENE.map.SUFFIX` in it."""
    if output and output.suffix and not output.is_dir():
        if len(scenes) > 1:
            raise ElnasError(f"{len(scenes)} scenes need a folder as the output; got {output}.")
        return [output]
    return [(output or Path()) / f"{name}.map.{suffix}" for name in distinct_names(scenes)]


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """Return the stems, with as much more of each path as it takes to tell them apart."""
    names = [path.stem for path in paths]
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        if len(set(names)) == len(names):
            break
        parts = (path.parts[bool(path.anchor) :][-depth:] for path in paths)
        names = ["_".join(part).replace(".", "_").replace(":", "_") for part in parts]
    return names


def layer_raster(layer: str, grid: Grid, legend: Legend, notes: dict[str, str]) -> Raster:
    """Return the raster profile of a map, or of one of its score layers."""
    if layer == PROBABILITIES:
        return Raster(grid, None, notes, tuple(item.name for item in legend.classes))
    return Raster(grid, None if layer in SCORE_LAYERS else legend, notes)


def _map_batch(config: _Config, jobs: Sequence[_Job]) -> list[Mapped]:
    """Map one worker's share of the scenes, with the model loaded once."""
    results = []
    engine = with_probabilities(config.engine) if config.outputs.probabilities else config.engine
    values = sum(count_values(job.scene) for job in jobs)
    with (
        open_backend(engine, config.running, values) as backend,
        Mapper(backend, config.mapping) as mapper,
        removing_derived(derived_files, config.inputs),  # a worker does not inherit this context
    ):
        ran_on = f"{backend.name} on {backend.device}"
        map_one = partial(
            map_scene, read=config.read, outputs=config.outputs, masking=config.masking
        )
        for job in jobs:
            try:
                summary = map_one(mapper, job.scene, job.path, objects=job.objects)
            except (ElnasError, OSError) as error:
                results.append(Mapped(job.scene, job.path, ran_on, None, str(error)))
            else:
                results.append(Mapped(job.scene, job.path, ran_on, summary, None))
                log.info(f"Wrote {job.path}.")
    return results
