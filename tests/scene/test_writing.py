import resource
from pathlib import Path

import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.crs import CRS

from elnas.errors import ElnasError
from elnas.scene.base import Grid
from elnas.scene.formats.writers.create import Raster, create_raster, write_raster
from elnas.scene.labels.legend import Legend
from elnas.scene.labels.reading import read_ids
from elnas.scene.schema import ClassInfo
from tests.helpers import UTM

NAMES = ["<b>&amp;", "a{b}, c; d", "=1+1 é"]
GRID = Grid(300, 20, CRS.from_string(UTM["crs"]), UTM["transform"])


def write(name, ids=(1, 10, 14)):
    classes = (
        ClassInfo(id=i, name=n, color=(k, 2, 3))
        for k, (i, n) in enumerate(zip(ids, NAMES, strict=True))
    )
    legend = Legend(tuple(classes), marks_unknown=True)
    values = np.random.default_rng(0).choice(legend.values, GRID.shape)
    with create_raster(Path(name), Raster(GRID, legend, {"elnas_radius": "4"})) as append:
        for part in np.array_split(values, 7):
            append(part)
    return legend, values


@pytest.mark.parametrize("name", ["m.tif", "m.img", "m.hdr", "m.mat", "m.png"])
def test_a_map_reads_back_with_its_names_and_notes(name):
    legend, values = write(name)
    ids, meta = read_ids(name, keep_zero=True)
    assert np.array_equal(ids, values)
    assert meta.names == {**dict(zip((1, 10, 14), NAMES, strict=True)), legend.unknown: "unknown"}
    assert meta.tags["elnas_radius"] == "4"
    assert not list(Path().glob(".*part*"))


def test_npy_is_what_numpy_reads():
    assert np.array_equal(write("m.npy")[1], np.load("m.npy"))


@pytest.mark.parametrize("name", ["m.tif", "m.img"])
def test_gdal_finds_place_palette_and_nodata(name):
    write(name)
    with rasterio.open(name) as file:
        assert (file.crs.to_epsg(), file.transform, file.nodata) == (32633, UTM["transform"], 0)
        assert file.colormap(1)[10][:3] == (1, 2, 3)
        assert name == "m.img" or (file.profile["tiled"] and file.compression.name == "deflate")


@pytest.mark.parametrize(
    ("ids", "dtype", "nodata"),
    [((0, 1, 2), "uint8", 255), ((1, 2, 255), "uint16", 0), ((1, 2, 70000), "uint32", 0)],
)
def test_nodata_and_unknown_differ_from_every_class(ids, dtype, nodata):
    legend, values = write("m.tif", ids)
    with rasterio.open("m.tif") as file:
        assert (file.dtypes[0], file.nodata) == (dtype, nodata)
        assert np.array_equal(file.read(1), values)
    assert len(set(legend.values.tolist())) == 5


def test_a_png_of_wide_ids_is_a_picture():
    legend, values = write("m.png", (1, 2, 300))
    with pytest.warns(rasterio.errors.NotGeoreferencedWarning), rasterio.open("m.png") as file:
        assert np.array_equal(file.read().transpose(1, 2, 0), legend.paint(values))


def test_a_rotated_grid_a_custom_crs_and_long_names_are_kept():
    crs = CRS.from_proj4("+proj=laea +lat_0=52 +lon_0=11 +ellps=GRS80")
    grid = Grid(3, 300, crs, UTM["transform"] * Affine.rotation(30))
    names = {number: f"species {number} " + "x" * 90 for number in range(1, 600)}
    legend = Legend(tuple(ClassInfo(id=i, name=n, color=(1, 2, 3)) for i, n in names.items()))
    write_raster(Path("m.tif"), Raster(grid, legend), np.ones(grid.shape))
    Path("m.tif.aux.xml").unlink()
    meta = read_ids("m.tif")[1]
    assert (meta.grid.crs, meta.grid.transform, meta.names) == (crs, grid.transform, names)


def test_gdal_can_edit_a_map_in_place():
    values = write("m.tif")[1]
    values[:, :9] = 1
    with rasterio.open("m.tif", "r+") as file:
        file.write(values, 1)
        file.crs = "EPSG:25833"
    ids, meta = read_ids("m.tif", keep_zero=True)
    assert np.array_equal(ids, values) and meta.grid.crs.to_epsg() == 25833


@pytest.mark.parametrize("names", [(), ("a", "b")])
@pytest.mark.parametrize("share", [0.01, 0.6, 0.999])
def test_a_full_disk_is_named_and_keeps_the_earlier_layer(names, share):
    raster = Raster(Grid(700, 600), band_names=names)
    values = np.random.default_rng(0).random(raster.shape)
    write_raster(Path("m.tif"), raster, values)
    before = Path("m.tif").read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * len(before)), limits[1]))
    try:
        with pytest.raises(ElnasError, match=r"m\.tif could not be written: .* Is the disk full"):
            write_raster(Path("m.tif"), raster, values)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_bytes() for path in Path().iterdir()] == [before]
