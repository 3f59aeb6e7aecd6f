"""GeoTIFFs are cloud-optimised, by rio-cogeo's check, and their overviews equal brute force."""

import itertools
import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.crs import CRS

from elnas.scene.base import Grid
from elnas.scene.formats.writers import cog, overviews
from elnas.scene.formats.writers.create import Raster, create_raster
from elnas.scene.labels.legend import Legend
from elnas.scene.schema import ClassInfo
from tests.helpers import UTM

cog_validate = pytest.importorskip("rio_cogeo").cog_validate

SHAPES = [(1, 1), (256, 256), (257, 3), (1, 1100), (515, 131), (600, 256), (1030, 511), (3, 70_000)]


def legend_of(*ids):
    return Legend(tuple(ClassInfo(id=i, name=f"c{i}", color=(i % 256, 2, 3)) for i in ids), True)


def write(values, legend=None, band_names=()):
    """Write `m.tif` in uneven strips, check its layout, and return each level's bands."""
    grid = Grid(*values.shape[:2], CRS.from_string(UTM["crs"]), UTM["transform"])
    with create_raster(Path("m.tif"), Raster(grid, legend, {"note": "é"}, band_names)) as append:
        for part in np.split(values, [1, 1, 100, 400]):
            append(part)
    assert cog_validate("m.tif", strict=True) == (True, [], [])
    assert not list(Path().glob(".*")) and len(list(Path().iterdir())) == 1 + bool(legend)
    with rasterio.open("m.tif") as file:
        assert (file.crs, file.transform, file.tags()["note"]) == (grid.crs, grid.transform, "é")
        levels = [file.read()]
        for number in range(len(file.overviews(1))):
            with rasterio.open("m.tif", overview_level=number) as overview:
                assert np.array_equal(overview.nodata, file.nodata, equal_nan=True)
                levels.append(overview.read())
    np.testing.assert_array_equal(levels[0].transpose(1, 2, 0), np.atleast_3d(values))
    assert [max(level.shape[1:]) > 256 for level in levels] == [True] * (len(levels) - 1) + [False]
    return levels


def vote(square, nodata):
    votes = Counter(value for value in square if value != nodata)
    return votes.most_common(1)[0][0] if votes else nodata  # of tied ones, the first that it met


def squares(values, fill):
    """Return the four pixels under each pixel of the next level, as `[rows, cols, 4]`."""
    rows, cols = values.shape
    even = np.pad(values, ((0, rows % 2), (0, cols % 2)), constant_values=fill)
    windows = np.lib.stride_tricks.sliding_window_view(even, (2, 2))[::2, ::2]
    return windows.reshape(*windows.shape[:2], 4)


def check_majorities(levels, nodata):
    for (larger,), (smaller,) in itertools.pairwise(levels):
        under = squares(larger, nodata)
        expected = [[vote(square, nodata) for square in row] for row in under[:, -140:].tolist()]
        assert smaller.shape == under.shape[:2]
        assert smaller[:, -140:].tolist() == expected
        assert (smaller[..., None] == under).any(-1).all()


@pytest.mark.parametrize("nodata", [0, 255])
def test_every_square_gets_its_majority(nodata):
    every = list(itertools.product([0, 1, 2, 3, 254, 255], repeat=4))
    ids = np.array(every, np.uint8).reshape(-1, 2)
    assert overviews.majority(ids, nodata)[:, 0].tolist() == [vote(x, nodata) for x in every]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_map_of_any_shape_has_overviews_by_majority(shape):
    legend = legend_of(1, 10, 14)
    check_majorities(write(np.random.default_rng(0).choice(legend.values, shape), legend), 0)


@pytest.mark.parametrize("ids", [(0, 1), (1, 300), (0, 70_000)])
def test_overviews_keep_wide_ids_and_the_class_0(ids):
    legend = legend_of(*ids)
    values = np.random.default_rng(0).choice(legend.values, (40, 601))
    check_majorities(write(values, legend), legend.nodata)


def test_one_pixel_in_nodata_shows_at_every_level_in_its_colour():
    values = np.zeros((1500, 1100), np.uint8)
    values[1499, 700] = 10
    levels = write(values, legend_of(1, 10))
    for number, (level,) in enumerate(levels):
        assert np.argwhere(level).tolist() == [[1499 >> number, 700 >> number]]
    with rasterio.open("m.tif", overview_level=2) as overview:
        assert overview.colormap(1)[10] == (10, 2, 3, 255)


@pytest.mark.parametrize("names", [(), ("a", "b", "c")])
@pytest.mark.parametrize("is_big", [False, True])
def test_scores_are_averaged_without_nodata_also_in_a_bigtiff(names, is_big, monkeypatch):
    monkeypatch.setattr(cog, "SPOOL_BYTES", 1000)
    if is_big:
        monkeypatch.setattr(cog, "MAX_CLASSIC_BYTES", 1000)
    rng = np.random.default_rng(0)
    values = rng.random((601, 515, len(names) or 1), np.float32)
    values[300:][rng.random((301, 515)) < 0.6] = np.nan
    levels = write(values, band_names=names)
    assert Path("m.tif").read_bytes()[2] == (43 if is_big else 42)
    for larger, smaller in itertools.pairwise(levels):
        under = np.ma.masked_invalid([squares(band, np.nan) for band in larger])
        np.testing.assert_allclose(smaller, under.mean(-1).filled(np.nan), rtol=1e-6)


def test_memory_does_not_grow_with_the_rows():
    strip = np.random.default_rng(0).integers(1, 3, (256, 4096), np.uint8)
    raster = Raster(Grid(40 * 256, 4096), legend_of(1, 2))
    tracemalloc.start()
    with create_raster(Path("m.tif"), raster) as append:
        for _ in range(40):
            append(strip)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * strip.nbytes + 3 * cog.SPOOL_BYTES < Path("m.tif").stat().st_size


@pytest.mark.parametrize("rows", [299, 301])
def test_a_wrong_number_of_rows_leaves_no_file(rows):
    raster = Raster(Grid(300, 5))
    with pytest.raises(ValueError, match="300 rows"), create_raster(Path("m.tif"), raster) as add:
        add(np.zeros((rows, 5), np.float32))
    assert not list(Path().iterdir())
