"""Writes the records of objects or zones, with their geometries, as a layer of a GeoPackage."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from elnas.runtime.mapping.counts import column_names
from elnas.runtime.objects.descriptions import VERSION, ObjectRecord
from elnas.scene.base import Grid
from elnas.scene.labels.legend import Legend
from elnas.scene.labels.vector.ogr import append_features
from elnas.scene.schema import Bands

FEATURES_AT_ONCE = 20_000
BOX_FIELDS = ("top", "left", "bottom", "right")
NOT_COLUMNS = frozenset(["box", "shares", "spectrum", "wavelengths", "geometry", "version"])
OWN_FIELDS: dict[str, type] = {
    "object": int,
    "class": int,
    "name": str,
    "pixels": int,
    "row": float,
    "col": float,
    **dict.fromkeys(BOX_FIELDS, int),
    "confidence": float,
}


@contextmanager
def polygon_writer(
    draft: Path, grid: Grid, legend: Legend, is_zones: bool, bands: Bands | None = None
) -> Iterator[Callable[[list[ObjectRecord]], None]]:
    """Yield a function that adds records to the layer "objects" or "zones" of a new file.

    `bands` are those of the records' spectra, if they have any.
    """
    names = dict(zip(legend.values.tolist(), column_names(legend), strict=True))
    shares = {f"share_{key}": names[key] for key in legend.entries}
    spectrum = _spectrum_fields(bands) if bands else []
    waiting: list[ObjectRecord] = []

    def flush() -> None:
        rows = [_flat(record, shares, spectrum) for record in waiting]
        kinds = OWN_FIELDS | dict.fromkeys([*shares, *spectrum], float)
        geometries = [record["geometry"] for record in waiting]
        layer = "zones" if is_zones else "objects"
        notes = {"elnas_objects_version": str(VERSION)}
        append_features(draft, layer, grid, geometries, rows, kinds, notes)
        waiting.clear()

    def add(records: list[ObjectRecord]) -> None:
        waiting.extend(records)
        if len(waiting) >= FEATURES_AT_ONCE and not is_zones:  # only all zones show their types
            flush()

    yield add
    if waiting or not draft.exists():
        flush()


def _spectrum_fields(bands: Bands) -> list[str]:
    """Return a name for each used band: its number from 1, and any wavelength."""
    fields = [f"spectrum_{band + 1}" for band in bands.used]
    if not bands.wavelengths:
        return fields
    return [f"{field}_{nm:.0f}nm" for field, nm in zip(fields, bands.wavelengths, strict=True)]


def _flat(record: ObjectRecord, shares: dict[str, str], spectrum: list[str]) -> dict[str, Any]:
    """Return a record with a field for each side of its box, each class's share and each band."""
    row = {key: record[key] for key in record if key not in NOT_COLUMNS}
    row.update(zip(BOX_FIELDS, record["box"] or [None] * len(BOX_FIELDS), strict=True))
    row.update((field, record["shares"].get(name, 0)) for field, name in shares.items())
    row.update(zip(spectrum, record.get("spectrum") or [None] * len(spectrum), strict=True))
    return row
