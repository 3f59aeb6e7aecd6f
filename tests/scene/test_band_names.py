"""Bands with names are all read, and are matched by name in any order."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import netcdf_file

import elnas
from elnas.errors import ElnasError
from elnas.scene.band_names import band_keys
from elnas.scene.formats.spectra_tables import is_spectra_table
from tests.helpers import UTM, cli, coded_cube, write_envi, write_tiff
from tests.scene import products
from tests.toys import toy_scene

SENTINEL = ["B2", "B3", "B4", "B8", "B8A", "B11"]
COMMON = ["blue", "green", "red", "nir", "swir16", "swir22"]
CUBE, LABELS = toy_scene(bands=6)
QUICK = {"model": "mkl", "radius": 0, "max_per_class": 20}


def named_tiff(cube, names, path="named.tif"):
    with rasterio.open(write_tiff(path, cube, **UTM), "r+") as file:
        file.descriptions = names
    return path


def named_envi(cube, names):
    return write_envi("named.img", cube, extra=f"band names = {{{', '.join(names)}}}")


def named_variables(cube, names):
    with netcdf_file("named.nc", "w") as file:
        for axis, size in zip("tyx", (1, *cube.shape[:2]), strict=True):
            file.createDimension(axis, size)
        for band, name in enumerate(names):
            file.createVariable(name, "i2", ("t", "y", "x"))[:] = cube[None, :, :, band]
    return "named.nc"


def named_array(cube, names):
    xarray = pytest.importorskip("xarray")
    return xarray.DataArray(cube.transpose(2, 0, 1), {"band": names}, ("band", "y", "x"))


def named_table(cube, names, classes=None):
    rows = [[*names], *(map(str, spectrum) for spectrum in cube.reshape(-1, len(names)))]
    if classes is not None:
        rows = [[*row, str(key)] for row, key in zip(rows, ["label", *classes], strict=True)]
    Path("named.csv").write_text("\n".join(map(",".join, rows)))
    return "named.csv"


FORMS = [named_tiff, named_envi, named_variables, named_array, named_table]


@pytest.fixture(scope="module", params=[SENTINEL, COMMON], ids=["Sentinel-2", "common"])
def trained(request, tmp_path_factory):
    path = named_tiff(CUBE, request.param, tmp_path_factory.mktemp("names") / "scene.tif")
    return request.param, elnas.fit(path, LABELS, **QUICK)


@pytest.mark.trains
@pytest.mark.parametrize("form", FORMS)
@given(order=st.permutations(range(6)))
def test_any_order_gives_the_same_map(trained, form, order):
    names, model = trained
    found = model.predict(form(CUBE[:, :, order], [names[band] for band in order]))
    assert np.array_equal(np.ravel(found), model.predict(CUBE).ravel())


@pytest.mark.trains
def test_more_bands_are_passed_over_and_a_missing_one_is_named(trained):
    names, model = trained
    wider = named_tiff(np.dstack([CUBE[:, :, :1] // 2, CUBE]), [names[0][0] + "1", *names])
    assert np.array_equal(model.predict(wider), model.predict(CUBE))
    with pytest.raises(ElnasError, match=f"also needs {names[4]}"):
        model.predict(named_tiff(CUBE, [*names[:4], "B9", names[5]]))


@pytest.mark.trains
def test_a_tools_own_names_and_names_of_another_kind_go_by_position(trained, caplog):
    _, model = trained
    for names in ([f"Band {band}" for band in range(1, 7)], list("uvwxyz")):
        assert np.array_equal(model.predict(named_envi(CUBE, names)), model.predict(CUBE))
    assert "no band is called as the model's are" in caplog.text


@pytest.mark.trains
@pytest.mark.parametrize("names", [SENTINEL, COMMON])
def test_a_table_trains_on_every_named_band(names):
    model = elnas.fit(named_table(CUBE, names, LABELS.ravel()), **QUICK)
    assert model.card.bands.names == tuple(names)
    assert np.array_equal(model.predict(named_tiff(CUBE[:, :, ::-1], names[::-1])), LABELS)


@pytest.mark.parametrize("names", [["B02", "B03", "B04", "B08", "B8A", "B11"], COMMON])
def test_every_variable_is_a_band_or_is_named(names):
    path = named_variables(np.dstack([CUBE[:, :, ::-1], LABELS]), [*names[::-1], "SCL"])
    assert np.array_equal(elnas.open(path).read(), CUBE)
    found = cli("info --json", path)
    assert found["band_names"] == names
    assert found["notes"] == ["these variables are not read as bands: SCL"]


def test_names_are_compared_without_what_all_of_them_share():
    assert band_keys(["S2_2021_B02", "S2_2021_B8A"]) == band_keys(["b2", "B8a"]) == ["2", "8a"]
    assert band_keys(["Band_1", "Band_10"]) == ["1", "10"]


def test_wyverns_names_are_wavelengths_and_counters_are_not():
    names = [f"Band_{nm}" for nm in range(420, 900, 80)]
    assert elnas.open(named_tiff(CUBE, names)).wavelengths.tolist() == list(range(420, 900, 80))
    names = [f"Band_{number}" for number in range(301, 307)]
    assert elnas.open(named_tiff(CUBE, names)).wavelengths is None


def test_pace_has_the_wavelengths_of_its_cube_and_not_of_its_instrument():
    with h5py.File("pace.nc", "w") as file:
        file["sensor_band_parameters/wavelength"] = np.linspace(315, 2260, 40)
        file["sensor_band_parameters/wavelength_3d"] = products.centres(CUBE)
        data = file.create_dataset("geophysical_data/Rrs", data=CUBE)
        for axis, name in enumerate(("number_of_lines", "pixels_per_line", "wavelength_3d")):
            file.create_dataset(name, (CUBE.shape[axis],), "f4").make_scale(name)
            data.dims[axis].attach_scale(file[name])
    assert np.array_equal(elnas.open("pace.nc").wavelengths, products.centres(CUBE))


def test_desis_keeps_its_band_widths():
    write_tiff("DESIS-SPECTRAL_IMAGE.tif", CUBE)
    band = "<band><wavelengthCenterOfBand>{}</wavelengthCenterOfBand>"
    band += "<wavelengthWidthOfBand>3.5</wavelengthWidthOfBand></band>"
    bands = "".join(band.format(nm) for nm in range(500, 506))
    Path("DESIS-METADATA.xml").write_text(
        f"<doc><bandCharacterisation>{bands}</bandCharacterisation></doc>"
    )
    assert elnas.open("DESIS-SPECTRAL_IMAGE.tif").meta.fwhm.tolist() == [3.5] * 6


@pytest.mark.parametrize("step", [-30, 30], ids=["north up", "south up"])
@pytest.mark.parametrize("order", [("band", "y", "x"), ("y", "x", "band"), ("x", "band", "y")])
def test_an_xarray_is_read_by_the_names_of_its_axes(order, step):
    xarray = pytest.importorskip("xarray")
    cube = coded_cube(5, 5, 5)
    coordinates = {
        "y": 5_800_000 + step * (np.arange(5) + 0.5),
        "x": 380_000 + 30 * (np.arange(5) + 0.5),
        "wavelength": ("band", products.centres(cube)),
        "spatial_ref": ((), 0, {"crs_wkt": rasterio.CRS.from_epsg(32633).to_wkt()}),
    }
    array = xarray.DataArray(cube, coordinates, ("y", "x", "band"), attrs={"_FillValue": 7})
    scene = elnas.open(array.transpose(*order))
    assert np.array_equal(scene.read(), cube)
    assert np.array_equal(scene.wavelengths, products.centres(cube))
    assert (scene.meta.nodata, scene.grid.crs.to_epsg()) == (7, 32633)
    assert scene.grid.transform == rasterio.Affine(30, 0, 380_000, 0, step, 5_800_000)


@pytest.mark.trains
def test_an_xarray_trains_with_labels_of_either_kind():
    xarray = pytest.importorskip("xarray")
    array = named_array(CUBE, SENTINEL)
    for labels in (LABELS, xarray.DataArray(LABELS[None], dims=("band", "y", "x"))):
        assert np.array_equal(elnas.fit(array, labels, **QUICK).predict(array), LABELS)
    with pytest.raises(ElnasError, match="is an xarray"):
        elnas.fit(array, LABELS, **QUICK).stream(array)
    elnas.run(array, LABELS, output="out", workers=2, **QUICK)
    assert np.array_equal(elnas.open("out/map.tif")[:, :, 0], LABELS)


def test_the_colour_of_a_survey_point_is_no_spectrum():
    Path("points.csv").write_text("x,y,class,red,green,blue\n1,2,crop,9,200,9\n3,4,soil,99,80,9\n")
    assert not is_spectra_table("points.csv")
