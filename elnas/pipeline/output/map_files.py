"""Writes a map with its score layers and its summary."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, Field

from elnas.files import FileSet
from elnas.pipeline.mapping import MaskOptions, open_map
from elnas.pipeline.output.claims import COMPANION_KEY, SCORE_LAYERS, is_summary, summary_path
from elnas.pipeline.output.object_files import ObjectJob, object_writer
from elnas.records import Frozen
from elnas.runtime.mapper import Mapper
from elnas.runtime.mapping.strips import Strip
from elnas.runtime.mapping.summary import MapCounter, Summary
from elnas.runtime.model.card import PROBABILITIES, ModelCard
from elnas.runtime.model.provenance import provenance_notes
from elnas.scene.base import Grid, Scene
from elnas.scene.formats.writers.create import create_raster, output_files
from elnas.scene.formats.writers.raster import Raster
from elnas.scene.labels.legend import Legend
from elnas.scene.mosaic.padding import Padding
from elnas.scene.opening import SceneSource, source_name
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

    @property
    def scores(self) -> tuple[str, ...]:
        """The score layers that are written."""
        return tuple(name for name in SCORE_LAYERS if getattr(self, name))

    def layers(self, path: Path) -> dict[Path, str]:
        """Return each raster of a map of this name, the map first, with what it holds."""
        layers = {path: "classes"}
        if self.png:
            layers[path.with_suffix(".png")] = "classes"
        suffix = ".tif" if path.suffix.lower() == ".png" else path.suffix
        for name in self.scores:
            layers[path.with_suffix(f".{name}{suffix}")] = name
        return layers

    def files(self, path: Path) -> list[Path]:
        """Return the files of those rasters, and any other file that the summary would replace."""
        files = [file for raster in self.layers(path) for file in output_files(raster)]
        if summary_path(path).exists() and not is_summary(summary_path(path)):
            files.append(summary_path(path))
        return files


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
    padding: Padding | None = None,
    is_in_batch: bool = False,
) -> Summary:
    """Write one scene's map, score layers and summary, replacing old ones; return the summary.

    `grid`, `is_training_scene`, `padding` and `is_in_batch` are as for `open_map`.
    """
    outputs = outputs or OutputOptions()
    scores = {*outputs.scores, "confidence"} if objects else outputs.scores
    name = source_name(source)
    with (
        FileSet() as files,
        open_map(
            mapper, source, read, scores, masking, grid, is_training_scene, padding, is_in_batch
        ) as mapped,
    ):
        scene = mapped.scene
        notes = map_notes(mapper.card, scene, path)
        counter = MapCounter(name, scene.grid, mapper.legend)
        with (
            layer_writer(outputs.layers(path), scene.grid, mapper.legend, notes, files) as write,
            object_writer(objects, mapper, scene.grid, files) as add_objects,
        ):
            for strip in mapped.with_progress(name):
                counter.add(strip)
                add_objects(strip)
                write(strip)
            summary = counter.finish()
            files.write(summary_path(path), summary.as_text())
    return summary


@contextmanager
def layer_writer(
    layers: Mapping[Path, str], grid: Grid, legend: Legend, notes: dict[str, str], files: FileSet
) -> Iterator[Callable[[Strip], None]]:
    """Yield a function that appends a strip to each of `OutputOptions.layers`."""
    with ExitStack() as stack:
        writers = []
        for file, layer in layers.items():
            raster = layer_raster(layer, grid, legend, notes)
            writers.append((layer, stack.enter_context(create_raster(file, raster, files))))

        def write(strip: Strip) -> None:
            for layer, append in writers:
                append(strip.scores.get(layer, strip.ids))

        yield write


def map_notes(card: ModelCard, scene: Scene | None, path: Path) -> dict[str, str]:
    """Return the tags that say what a map's model has seen, and which map a layer belongs to."""
    return {**provenance_notes(card, scene), COMPANION_KEY: output_files(path)[0].suffix.lower()}


def layer_raster(layer: str, grid: Grid, legend: Legend, notes: dict[str, str]) -> Raster:
    """Return the raster profile of a map, or of one of its score layers."""
    if layer == PROBABILITIES:
        return Raster(grid, None, notes, tuple(item.name for item in legend.classes))
    return Raster(grid, None if layer in SCORE_LAYERS else legend, notes)
