"""Votes within the user's own polygons, such as fields or tree crowns."""

from pathlib import Path

import numpy as np
from rasterio import Affine
from rasterio.features import geometry_mask

from elnas.progress import log
from elnas.runtime.mapper import Mapper
from elnas.runtime.mapping.counts import positions
from elnas.runtime.mapping.strips import Strip
from elnas.runtime.objects.descriptions import Describer, ObjectRecord
from elnas.runtime.objects.finder import Objects
from elnas.runtime.objects.options import ObjectOptions
from elnas.scene.base import Grid, reading_errors
from elnas.scene.formats.gdal.reader import gdal
from elnas.scene.labels.vector.drawings import Drawing, read_features
from elnas.scene.labels.vector.rasterising import nothing_covered, place, report_assumptions

TAKEN_FIELDS = ("fid", "geom", "geometry", "top", "left", "bottom", "right")  # in a GeoPackage
TAKEN_PREFIXES = ("share_", "spectrum_")


class ZoneVotes:
    """Counts the pixels whose centres lie in each polygon of the file `source`.

    Zones may overlap, and every class votes. `with_geometry` adds each zone's "geometry" to its
    record, in the scene's CRS.
    """

    def __init__(
        self, source: Path, grid: Grid, mapper: Mapper, options: ObjectOptions, with_geometry: bool
    ) -> None:
        path, features = read_features(source, None)
        shapes = [(geometry, 1) for geometry in features.geometries]
        drawing = Drawing(path, [*shapes], features.crs, features.in_pixels, features.image_shape)
        with gdal(), reading_errors(path):
            self._geometries, self._transform, self._first, self._last = place(drawing, grid)
        if not (self._first < self._last).all(1).any():
            raise nothing_covered(drawing, grid)
        report_assumptions(drawing, [grid])
        self._path = path
        self._fields = features.columns
        self._legend = mapper.legend
        self._with_geometry = with_geometry
        self._describe = Describer(mapper.backend, mapper.legend, options)
        self._zones = Objects.empty(len(shapes), mapper.legend, self._describe.bands)

    def add(self, strip: Strip) -> list[ObjectRecord]:
        """Count a strip. Returns no records: they all come from `end`, in the file's order."""
        first = np.maximum(self._first, (strip.top, strip.left))
        last = np.minimum(self._last, np.add((strip.top, strip.left), strip.ids.shape))
        with gdal(), reading_errors(self._path):
            for zone in np.flatnonzero((first < last).all(1)).tolist():
                self._count(zone, strip, *map(slice, first[zone], last[zone]))
        return []

    def end(self) -> list[ObjectRecord]:
        """Return a record for each zone, with the zone's own fields."""
        records = self._describe(self._zones, 1)
        if empty := [record["object"] for record in records if not record["pixels"]]:
            log.warning(f"{self._path}: {len(empty)} zones cover no pixel with data: {empty[:10]}.")
        taken = {*records[0], *TAKEN_FIELDS}
        for field, values in self._fields.items():
            name = field
            while name.lower() in taken or name.lower().startswith(TAKEN_PREFIXES):
                name = f"zone_{name}"
            taken.add(name.lower())
            for record, value in zip(records, values, strict=True):
                record[name] = value
        if self._with_geometry:
            for record, geometry in zip(records, self._geometries, strict=True):
                record["geometry"] = geometry
        return records

    def _count(self, zone: int, strip: Strip, rows: slice, cols: slice) -> None:
        window = (
            slice(rows.start - strip.top, rows.stop - strip.top),
            slice(cols.start - strip.left, cols.stop - strip.left),
        )
        ids = strip.ids[window]
        corner = self._transform * Affine.translation(cols.start, rows.start)
        inside = geometry_mask([self._geometries[zone]], ids.shape, corner, invert=True)
        inside &= ids != self._legend.nodata
        down, across = inside.nonzero()
        across += cols.start
        own = self._zones.view(zone)
        own.add_runs(
            np.zeros(len(down), int),
            positions(self._legend, ids[inside]),
            (down + rows.start, across, across + 1),
            strip.scores["confidence"][window][inside],
            strip,
        )
