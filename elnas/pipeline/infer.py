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
    locate,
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


class InferOptions(Frozen):
    """The settings of `infer`."""

    outputs: OutputOptions = Field(default_factory=OutputOptions)
    mapping: MapOptions = Field(default_factory=MapOptions)
    masking: MaskOptions = Field(default_factory=MaskOptions)
    object_files: ObjectFiles = Field(default_factory=ObjectFiles)
    joining: ObjectOptions = Field(default_factory=ObjectOptions)
    running: EngineOptions = Field(default_factory=EngineOptions)
    read: ReadOptions = Field(default_factory=ReadOptions)
    workers: WorkerOptions = Field(default_factory=WorkerOptions)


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


def infer(
    scenes: Sequence[Path | str],
    engine: Path | str,
    output: Path | str | None = None,
    *,
    overwrite: bool = False,
    **settings: Frozen | None,
) -> list[Mapped]:
    """Map each scene, continue after one that fails, and return the outcomes in the scenes' order.

    Args:
        scenes: The cubes' files.
        engine: A `.trt`, `.onnx` or `.pt` model.
        output: One map, or a folder. By default the maps go into the working folder.
        overwrite: Whether to replace existing maps.
        **settings: Any fields of `InferOptions`, such as `read=ReadOptions(scale=1e-4)`.
    """
    options = InferOptions.model_validate({k: v for k, v in settings.items() if v is not None})
    sources = [Path(scene) for scene in scenes]
    engine = Path(engine)
    paths = map_paths(sources, Path(output) if output else None, options.outputs.format)
    object_jobs = options.object_files.jobs(paths, distinct_names(sources), options.joining)
    jobs = [
        _Job(scene=scene, path=path, objects=objects)
        for scene, path, objects in zip(sources, paths, object_jobs, strict=True)
    ]
    files = [file for path in paths for file in options.outputs.files(path)]
    files += [job.path for job in object_jobs if job]
    inputs = files_of(engine, *sources, *options.read.references)
    for drawn in (options.masking.mask, options.object_files.zones):
        inputs += files_of(locate(drawn)[0]) if isinstance(drawn, Path) else []
    workers = options.workers
    if workers.cluster:
        jobs = [job.absolute() for job in jobs]
        inputs = [file.absolute() for file in inputs]
        engine = engine.absolute()
        options = options.absolute()
    elif not workers.workers:
        workers = WorkerOptions(workers=1)
    with claim_outputs(files, inputs, overwrite), WorkerPool(workers, eager=True) as pool:
        batches = [jobs[i :: pool.size] for i in range(min(pool.size, len(jobs)))]
        pool.start(partial(_map_batch, engine, options, inputs, batch) for batch in batches)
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


def _map_batch(
    engine: Path, options: InferOptions, inputs: list[Path], jobs: Sequence[_Job]
) -> list[Mapped]:
    """Map one worker's share of the scenes, with the model loaded once."""
    results = []
    engine = with_probabilities(engine) if options.outputs.probabilities else engine
    values = sum(count_values(job.scene) for job in jobs)
    with (
        open_backend(engine, options.running, values) as backend,
        Mapper(backend, options.mapping) as mapper,
        removing_derived(derived_files, inputs),  # a worker does not inherit this context
    ):
        ran_on = backend.description
        map_one = partial(
            map_scene, read=options.read, outputs=options.outputs, masking=options.masking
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
