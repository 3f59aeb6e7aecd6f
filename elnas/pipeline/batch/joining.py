"""Joins a batch's maps into a mosaic, and counts zones over all of them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from elnas.closing import Closing
from elnas.files import FileSet, removing_derived
from elnas.pipeline.batch.jobs import SceneJob
from elnas.pipeline.batch.options import InferOptions
from elnas.pipeline.batch.receipts import Product
from elnas.pipeline.engines import open_backend
from elnas.pipeline.output.claims import derived_files, summary_path
from elnas.pipeline.output.map_files import OutputOptions, layer_writer, map_notes
from elnas.pipeline.output.object_files import ObjectJob, object_writer
from elnas.progress import log, quiet, track
from elnas.runtime.mapper import Mapper
from elnas.runtime.mapping.counts import positions
from elnas.runtime.mapping.strips import Strip, read_spectra
from elnas.runtime.mapping.summary import MAJORITY, MapCounter, Summary
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.mosaic.boxes import Box
from elnas.scene.mosaic.layout import Layout, Piece
from elnas.scene.mosaic.open_scenes import OpenScenes
from elnas.scene.opening import open_raster, open_scene
from elnas.scene.options import ReadOptions
from elnas.scene.values.recipe import Recipe

STRIP_ROWS = 256
STRIP_VALUES = 8 << 20
ZONE_BLOCK = 512  # the side of the squares in which zones are counted


class Joins(NamedTuple):
    """What is made from all maps of a batch together."""

    layout: Layout
    mosaic: Product | None
    zones: Product | None

    def only(self, is_due: Callable[[Product | None], bool]) -> "Joins | None":
        """Return the joins that are due, or None if neither is."""
        mosaic, zones = (item if is_due(item) else None for item in (self.mosaic, self.zones))
        return Joins(self.layout, mosaic, zones) if mosaic or zones else None


def join_maps(
    engine: Path,
    options: InferOptions,
    inputs: list[Path],
    jobs: Sequence[SceneJob],
    summaries: Mapping[Path, Summary],
    joins: Joins,
) -> None:
    """Write the mosaic and the zones from the maps of these jobs."""
    with quiet():
        backend = open_backend(engine, options.running, values=0)
    with (
        backend,
        Mapper(backend, options.mapping) as mapper,
        _JoinedMaps(mapper, options.outputs, joins.layout, jobs) as maps,
        removing_derived(derived_files, inputs),
    ):
        if joins.mosaic and options.mosaic:
            with joins.mosaic.writing():
                _write_mosaic(maps, options.mosaic, options.outputs, summaries)
            log.info(f"Wrote {options.mosaic}.")
        if joins.zones:
            path = joins.zones.files[0]
            job = ObjectJob(path=path, zones=options.object_files.zones, options=options.joining)
            with joins.zones.writing():
                _write_zones(maps, job)
            log.info(f"Wrote {path}.")
        if hidden := maps.hidden_scenes(summaries):
            log.warning(
                f"{len(hidden):,} scenes, such as {hidden[0]}, lie wholly under earlier ones and "
                "count for nothing. If they are from other dates, map each date as a batch."
            )


class _JoinedMaps(Closing):
    """Reads the maps by windows of the layout. Each pixel is the first scene's that has data there.

    Attributes:
        taken: How many pixels each scene has given.
    """

    def __init__(
        self, mapper: Mapper, outputs: OutputOptions, layout: Layout, jobs: Sequence[SceneJob]
    ) -> None:
        self.mapper = mapper
        self.layout = layout
        self._jobs = {job.scene: job for job in jobs}
        self._outputs = outputs
        hints = OpenHints("any", options=ReadOptions(layout="bands-last"))
        self._rasters = OpenScenes(partial(open_raster, hints=hints))
        self._scenes = OpenScenes(lambda path: open_scene(path, self._jobs[path].read))
        self._recipes: dict[Path, Recipe] = {}
        self.taken = dict.fromkeys(self._jobs, 0)

    def strip(self, window: Box, scores: tuple[str, ...]) -> Strip:
        """Return a window of the joined map. It does not know which pixels are novel."""
        legend = self.mapper.legend
        rows = window.slices[0]
        strip = Strip(legend, rows, window.shape[1], scores)
        strip.left = window.left
        strip.store_nodata(rows, slice(None))
        pieces = [self._paste(piece, strip) for piece in self.layout.pieces(window)]
        strip.valid = np.count_nonzero(strip.ids != legend.nodata, axis=1)
        strip.read_spectra = partial(self._spectra, pieces, window)
        return strip

    def hidden_scenes(self, summaries: Mapping[Path, Summary]) -> list[Path]:
        """Return the scenes that have data, but have given no pixel."""
        return [path for path, taken in self.taken.items() if not taken and summaries[path].valid]

    def close(self) -> None:
        self._rasters.close()
        self._scenes.close()

    def _paste(self, piece: Piece, strip: Strip) -> Piece:
        """Fill the strip's nodata from one scene's map, and return the piece that was used."""
        self._rasters.trim()
        legend = self.mapper.legend
        path = self._jobs[piece.scene].path
        ids = piece.values(self._rasters[path].read)
        is_free = strip.ids[piece.target.slices] == legend.nodata
        piece = piece._replace(mask=piece.mask & is_free & (ids[:, :, 0] != legend.nodata))
        piece.paste(ids.astype(legend.dtype, copy=False), strip.ids[:, :, None])
        for file, layer in self._outputs.layers(path).items():
            if layer in strip.scores:
                values = piece.values(self._rasters[file].read)
                piece.paste(values, np.atleast_3d(strip.scores[layer]))
        kinds = positions(legend, ids[piece.mask, 0])
        strip.counts += np.bincount(kinds, minlength=len(strip.counts))
        strip.counts[-1] -= len(kinds)
        self.taken[piece.scene] += len(kinds)
        return piece

    def _spectra(self, pieces: list[Piece], window: Box, rows: slice, cols: slice) -> np.ndarray:
        """Return part of a strip as the model reads it, from the scenes that gave its pixels."""
        wanted = Box(rows.start, cols.start - window.left, rows.stop, cols.stop - window.left)
        spectra = np.zeros((*wanted.shape, len(self.mapper.card.bands.used)), np.float32)
        for piece in filter(None, (piece.within(wanted) for piece in pieces)):
            self._scenes.trim()
            scene = self._scenes[piece.scene]
            if piece.scene not in self._recipes:
                with quiet():
                    binding = self.mapper.bind(scene.meta, self._jobs[piece.scene].read)
                    binding.check_scene(scene)
                self._recipes[piece.scene] = binding.recipe
            read = partial(read_spectra, scene, self._recipes[piece.scene], 0)
            piece.paste(piece.values(read), spectra)
        return spectra


def _write_mosaic(
    maps: _JoinedMaps, path: Path, outputs: OutputOptions, summaries: Mapping[Path, Summary]
) -> None:
    grid = maps.layout.grid
    legend = maps.mapper.legend
    depth = len(legend.classes) if outputs.probabilities else 1
    height = int(np.clip(STRIP_VALUES // (depth * grid.cols), 1, STRIP_ROWS))
    counter = MapCounter(path.name, grid, legend)
    notes = map_notes(maps.mapper.card, None, path)
    with FileSet() as files:
        with layer_writer(outputs.layers(path), grid, legend, notes, files) as write:
            for top in track(range(0, grid.rows, height), f"Joining {path.name}"):
                window = Box(top, 0, min(top + height, grid.rows), grid.cols)
                strip = maps.strip(window, outputs.scores)
                counter.add(strip)
                write(strip)
        summary = counter.finish()
        novel = sum(summaries[scene].novel_share * taken for scene, taken in maps.taken.items())
        share = round(novel / max(summary.valid, 1), 4)
        summary = summary.model_copy(
            update={"novel_share": share, "mostly_novel": share > MAJORITY}
        )
        files.write(summary_path(path), summary.as_text())


def _write_zones(maps: _JoinedMaps, job: ObjectJob) -> None:
    with FileSet() as files, object_writer(job, maps.mapper, maps.layout.grid, files) as count:
        for block in track(maps.layout.covered_blocks(ZONE_BLOCK), "Counting zones"):
            count(maps.strip(block, ("confidence",)))
