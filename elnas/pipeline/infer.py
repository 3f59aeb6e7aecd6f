"""From scene files to map files."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import ConfigDict, Field

from elnas.errors import ElnasError
from elnas.files import FileSet, removing_derived
from elnas.pipeline.engines import open_backend, with_probabilities
from elnas.pipeline.output.claims import (
    COMPANION_KEY,
    SCORE_LAYERS,
    claim_outputs,
    derived_files,
    is_summary,
    summary_path,
)
from elnas.pipeline.output.object_files import ObjectFiles, ObjectJob, object_writer
from elnas.pipeline.workers import WorkerOptions, WorkerPool
from elnas.progress import log, track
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
    input_files,
    locate,
    open_scene,
    source_name,
)
from elnas.scene.options import MaskOptions, ReadOptions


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
    """One scene, and what is written of it."""

    scene: Path
    path: Path
    objects: ObjectJob | None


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
    """Map each scene, go on past one that fails, and return the outcomes in the scenes' order.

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
    engine = Path(engine)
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
    inputs = [
        engine,
        *(file for name in (*sources, *read.references) for file in input_files(name)),
    ]
    for drawn in filter(None, (masking.mask, object_files.zones)):
        inputs += input_files(locate(drawn)[0])
    jobs = [
        _Job(scene=scene, path=path, objects=objects)
        for scene, path, objects in zip(sources, paths, object_jobs, strict=True)
    ]
    if workers.cluster:
        jobs = [job.absolute() for job in jobs]
        inputs = [file.absolute() for file in inputs]
        engine = engine.absolute()
        read = read.absolute()
        masking = masking.absolute()
    mapping = mapping or MapOptions()
    work = partial(_map_batch, engine, read, running, mapping, masking, outputs, inputs)
    with claim_outputs(files, inputs, overwrite), WorkerPool(workers, eager=True) as pool:
        pool.start(partial(work, jobs[i :: pool.size]) for i in range(min(pool.size, len(jobs))))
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
    """Write one scene's map, score layers and summary over whatever is there; return the summary.

    `grid` is the scene's rows and columns, where they are known. The units of a scene that the
    model was trained on are not checked.
    """
    layers = (outputs or OutputOptions()).layers(path)
    scores = {*layers.values()} - {"classes"}
    if objects:
        scores.add("confidence")
    name = source_name(source)
    bands = None if grid else mapper.card.bands.counts
    with open_scene(source, read, bands=bands, grid=grid) as scene, FileSet() as files:
        binding = mapper.bind(scene.meta, read)
        binding.check_scene(scene, is_training_scene)
        wanted = None
        if masking and masking.mask:
            from elnas.scene.masks import read_mask  # with the readers of labels, which load slowly

            wanted = read_mask(masking.mask, scene.grid, masking.invert_mask)
        notes = map_notes(mapper.card, scene, path)
        tally = MapCounter(name, scene.grid, mapper.legend)
        with ExitStack() as stack:
            writers = []
            for file, layer in layers.items():
                raster = layer_raster(layer, scene.grid, mapper.legend, notes)
                writers.append((layer, stack.enter_context(create_raster(file, raster, files))))
            add_objects = stack.enter_context(object_writer(objects, mapper, scene.grid, files))
            strips = mapper.strips(scene, binding, tuple(scores), wanted)
            stack.enter_context(closing(strips))
            for strip in track(strips, f"Mapping {name}", scene.grid.rows, lambda s: len(s.ids)):
                tally.add(strip)
                add_objects(strip)
                for layer, append in writers:
                    append(strip.scores.get(layer, strip.ids))
        summary = tally.finish()
        files.write(summary_path(path), summary.as_text())
    return summary


def map_notes(card: ModelCard, scene: Scene | None, path: Path) -> dict[str, str]:
    """Return the tags that say what a map's model has seen, and which map a layer belongs to."""
    return {**provenance_notes(card, scene), COMPANION_KEY: output_files(path)[0].suffix.lower()}


def map_paths(scenes: Sequence[Path], output: Path | None, suffix: str) -> list[Path]:
    """Return each scene's map: `output` if that names a file, else `SCENE.map.SUFFIX` in it."""
    if output and output.suffix and not output.is_dir():
        if len(scenes) > 1:
            raise ElnasError(
                f"There are {len(scenes)} scenes, so -o must be a folder, not {output}."
            )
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
    """Return what describes the file of a map, or of one of its score layers."""
    if layer == PROBABILITIES:
        return Raster(grid, None, notes, tuple(item.name for item in legend.classes))
    return Raster(grid, None if layer in SCORE_LAYERS else legend, notes)


def _map_batch(
    engine: Path,
    read: ReadOptions,
    running: EngineOptions | None,
    mapping: MapOptions,
    masking: MaskOptions,
    outputs: OutputOptions,
    inputs: Sequence[Path],
    jobs: Sequence[_Job],
) -> list[Mapped]:
    """Map one worker's share of the scenes, with the model loaded once."""
    results = []
    engine = with_probabilities(engine) if outputs.probabilities else engine
    values = sum(count_values(job.scene) for job in jobs)
    with (
        open_backend(engine, running, values) as backend,
        Mapper(backend, mapping) as mapper,
        removing_derived(derived_files, inputs),  # another process does not inherit the claim
    ):
        ran_on = f"{backend.name} on {backend.device}"
        map_one = partial(map_scene, mapper, read=read, outputs=outputs, masking=masking)
        for job in jobs:
            try:
                summary = map_one(job.scene, job.path, objects=job.objects)
            except (ElnasError, OSError) as error:
                results.append(Mapped(job.scene, job.path, ran_on, None, str(error)))
            else:
                results.append(Mapped(job.scene, job.path, ran_on, summary, None))
                log.info(f"Wrote {job.path}.")
    return results
