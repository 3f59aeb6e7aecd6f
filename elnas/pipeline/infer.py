"""From scene files to map files."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import ConfigDict, Field

from elnas.errors import ElnasError
from elnas.files import check_outputs, write_atomic
from elnas.pipeline.engines import open_backend
from elnas.pipeline.workers import WorkerOptions, open_pool
from elnas.progress import log, track
from elnas.records import Frozen
from elnas.runtime.card import ModelCard
from elnas.runtime.mapper import Mapper
from elnas.runtime.options import EngineOptions, MapOptions
from elnas.runtime.summary import Summary, Tally
from elnas.scene.formats.writing import RADIUS_KEY, SPLIT_KEY, Raster, create_raster, output_files
from elnas.scene.opening import input_files, open_scene
from elnas.scene.options import ReadOptions


class OutputOptions(Frozen):
    model_config = ConfigDict(title="Outputs")

    format: Literal["tif", "img", "mat", "npy", "png"] = Field(
        "tif", description="The maps' format, where -o is a folder or is left out."
    )
    png: bool = Field(False, description="Also write the map as a PNG.")
    confidence: bool = Field(False, description="Also write MAP.confidence.tif, from 0 to 1.")
    novelty: bool = Field(False, description="Also write MAP.novelty.tif; above 1 is novel.")

    def layers(self, path: Path) -> dict[Path, str]:
        """Each raster that a map of this name comes with, and what it holds."""
        suffix = ".tif" if path.suffix.lower() == ".png" else path.suffix
        scores = [name for name in ("confidence", "novelty") if getattr(self, name)]
        maps = [path, *[path.with_suffix(".png")] * self.png]
        return dict.fromkeys(maps, "classes") | {
            path.with_suffix(f".{s}{suffix}"): s for s in scores
        }

    def files(self, path: Path) -> list[Path]:
        return [file for raster in self.layers(path) for file in output_files(raster)]


class Mapped(NamedTuple):
    scene: Path
    path: Path
    ran_on: str
    summary: Summary | None
    error: str | None


def infer(
    scenes: Sequence[Path],
    engine: Path,
    output: Path | None = None,
    *,
    read: ReadOptions | None = None,
    running: EngineOptions | None = None,
    mapping: MapOptions | None = None,
    outputs: OutputOptions | None = None,
    workers: WorkerOptions | None = None,
    overwrite: bool = False,
) -> list[Mapped]:
    """Map each scene, and go on past one that fails. `output` is one map, or a folder."""
    read, outputs, workers = (
        read or ReadOptions(),
        outputs or OutputOptions(),
        workers or WorkerOptions(),
    )
    paths = map_paths(scenes, output, outputs.format)
    inputs = [engine, *(f for source in (*scenes, *read.references) for f in input_files(source))]
    check_outputs((file for path in paths for file in outputs.files(path)), inputs, overwrite)
    check_outputs(map(summary_path, paths), inputs, overwrite=True)
    jobs = list(zip(scenes, paths, strict=True))
    if workers.cluster:
        jobs = [(scene.absolute(), path.absolute()) for scene, path in jobs]
        engine, read = engine.absolute(), read.absolute()
    work = partial(_map_batch, engine, read, running, mapping, outputs)
    with open_pool(workers) as pool:
        batches = [jobs[i :: pool.size] for i in range(min(pool.size, len(jobs)))]
        done = {item.path: item for batch in pool.map(work, batches) for item in batch}
    return [done[path] for _, path in jobs]


def map_scene(
    mapper: Mapper,
    source: Path,
    path: Path,
    read: ReadOptions | None = None,
    outputs: OutputOptions | None = None,
    grid: tuple[int, int] | None = None,
) -> Summary:
    """Write one scene's map and its summary, over whatever is there."""
    layers, notes = (outputs or OutputOptions()).layers(path), map_notes(mapper.card)
    scores = tuple(name for name in layers.values() if name != "classes")
    bands = None if grid else mapper.card.bands.count
    with open_scene(source, read, bands=bands, grid=grid) as scene, ExitStack() as stack:
        binding = mapper.bind(scene.meta, read)
        binding.check_scene(scene)
        tally, writers = Tally(source.name, scene.grid, mapper.legend), []
        for file, name in layers.items():
            raster = Raster(scene.grid, None if name in scores else mapper.legend, notes)
            writers.append((name, stack.enter_context(create_raster(file, raster))))
        strips = mapper.strips(scene, binding, scores)
        stack.callback(strips.close)
        for strip in track(strips, f"Mapping {source.name}", scene.grid.rows, lambda s: len(s.ids)):
            tally.add(strip)
            for name, append in writers:
                append(strip.scores.get(name, strip.ids))
    summary = tally.finish()
    write_summary(path, summary)
    return summary


def map_notes(card: ModelCard) -> dict[str, str]:
    return {RADIUS_KEY: str(card.radius), SPLIT_KEY: card.provenance.split_hash or "unknown"}


def summary_path(path: Path) -> Path:
    return path.with_name(path.name + ".json")


def write_summary(path: Path, summary: Summary) -> None:
    write_atomic(summary_path(path), summary.model_dump_json(exclude_none=True) + "\n")


def map_paths(scenes: Sequence[Path], output: Path | None, suffix: str) -> list[Path]:
    if output and output.suffix and not output.is_dir():
        if len(scenes) > 1:
            raise ElnasError(
                f"There are {len(scenes)} scenes, so -o must be a folder, not {output}."
            )
        return [output]
    return [(output or Path()) / f"{name}.map.{suffix}" for name in distinct_names(scenes)]


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """The stems, with as much more of each path as it takes to tell them apart."""
    names = [path.stem for path in paths]
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        if len(set(names)) == len(names):
            break
        parts = (path.parts[bool(path.anchor) :][-depth:] for path in paths)
        names = ["_".join(part).replace(".", "_").replace(":", "_") for part in parts]
    return names


def _map_batch(
    engine: Path,
    read: ReadOptions,
    running: EngineOptions | None,
    mapping: MapOptions | None,
    outputs: OutputOptions,
    jobs: Sequence[tuple[Path, Path]],
) -> list[Mapped]:
    results = []
    with open_backend(engine, running) as backend, Mapper(backend, mapping) as mapper:
        ran_on = f"{backend.name} on {backend.device}"
        for scene, path in jobs:
            try:
                results.append(
                    Mapped(scene, path, ran_on, map_scene(mapper, scene, path, read, outputs), None)
                )
                log.info(f"Wrote {path}.")
            except (ElnasError, OSError) as error:
                results.append(Mapped(scene, path, ran_on, None, str(error)))
    return results
