"""Labels and masks on another grid are taken by nearest neighbour."""

import numpy as np
import pytest
import rasterio
from rasterio import Affine, warp
from rasterio.crs import CRS
from rasterio.windows import Window

from elnas.errors import ElnasError
from elnas.scene.base import Grid
from elnas.scene.formats.gdal.reader import GdalScene
from elnas.scene.labels.raster import nearest
from elnas.scene.labels.reading import read_labels
from elnas.scene.masks import read_mask

GRID = Grid(40, 50, CRS.from_epsg(32633), Affine(10, 0, 400_000, 0, -10, 5_000_000))
X, Y = GRID.transform * (np.indices(GRID.shape)[::-1].reshape(2, -1) + 0.5)


def write_cover(crs, pixel, angle=0, size=(64, 64), corner=(0, 0)):
    """Write random ids around the grid, and return the id under each of its pixels' centres."""
    x, y = np.array(warp.transform(GRID.crs, crs, X, Y))
    place = Affine.translation(x.mean(), y.mean()) * Affine.rotation(angle)
    place *= Affine.scale(pixel, -pixel) * Affine.translation(-32.3, -32.3)
    ids = np.random.default_rng(0).integers(1, 6, (64, 64), np.uint8)
    profile = {"nodata": 5, "tiled": True, "sparse_ok": True, "bigtiff": True}
    shifted = place * Affine.translation(-corner[0], -corner[1])
    with rasterio.open("x.tif", "w", "GTiff", *size, 1, crs, shifted, "uint8", **profile) as file:
        file.write(ids, 1, window=Window(*corner, 64, 64))
    cols, rows = np.floor(~place * (x, y)).astype(int)
    padded = np.pad(np.where(ids == 5, -1, ids.astype(int)), 100, constant_values=-1)
    return padded[rows + 100, cols + 100].reshape(GRID.shape)


@pytest.mark.parametrize(
    ("crs", "pixel", "angle"),
    [("EPSG:32633", 30, 0), ("EPSG:32633", 4, 20), ("EPSG:4326", 1e-4, 0), ("EPSG:3035", 100, 0)],
)
@pytest.mark.parametrize("window", [nearest.MAX_WINDOW_PIXELS, 400])
def test_each_pixel_gets_the_id_under_its_centre(crs, pixel, angle, window, monkeypatch):
    monkeypatch.setattr(nearest, "MAX_WINDOW_PIXELS", window)
    expected = write_cover(crs, pixel, angle)
    ids = read_labels("x.tif", GRID).ids
    assert np.mean(ids != expected) < 0.005  # GDAL interpolates the projection
    assert np.array_equal(read_mask("x.tif", GRID), ids > 0)


def test_a_continent_is_read_only_around_the_scene(monkeypatch):
    expected = write_cover("EPSG:3035", 30, size=(160_000, 50_000), corner=(120_000, 30_000))
    sizes = []
    read = GdalScene._read
    monkeypatch.setattr(GdalScene, "_read", lambda *a: sizes.append(read(*a).size) or read(*a))
    assert np.mean(read_labels("x.tif", GRID).ids != expected) < 0.005
    assert 0 < sum(sizes) < 1000


def test_a_raster_elsewhere_or_nowhere_is_refused():
    write_cover("EPSG:4326", 1e-4)
    elsewhere = Grid(40, 50, CRS.from_epsg(32634), GRID.transform)
    with pytest.raises(ElnasError, match="does not overlap"):
        read_labels("x.tif", elsewhere)
    assert not read_mask("x.tif", elsewhere, may_miss=True).any()
    with pytest.raises(ElnasError, match=r"\(64, 64\).*\(40, 50\)"):
        read_labels("x.tif", Grid(40, 50))
