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

FEATURES_AT_ONCE = 20_000
BOX_FIELDS = ("top", "left", "bottom", "right")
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
    draft: Path, grid: Grid, legend: Legend, is_zones: bool
) -> Iterator[Callable[[list[ObjectRecord]], None]]:
    """Yield a function that adds records to the layer "objects" or "zones" of a new file."""
    names = dict(zip(legend.values.tolist(), column_names(legend), strict=True))
    shares = {f"share_{key}": names[key] for key in legend.entries}
    waiting: list[ObjectRecord] = []

    def flush() -> None:
        rows = [_flat(record, shares) for record in waiting]
        kinds = OWN_FIELDS | dict.fromkeys(shares, float)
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


def _flat(record: ObjectRecord, shares: dict[str, str]) -> dict[str, Any]:
    """Return a record with a field for each side of its box and for each class's share."""
    row = {
        key: record[key] for key in record if key not in ("box", "shares", "geometry", "version")
    }
    row.update(zip(BOX_FIELDS, record["box"] or [None] * len(BOX_FIELDS), strict=True))
    row.update((field, record["shares"].get(name, 0)) for field, name in shares.items())
    return row
