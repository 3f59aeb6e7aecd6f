"""The files of objects and zones that are written along with a map."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ConfigDict, Field

from elnas.errors import ElnasError, Option, refuse_unused
from elnas.files import FileSet
from elnas.pipeline.output.record_files import json_lines
from elnas.progress import log
from elnas.records import Frozen
from elnas.runtime.mapper import Mapper
from elnas.runtime.mapping.strips import Strip
from elnas.runtime.objects.descriptions import ObjectRecord
from elnas.runtime.objects.options import ObjectOptions, RecordOptions
from elnas.runtime.objects.tracker import ObjectTracker
from elnas.scene.base import Grid

if TYPE_CHECKING:
    from elnas.runtime.objects.zones import ZoneVotes

RECORD_SUFFIXES = (".jsonl", ".ndjson")
POLYGON_SUFFIX = ".gpkg"
ZONES_SUFFIX = f".zones{POLYGON_SUFFIX}"


class ObjectJob(Frozen):
    """The file of one scene's objects, and what they are."""

    path: Path
    zones: Path | None
    options: ObjectOptions


class ObjectFiles(Frozen):
    """Where objects are written, and any zones to use in their place."""

    model_config = ConfigDict(title="Objects")

    objects: Path | None = Field(
        None, description="Write a record for each object to a .jsonl, or polygons to a .gpkg."
    )
    zones: Path | None = Field(
        None, description="Vote within these polygons; into --objects, or else MAP.zones.gpkg."
    )

    def jobs(
        self, maps: Sequence[Path], scenes: Sequence[str], options: ObjectOptions
    ) -> list[ObjectJob | None]:
        """Return each map's job. Among several, a file's name begins with that of its scene."""
        check_object_options(options, bool(self.objects), bool(self.zones), is_stream=False)
        if self.objects is None:
            if self.zones is None:
                return [None] * len(maps)
            paths = [path.with_suffix(ZONES_SUFFIX) for path in maps]
        elif self.objects.suffix.lower() not in (*RECORD_SUFFIXES, POLYGON_SUFFIX):
            raise ElnasError(f"Objects are written as .jsonl or .gpkg; got {self.objects}.")
        elif len(maps) == 1:
            paths = [self.objects]
        else:
            paths = [self.objects.with_name(f"{scene}.{self.objects.name}") for scene in scenes]
        return [ObjectJob(path=path, zones=self.zones, options=options) for path in paths]


def check_object_options(
    options: ObjectOptions, has_objects: bool, has_zones: bool, is_stream: bool
) -> None:
    """Refuse the options that were given and would have no effect."""
    given = options.model_fields_set - {"line_rate"}  # which batches use too
    if has_zones:
        unused = given - RecordOptions.model_fields.keys()
        refuse_unused(unused, "with ", Option("zones"), ", where every pixel votes")
    elif not has_objects:
        refuse_unused(given, "without ", Option("objects"))
    if options.cut_at_gaps and not is_stream:
        raise ElnasError(Option("cut_at_gaps"), " is for streams; a file has no gaps.")


def object_source(
    mapper: Mapper, grid: Grid, options: ObjectOptions, zones: Path | None, with_geometry: bool
) -> "ObjectTracker | ZoneVotes":
    """Return the object tracker for a scene, or the vote counter for its zones."""
    if zones:
        from elnas.runtime.objects.zones import ZoneVotes  # the label readers are slow to import

        return ZoneVotes(zones, grid, mapper, options, with_geometry)
    transform = _outline_transform(grid) if with_geometry else None
    return ObjectTracker(mapper.backend, mapper.legend, options, transform)


@contextmanager
def object_writer(
    job: ObjectJob | None, mapper: Mapper, grid: Grid, files: FileSet
) -> Iterator[Callable[[Strip], object]]:
    """Yield a function that takes each strip of a map, and add the job's file to the map's."""
    if job is None:
        yield lambda strip: None
        return
    has_polygons = job.path.suffix.lower() == POLYGON_SUFFIX
    source = object_source(mapper, grid, job.options, job.zones, has_polygons)
    draft = files.draft(job.path)
    with ExitStack() as stack:
        write: Callable[[list[ObjectRecord]], object]
        if has_polygons:
            from elnas.pipeline.output.geopackage import polygon_writer

            files.remove(Path(f"{job.path}-{part}") for part in ("wal", "shm", "journal"))
            bands = mapper.card.bands if job.options.spectrum else None
            writer = polygon_writer(draft, grid, mapper.legend, bool(job.zones), bands)
            write = stack.enter_context(writer)
        else:
            file = stack.enter_context(draft.open("wb"))

            def write(records: list[ObjectRecord]) -> None:
                file.write(json_lines(records))

        yield lambda strip: write(source.add(strip))
        write(source.end())


def _outline_transform(grid: Grid) -> Any:
    """Return the grid's transform, or the one that QGIS gives a raster which has none."""
    if grid.transform is not None:
        return grid.transform
    from rasterio import Affine

    log.warning("The scene is not georeferenced, so x is a column, and y is minus a row.")
    return Affine.scale(1, -1)
