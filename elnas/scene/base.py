"""A scene: a `(rows, cols, bands)` raster that is read by window, and its metadata."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from elnas.closing import Closing
from elnas.errors import ElnasError
from elnas.scene.schema import MAX_BANDS, MAX_COLS

if TYPE_CHECKING:
    from affine import Affine
    from rasterio.crs import CRS

MAX_ROWS = 100_000_000
MAX_MAP_COLS = 10_000_000  # of one band: a land-cover raster may span the globe
MAX_WHOLE_BYTES = 4 << 30  # for formats that cannot be read by window

UNRECTIFIED = "its control points or RPCs are not applied, so its map is not georeferenced"

NANOMETRES = {
    "n": 1.0,
    "mic": 1e3,
    "um": 1e3,
    "µ": 1e3,
    "μ": 1e3,
    "mil": 1e6,
    "mm": 1e6,
    "ang": 0.1,
}


@dataclass(frozen=True)
class Grid:
    """A raster's size and optional georeferencing."""

    rows: int
    cols: int
    crs: CRS | None = None
    transform: Affine | None = None
    source: Path | None = field(default=None, compare=False, repr=False)  # picks a COCO image

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.cols


@dataclass(frozen=True)
class Metadata:
    """A file's metadata. A value is `stored * scale + offset`."""

    grid: Grid
    bands: int
    dtype: np.dtype
    files: tuple[Path, ...]
    wavelengths: np.ndarray | None = None  # nm
    bad_bands: frozenset[int] = frozenset()
    nodata: float | None = None
    scale: np.ndarray | float = 1.0
    offset: np.ndarray | float = 0.0
    names: Mapping[int, str] = field(default_factory=dict)  # of classes, by id
    colors: Mapping[int, tuple[int, int, int]] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    fwhm: np.ndarray | None = None  # nm, each band's full width at half maximum
    band_names: tuple[str, ...] | None = None
    exposure: float | None = None  # the camera's integration time
    references: Mapping[str, Path] = field(default_factory=dict)  # dark and white, by option name
    notes: tuple[str, ...] = ()  # warnings about metadata that is not used

    def __post_init__(self) -> None:
        rows, cols = self.grid.shape
        most_cols = MAX_MAP_COLS if self.bands == 1 else MAX_COLS
        if not (0 < rows <= MAX_ROWS and 0 < cols <= most_cols and 0 < self.bands <= MAX_BANDS):
            raise ElnasError(
                f"{self.files[0]} has {rows} rows, {cols} columns and {self.bands} bands. The "
                f"limits are 1 to {MAX_ROWS:,} rows, {most_cols:,} columns and {MAX_BANDS:,} bands."
            )
        if self.dtype.kind not in "biuf":
            raise ElnasError(f"{self.files[0]} holds {self.dtype} values; expected real numbers.")
        for name in ("wavelengths", "fwhm", "scale", "offset"):
            values = getattr(self, name)
            if np.ndim(values) and len(values) != self.bands:
                raise ElnasError(
                    f"{self.files[0]} has {self.bands} bands but {len(values)} values for {name}."
                )
            if values is not None and not np.isfinite(values).all():
                raise ElnasError(f"{self.files[0]} has a value for {name} that is not finite.")


class Scene(Closing, ABC):
    """An open raster. Reading is safe from several threads."""

    meta: Metadata
    block: tuple[int, int] | None = None  # rows and columns that are decoded together
    owned: Sequence[Any] = ()  # the files, arrays or other scenes that `close` closes

    @property
    def path(self) -> Path:
        return self.meta.files[0]

    @property
    def grid(self) -> Grid:
        return self.meta.grid

    @property
    def shape(self) -> tuple[int, int, int]:
        return *self.grid.shape, self.meta.bands

    def read(self, rows: slice = slice(None), cols: slice = slice(None)) -> np.ndarray:
        """Return a window's stored values as `(rows, cols, bands)`, in any memory order.

        Their type is `meta.dtype`, a narrower one that holds them, or a float for hidden pixels.
        """
        rows = slice(*rows.indices(self.grid.rows)[:2])
        cols = slice(*cols.indices(self.grid.cols)[:2])
        with reading_errors(self.path):
            return self._read(rows, cols)

    def read_bands(self, rows: slice, cols: slice, bands: Sequence[int] | None) -> np.ndarray:
        """Return a copy of some bands of a window, or of all. The slices may have steps."""
        values = self.read(rows, cols)[:: rows.step, :: cols.step]
        return values.copy("K") if bands is None else values[:, :, list(bands)]

    @property
    def has_mapped_planes(self) -> bool:
        """Whether `read_bands` touches only what it returns, so that a window may be any size."""
        return False

    @abstractmethod
    def _read(self, rows: slice, cols: slice) -> np.ndarray: ...

    def close(self) -> None:
        """Release the files."""
        for resource in self.owned:
            resource.close()


@contextmanager
def reading_errors(path: Path) -> Iterator[None]:
    """Turn any error of a format's library into one about the file; they share no base class."""
    try:
        yield
    except ElnasError:
        raise
    except Exception as error:
        cause = error.__cause__ or error
        raise ElnasError(
            f"{path} cannot be read: {cause or type(cause).__name__}. "
            "It may be damaged, cut short or in another format."
        ) from error


def _to_nanometres(values: Sequence[float] | np.ndarray, unit: str) -> np.ndarray | None:
    """Return wavelengths in nm, or None for band indices. Unitless values below 100 are µm."""
    wavelengths = np.asarray(values, np.float64).ravel()
    unit = unit.strip().lower()
    if not wavelengths.any() or unit == "index":
        return None
    if unit.startswith("wavenumber"):
        return 1e7 / wavelengths
    if unit in ("m", "meters", "metres"):
        return wavelengths * 1e9
    factors = [factor for prefix, factor in NANOMETRES.items() if unit.startswith(prefix)]
    return wavelengths * (factors[0] if factors else 1e3 if wavelengths.max() < 100 else 1.0)


def spectral_fields(
    centres: Sequence[float] | np.ndarray, widths: Sequence[float] | np.ndarray = (), unit: str = ""
) -> dict[str, Any]:
    """Return `Metadata`'s `wavelengths` and `fwhm`, from centres and widths in one unit."""
    wavelengths = _to_nanometres(centres, unit)
    if wavelengths is None:
        return {}
    if len(widths) != len(wavelengths) or not np.any(widths) or not np.isfinite(widths).all():
        return {"wavelengths": wavelengths}
    factors = wavelengths / np.where(wavelengths, centres, 1)  # right for wavenumbers too
    return {"wavelengths": wavelengths, "fwhm": np.asarray(widths) * factors}


def check_length(path: Path, needed: int) -> None:
    """Refuse a file that is shorter than the size in bytes that its header describes."""
    if (present := path.stat().st_size) < needed:
        raise ElnasError(
            f"{path} holds {present:,} bytes, but its header describes {needed:,}. "
            "The file is cut short or the header is wrong."
        )


def check_whole(path: Path, size: int, what: str) -> None:
    """Refuse to load more than `MAX_WHOLE_BYTES` at once."""
    if size > MAX_WHOLE_BYTES:
        raise ElnasError(
            f"{path}: {what} is read whole, up to {MAX_WHOLE_BYTES >> 30} GiB, and this is "
            f"{size / 2**30:.1f} GiB. Save a large scene as ENVI, GeoTIFF, MAT v7.3 or .npy."
        )
