"""The surface area of each pixel of a map, in any CRS."""

import numpy as np

from elnas.scene.base import Grid
from elnas.scene.georeferencing import DEGREES, to_crs

LATTICE = (257, 65)  # rows and columns of the pixels that are measured; the rest is interpolated
STEP = 0.05  # pixels, to either side of a centre, over which a pixel's sides are measured
MAX_DISTORTION = 0.005  # of areas, in a projection whose own pixel size is used; UTM has 0.002
EQUATORIAL_RADIUS = 6_378_137.0  # of WGS 84, in metres
SQUARED_ECCENTRICITY = 0.00669437999014


class PixelAreas:
    """`areas[rows]` gives the area of each pixel of these rows, in m² or else as 1.

    Attributes:
        in_m2: False if the pixel size is unknown.
        assumption: A sentence that says how the areas were found.
    """

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._rows = np.linspace(0, grid.rows - 1, min(grid.rows, LATTICE[0]))
        self._lattice: np.ndarray | None = None  # [measured rows, measured columns]
        self._cols = np.linspace(0, grid.cols - 1, min(grid.cols, LATTICE[1]))
        nominal = _nominal_area(grid)
        measured = _measure(grid, *np.meshgrid(self._rows, self._cols, indexing="ij"))
        self._size = nominal or 1.0
        self.in_m2 = nominal is not None or measured is not None
        if not self.in_m2:
            self.assumption = "The map is not georeferenced, so areas are in pixels."
        elif measured is None:
            self.assumption = (
                f"A pixel is {nominal:,.6g} m² everywhere. That is unchecked, since the map "
                "reaches beyond the Earth, and holds only in an equal-area projection."
            )
        elif nominal and np.abs(measured / nominal - 1).max() <= MAX_DISTORTION:
            self.assumption = f"A pixel is {nominal:,.6g} m², as the map's projection has it."
        else:
            self._lattice = measured
            self.assumption = (
                f"A pixel covers {measured.min():,.6g} to {measured.max():,.6g} m² of the WGS 84 "
                "ellipsoid, and larger pixels were drawn more often in proportion."
            )

    def __getitem__(self, rows: slice) -> np.ndarray:
        if self._lattice is None:
            return np.broadcast_to(self._size, (rows.stop - rows.start, self._grid.cols))
        down = np.arange(rows.start, rows.stop)
        across = np.arange(self._grid.cols)
        columns = np.array([np.interp(down, self._rows, column) for column in self._lattice.T])
        return np.array([np.interp(across, self._cols, row) for row in columns.T])


def _nominal_area(grid: Grid) -> float | None:
    """Return a pixel's area in the plane of a projected CRS, in m²."""
    if grid.transform is None or not (grid.crs and grid.crs.is_projected):
        return None
    metres = grid.crs.linear_units_factor[1]
    return abs(grid.transform.determinant) * metres**2


def _measure(grid: Grid, rows: np.ndarray, cols: np.ndarray) -> np.ndarray | None:
    """Return these pixels' areas on the ellipsoid, or None if any is not on the Earth.

    Geocentric coordinates are used, since they have no seam at the antimeridian or the poles.
    """
    if grid.transform is None or not grid.crs:
        return None
    down = _geocentric(grid, rows + STEP, cols) - _geocentric(grid, rows - STEP, cols)
    across = _geocentric(grid, rows, cols + STEP) - _geocentric(grid, rows, cols - STEP)
    areas = np.linalg.norm(np.cross(down, across), axis=1) / (2 * STEP) ** 2
    return areas.reshape(rows.shape) if np.isfinite(areas).all() else None


def _geocentric(grid: Grid, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Return the pixel centres as `[n, 3]` metres from the Earth's centre."""
    longitude, latitude = np.radians(to_crs(grid, rows + 0.5, cols + 0.5, DEGREES))
    normal = EQUATORIAL_RADIUS / np.sqrt(1 - SQUARED_ECCENTRICITY * np.sin(latitude) ** 2)
    from_axis = normal * np.cos(latitude)
    height = normal * (1 - SQUARED_ECCENTRICITY) * np.sin(latitude)
    return np.column_stack([from_axis * np.cos(longitude), from_axis * np.sin(longitude), height])
