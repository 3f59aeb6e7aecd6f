"""What a file declares is honoured, or refused by name."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
import rasterio
import rasterio.shutil
from hypothesis import given
from hypothesis import strategies as st
from rasterio.warp import transform

from elnas.errors import ElnasError
from elnas.scene.opening import input_files, open_scene
from elnas.scene.options import ReadOptions
from elnas.scene.sampling.patches import LabelledPixels, read_training_windows
from tests.helpers import UTM, cli, coded_cube, refused, write_envi, write_tiff
from tests.scene import products
from tests.scene.products import PLACED, UNPLACED, centres, listed, write_product

CUBE = coded_cube()


def meta_of(source):
    with open_scene(source) as scene:
        return scene.meta


@pytest.mark.parametrize("name", PLACED | UNPLACED)
@pytest.mark.parametrize("shape", [(9, 7, 5), (6, 6, 6)])
def test_axes_wavelengths_and_place_are_the_declared_ones(name, shape):
    cube = coded_cube(*shape)
    with open_scene(write_product(name, cube)) as scene:
        assert np.array_equal(scene.read(), cube)
        assert np.array_equal(scene.read(slice(1, 4), slice(2, 5)), cube[1:4, 2:5])
        assert scene.meta.wavelengths == pytest.approx(centres(cube))
        if name in PLACED:
            assert scene.grid.crs.to_epsg() == 32633
            assert scene.grid.transform.almost_equals(UTM["transform"])
        else:
            assert scene.grid.transform is None


@pytest.mark.parametrize("name", PLACED | UNPLACED)
@given(share=st.floats(0, 0.999))
def test_a_truncated_product_is_read_right_or_refused(name, share):
    cube = coded_cube(20, 10, 5)
    path = write_product(name, cube)
    os.truncate(path, int(share * path.stat().st_size))
    try:
        with open_scene(path) as scene:
            assert np.array_equal(scene.read(), cube)
    except ElnasError as error:
        assert path.stem in str(error)


@pytest.mark.parametrize("classic", [False, True])
def test_a_projection_given_by_its_parameters_is_read(classic):
    mapping = {
        "grid_mapping_name": "transverse_mercator",
        "longitude_of_central_meridian": 15.0,
        "latitude_of_projection_origin": 0.0,
        "scale_factor_at_central_meridian": 0.9996,
        "false_easting": 500000.0,
        "false_northing": 0.0,
    }
    products.write_cf("x.nc", CUBE, classic=classic, mapping=mapping)
    moved = transform(meta_of("x.nc").grid.crs, UTM["crs"], [380_000], [5_800_000])
    assert np.ravel(moved) == pytest.approx([380_000, 5_800_000], abs=1)


@pytest.mark.parametrize("kind", ["NC", "NC4"])
@pytest.mark.parametrize("place", [UTM, {}])
def test_netcdf_as_gdal_writes_it_has_a_variable_for_each_band(kind, place):
    cube = coded_cube(9, 7, 12).astype(np.float32)
    rasterio.shutil.copy(write_tiff("x.tif", cube, **place), "x.nc", driver="netCDF", FORMAT=kind)
    with open_scene("x.nc") as scene:
        assert np.array_equal(scene.read(), cube)
        assert scene.grid.transform == place.get("transform")


def test_coordinates_that_are_not_on_the_earth_leave_the_rows_as_they_are():
    with h5py.File("x.nc", "w") as file:
        data = file.create_dataset("cube", data=CUBE)
        for axis, name in enumerate("yx"):
            file.create_dataset(name, data=0.5 * np.arange(CUBE.shape[axis])).make_scale(name)
            data.dims[axis].attach_scale(file[name])
    with open_scene("x.nc") as scene:
        assert np.array_equal(scene.read(), CUBE)
        assert scene.grid.transform is None


def test_pages_are_lines_where_only_that_fits_the_labels():
    write_product("pages.tif", CUBE.transpose(1, 2, 0))
    with open_scene("pages.tif", grid=(9, 7)) as scene:
        assert np.array_equal(scene.read(slice(2, 5), slice(1, 3)), CUBE[2:5, 1:3])


def test_uneven_coordinates_give_no_place_and_a_note():
    products.write_cf("x.nc", CUBE)
    with h5py.File("x.nc", "r+") as file:
        file["x"][3] += 20
    facts = cli("info x.nc --json")
    assert facts["transform"] is None
    assert "not evenly spaced" in facts["notes"][0]


def test_products_bring_widths_gains_and_bad_bands():
    tanager = meta_of(write_product("tanager.h5", CUBE))
    assert (tanager.fwhm.tolist(), tanager.bad_bands) == ([5.5] * 5, {1})
    assert meta_of(write_product("prisma.he5", CUBE)).scale * 65535 == pytest.approx(
        [1, 1, 2, 2, 2]
    )
    assert meta_of("prisma.he5:VNIR_Cube").wavelengths.tolist() == [420, 445]
    assert meta_of(write_product("ENMAP-SPECTRAL_IMAGE.TIF", CUBE)).scale.tolist() == [1e-4] * 5
    products.write_tanager("south.h5", CUBE, zone=-33)
    assert meta_of("south.h5").grid.crs.to_epsg() == 32733


def test_two_sets_of_band_variables_must_be_told_apart():
    with h5py.File(write_product("hypso.nc", CUBE), "r+") as file:
        file["products/rhot_1000"] = CUBE[:, :, 1]
        file["products/rhot_950"] = CUBE[:, :, 0]
    with pytest.raises(ElnasError, match=r"products/Lt, products/rhot.*hypso.nc:NAME"):
        open_scene("hypso.nc")
    with open_scene("hypso.nc:rhot") as scene:
        assert np.array_equal(scene.read(), CUBE[:, :, :2])
        assert scene.meta.wavelengths.tolist() == [950, 1000]


@pytest.mark.parametrize(
    ("letter", "northing", "code"),
    [("H", 6.1e6, 32755), ("T", 5e6, 32655), ("N", 5e6, 32655), ("S", 6.1e6, 32755)],
)
def test_a_latitude_letter_gives_the_hemisphere(letter, northing, code):
    extra = f"map info = {{UTM, 1, 1, 500000, {northing}, 30, 30, 55, {letter}, WGS-84}}"
    assert meta_of(write_envi("x.img", CUBE, extra=extra)).grid.crs.to_epsg() == code


def test_projection_info_and_reflectance_gains_are_honoured():
    extra = (
        "map info = {Albers, 1, 1, 1000, 2000, 30, 30, WGS-84}\n"
        "projection info = {9, 6378137, 6356752.3, 23, -96, 0, 0, 29.5, 45.5, WGS-84, Albers}\n"
        + listed("data reflectance gain values", [0.1, 0.2, 0.3, 0.4, 0.5])
        + listed("data reflectance offset values", [-1] * 5)
    )
    meta = meta_of(write_envi("x.img", CUBE, extra=extra))
    assert meta.grid.crs.to_dict()["lat_1"] == 29.5
    assert (meta.scale[4], meta.offset[0]) == (0.5, -1)


@pytest.mark.parametrize(
    ("field", "named"),
    [
        ("minor frame offsets = {2, 0}", "minor frame offsets"),
        ("major frame offsets = {2, 0}\ninterleave = bsq", "major frame offsets"),
        ("file compression = 2", "file compression"),
        ("map info = {UTM, 1, 1, 500000, 4000000, 30, 30, 14, S, WGS-84}", "North or South"),
    ],
)
def test_envi_structure_that_is_not_read_is_refused_by_name(field, named):
    with pytest.raises(ElnasError, match=named):
        open_scene(write_envi("x.img", CUBE, extra=field))


def test_padded_esri_rows_and_framed_streams_are_refused_by_name(toy):
    with write_product("esri.bil", CUBE).with_suffix(".hdr").open("a") as header:
        header.write("BANDROWBYTES 16\n")
    assert "BANDROWBYTES" in refused("info esri.bil")
    write_product("framed_bil.img", toy[0])
    assert "major frame offsets" in refused("infer - --header framed_bil.hdr --engine model.onnx")


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("upper.img", "/vsimem/upper.img", "not a file on this machine"),
        ("upper.img", "gone.img", "gone.img"),
        ("upper.img", "mosaic.vrt", "in itself"),
        ("upper.img", "markup.img", "not a raster file"),
        ('band="1"', 'band="1" subClass="VRTDerivedRasterBand"', "VRTDerivedRasterBand"),
        ("<SimpleSource>", "<PixelFunctionCode>1</PixelFunctionCode><SimpleSource>", "PixelFunc"),
        ("<SimpleSource>", '<SimpleSource SourceFilename="lower.img">', "only a VRT that"),
    ],
)
def test_a_vrt_may_only_arrange_local_rasters(old, new, named):
    path = write_product("mosaic.vrt", CUBE)
    Path("markup.img").write_text("<GDAL_WMS></GDAL_WMS>")
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(ElnasError, match=named):
        open_scene(path)


def test_the_sources_of_a_vrt_are_inputs_and_may_not_be_short():
    path = write_product("mosaic.vrt", CUBE)
    assert Path("lower.hdr") in input_files(path)
    os.truncate("lower.img", 300)
    with pytest.raises(ElnasError, match=r"lower\.img holds 300 bytes"):
        open_scene(path)


def test_the_corn_kernels_references_give_the_reflectance_that_numpy_computes(reference):
    Path("capture").mkdir()
    arrays = []
    for pattern, name in (
        ("4-22*", "corn"),
        ("dark*", "DARKREF_corn"),
        ("white*", "WHITEREF_corn"),
    ):
        for file in (reference / "scenes/corn_kernel").glob(pattern):
            Path("capture", name + file.suffix).symlink_to(file)
        values = np.fromfile(f"capture/{name}.raw", "<u2").reshape(31, 580, 43)
        arrays.append(values.transpose(0, 2, 1).astype(float))
    raw, dark, white = arrays
    expected = (raw - dark.mean(0)) / (white.mean(0) - dark.mean(0))
    places = np.argwhere(np.ones((31, 43)))
    pixels = LabelledPixels("capture", ReadOptions(), (31, 43), places, places[:, 0] % 2)
    windows, bands = read_training_windows([pixels], 0)
    assert len(bands.used) == 580
    assert np.abs(windows.centres.reshape(expected.shape) - expected).max() < 1e-5
