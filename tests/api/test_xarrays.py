"""An xarray in gives xarrays out, which line up with it, and can be written without loading it."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import rasterio

import elnas
from elnas import ElnasError
from elnas.scene import regions
from elnas.scene.schema import ClassInfo
from tests.helpers import UTM, ids_of, write_tiff
from tests.toys import IDS, toy_model, toy_scene

xarray = pytest.importorskip("xarray")
rioxarray = pytest.importorskip("rioxarray")

CUBE, LABELS = toy_scene()
CUBE[3, 4] = 0
NAMES = ["sugar beet", "<soil>", "wäter"]
SCORES = {"probabilities": True, "confidence": True, "novelty": True}


@pytest.fixture
def model():
    classes = [ClassInfo(id=i, name=n, color=(1, 2, 3)) for i, n in zip(IDS, NAMES, strict=True)]
    return elnas.load(toy_model(Path("model.onnx"), classes=classes))


@pytest.fixture
def array():
    with rioxarray.open_rasterio(write_tiff("scene.tif", CUBE, nodata=0, **UTM)) as opened:
        yield opened


@pytest.mark.parametrize("order", list(itertools.permutations(("band", "y", "x"))))
@pytest.mark.parametrize("step", [1, -1])
def test_the_layers_have_the_inputs_axes_in_its_order(model, array, order, step):
    given = array.isel(y=slice(None, None, step)).transpose(*order)
    found = model.predict(given, **SCORES)
    expected = model.predict(CUBE[::step], nodata=0, **SCORES)
    dims = tuple(dim for dim in order if dim != "band")
    assert [layer.dims for layer in found] == [dims, ("class_id", *dims), dims, dims]
    for layer, values in zip(found, expected, strict=True):
        np.testing.assert_array_equal(layer.transpose("y", "x", ...), values)
        assert layer.x.identical(given.x) and layer.y.identical(given.y)
        assert "band" not in layer.coords
    assert found.probabilities.class_name.values.tolist() == NAMES
    assert (found.probabilities.idxmax("class_id").fillna(0) == found.ids).all()


@pytest.mark.parametrize("order", [("band", "y", "x"), ("y", "x", "band")])
def test_rioxarray_writes_each_layer_as_elnas_does(model, array, order):
    model.predict("scene.tif", output="m.tif", **SCORES)
    for layer in model.predict(array.transpose(*order), **SCORES):
        layer.rio.to_raster("rio.tif")
        own = "m.tif" if layer.name == "ids" else f"m.{layer.name}.tif"
        with rasterio.open("rio.tif") as file, rasterio.open(own) as expected:
            for key in ("crs", "transform", "dtype", "count"):
                assert file.profile[key] == expected.profile[key]
            np.testing.assert_array_equal(file.nodata, expected.nodata)
            np.testing.assert_array_equal(file.read(), expected.read())


def test_a_crs_is_kept_under_any_name_or_made_from_an_attribute(model, array):
    bare = array.drop_vars("spatial_ref").drop_encoding()
    for given in (bare.rio.write_crs(32633, "utm"), bare.assign_attrs(crs="EPSG:32633")):
        assert model.predict(given).rio.crs.to_epsg() == 32633
        assert elnas.open(given).grid.crs.to_epsg() == 32633
    assert model.predict(bare).rio.crs is None


def test_a_time_step_and_other_coordinates_stay(model, array):
    day = np.datetime64("2026-05-01", "ns")
    given = array.expand_dims(time=[day]).assign_coords(height=(("y", "x"), LABELS))
    ids = model.predict(given.rename(y="line", x="sample"))
    assert (ids.dims, ids.time) == (("line", "sample"), day)
    assert np.array_equal(ids.height, LABELS)


def test_axes_without_known_names_are_read_as_an_arrays_are(model):
    ids = model.predict(xarray.DataArray(CUBE.transpose(2, 0, 1), {"v": range(30)}, list("tuv")))
    assert ids.dims == ("u", "v") and np.array_equal(ids.v, range(30))
    assert np.array_equal(ids, model.predict(CUBE))


def test_a_table_and_a_spectrum_keep_their_labels():
    model = elnas.load(toy_model(Path("model.onnx"), radius=0))
    table = xarray.DataArray(CUBE[0, ::10], {"piece": list("abc")}, ("piece", "band"))
    ids, probabilities = model.predict(table, probabilities=True)
    assert [ids.sel(piece=name).item() for name in "abc"] == list(IDS)
    assert probabilities.dims == ("piece", "class_id")
    one = model.predict(table.sel(piece="b"))
    assert (one.item(), one.piece.item()) == (3, "b")


def test_the_result_is_scored_by_name_and_serves_as_a_mask(model, array):
    found = model.predict(array, confidence=True, min_confidence=0.6)
    plain = elnas.Prediction(found.ids.values, confidence=found.confidence.values)
    expected = elnas.score(plain, LABELS, model=model)
    for options in ({}, {"model": model}, {"model": model, "scene": array}):
        score = elnas.score(found, LABELS, **options)
        assert (score.oa, score.macro_f1) == (expected.oa, expected.macro_f1)
    other_ids = dict(zip((2, 4, 8), NAMES, strict=True))
    assert elnas.score(found.ids, LABELS + 1, class_names=other_ids).oa == expected.oa
    masked = model.predict(array, mask=found.ids == 3)
    assert np.array_equal(masked > 0, found.ids == 3)
    elnas.sample(found.ids, "points.geojson", 30)


def test_a_south_up_result_is_placed_by_its_coordinates(model):
    cube, labels = (np.swapaxes(part, 0, 1) for part in toy_scene())  # the classes lie in rows
    with rioxarray.open_rasterio(write_tiff("scene.tif", cube, **UTM)) as array:
        turned = array.isel(y=slice(None, None, -1))
        model.predict(turned, output="m.tif")
        ids = model.predict(turned)
    write_tiff("labels.tif", labels, **UTM)
    assert elnas.score(ids, "labels.tif").oa == elnas.score("m.tif", "labels.tif").oa > 0.85


def test_the_result_survives_netcdf(model, array):
    ids = model.predict(array)
    ids.astype("int16").to_netcdf("ids.nc", engine="scipy")
    with xarray.open_dataarray("ids.nc", decode_coords="all", engine="scipy") as read:
        assert read.rio.crs == array.rio.crs
        assert np.array_equal(read.fillna(0), ids)


def test_a_lazy_file_stays_unloaded_and_is_never_replaced(model, array):
    model.predict("scene.tif", output="file.tif")
    model.predict(array, output="array.tif")
    assert not array.variable._in_memory
    with rasterio.open("array.tif") as file, rasterio.open("file.tif") as expected:
        assert file.profile == expected.profile
        assert np.array_equal(file.read(), expected.read())
    with pytest.raises(ElnasError, match=r"scene\.tif is an input"):
        model.predict(array, output="scene.tif", overwrite=True)


def test_dask_chunks_are_computed_a_few_at_a_time(model, array, monkeypatch):
    dask = pytest.importorskip("dask")
    monkeypatch.setattr(regions, "REGION_BYTES", 10_000)
    long = xarray.concat([array.drop_vars("y")] * 8, "y").load()
    sizes = []

    def compute(graph, keys, **options):
        found = dask.get(graph, keys, **options)
        sizes.append(sum(block.size for block in dask.core.flatten(found, (list, tuple))))
        return found

    with dask.config.set(scheduler=compute):
        model.predict(long.chunk(y=16, x=20), output="m.tif")
    assert np.array_equal(ids_of("m.tif").clip(0), model.predict(long))
    assert 0 < max(sizes) <= long.size / 4
