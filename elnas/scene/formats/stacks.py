"""A scene whose bands are kept in several arrays, variables or pages."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from elnas.errors import ElnasError
from elnas.scene.band_names import named_fields
from elnas.scene.base import Metadata, Scene


class StackedScene(Scene):
    """The bands of several scenes on one grid, by ascending wavelength where all have one.

    A band whose wavelength is 0 is a placeholder, and is left out. `names` are those of the
    parts, if each is one band. Closing this scene closes the parts.
    """

    def __init__(self, parts: Sequence[Scene], names: Sequence[str] = ()) -> None:
        self.owned = parts
        metas = [part.meta for part in parts]
        first = metas[0]
        if len(shapes := {meta.grid.shape for meta in metas}) > 1:
            raise ElnasError(f"{first.files[0]} has bands of different sizes: {sorted(shapes)}.")
        wavelengths = _joined(metas, "wavelengths")
        self._order = np.arange(sum(meta.bands for meta in metas))
        if wavelengths is not None:
            order = np.argsort(wavelengths, kind="stable")
            self._order = order[wavelengths[order] > 0]
        fields: dict[str, Any] = {"band_names": None}
        if len(names) == len(self._order):
            fields |= named_fields([names[index] for index in self._order.tolist()], len(names))
        for name in ("wavelengths", "fwhm", "scale", "offset"):
            values = _joined(metas, name)
            fields[name] = None if values is None else values[self._order]
        bad = np.concatenate([np.isin(range(meta.bands), list(meta.bad_bands)) for meta in metas])
        self._shares_nodata = len({str(meta.nodata) for meta in metas}) == 1
        dtypes = [meta.dtype for meta in metas]
        if not self._shares_nodata:
            dtypes.append(np.dtype(np.float32))
        self.block = parts[0].block
        self.meta = replace(
            first,
            bands=len(self._order),
            dtype=np.result_type(*dtypes),
            bad_bands=frozenset(np.flatnonzero(bad[self._order]).tolist()),
            nodata=first.nodata if self._shares_nodata else None,
            **fields,
        )

    def _read(self, rows: slice, cols: slice) -> np.ndarray:
        planes = []
        for part in self.owned:
            values = part.read(rows, cols).transpose(2, 0, 1)  # floats, if it hides pixels
            values = values.astype(np.result_type(values, self.meta.dtype), copy=False)
            if not self._shares_nodata:
                values = np.where(values == part.meta.nodata, np.float32("nan"), values)
            planes.append(values)
        return np.concatenate(planes)[self._order].transpose(1, 2, 0)


def _joined(metas: Sequence[Metadata], name: str) -> np.ndarray | None:
    """Return a field's value for each band of all parts, or None if a part has none."""
    if any(getattr(meta, name) is None for meta in metas):
        return None
    return np.concatenate([np.broadcast_to(getattr(meta, name), meta.bands) for meta in metas])
