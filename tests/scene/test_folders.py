"""Folders: a file for each band is one scene, and anything else is a list of scenes."""

from pathlib import Path

import numpy as np
import pytest
import rasterio

from elnas.errors import ElnasError
from elnas.scene import folders
from elnas.scene.folders import scenes_in
from elnas.scene.opening import input_files, open_scene
from tests.helpers import cli, write_envi

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

DRIVERS = {".jp2": "JP2OpenJPEG", ".png": "PNG", ".bmp": "BMP"}
RGB = np.zeros((12, 18, 3), "u1")
CUBE = np.ones((12, 18, 5), "u2")


def plane(band, step=1):
    """Return values that encode the band, the row and the column."""
    rows, cols = np.indices((12 // step, 18 // step))
    return (1000 * band + 20 * rows + cols + 1).astype("u2")


def write(path, values, pixel=None, west=500_000, north=5_000_000, units=None, **profile):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    values = np.atleast_3d(values)
    rows, cols, count = values.shape
    if pixel:
        profile |= {"crs": "EPSG:32633"}
        profile |= {"transform": rasterio.Affine(pixel, 0, west, 0, -pixel, north)}
    if path.suffix == ".jp2":
        profile |= {"reversible": True, "quality": 100}
    driver = DRIVERS.get(path.suffix, "GTiff")
    with rasterio.open(path, "w", driver, cols, rows, count, dtype=values.dtype, **profile) as file:
        file.write(values.transpose(2, 0, 1))
        if units:
            file.scales, file.offsets = [units[0]], [units[1]]
    return path


def test_a_sentinel_product_is_one_scene_on_its_finest_grid():
    steps = {"B01": 6, "B02": 1, "B08": 1, "B8A": 2, "B09": 6, "B11": 2}
    granule = Path("S2.SAFE/GRANULE/L2A_T33UUP_A01_20230101T100000")
    for step in (1, 2, 6):
        name = f"{granule}/IMG_DATA/R{10 * step}m/T33UUP_20230101T100000_%s_{10 * step}m.jp2"
        write(name % "TCI", RGB[::step, ::step], 10 * step)
        write(name % "SCL", plane(0, step), 10 * step)
        for number, band in enumerate(steps):
            if steps[band] <= step:
                write(name % band, plane(number, step), 10 * step)
    for band in ("B01", "B02"):
        write(granule / f"QI_DATA/MSK_DETFOO_{band}.jp2", plane(0), 10)
    offsets = "".join(
        f'<BOA_ADD_OFFSET band_id="{k}">-{1000 + k}</BOA_ADD_OFFSET>' for k in range(13)
    )
    Path("S2.SAFE/MTD_MSIL2A.xml").write_text(f"<Product>{offsets}</Product>")
    planes = [np.kron(plane(k, s), np.ones((s, s))) for k, s in enumerate(steps.values())]
    for folder in (Path("S2.SAFE"), granule / "IMG_DATA"):
        assert scenes_in(folder) == [folder]
        with open_scene(folder) as scene:
            assert scene.meta.band_names == tuple(steps)
            assert scene.grid.transform.a == 10
            assert scene.meta.offset.tolist() == [-1000, -1001, -1007, -1008, -1009, -1011]
            assert scene.meta.nodata == 0
            assert np.array_equal(scene.read(), np.dstack(planes))
            assert np.array_equal(
                scene.read(slice(5, 8), slice(7, 13)), np.dstack(planes)[5:8, 7:13]
            )
        assert len(input_files(folder)) == len(steps) + 1


def test_landsat_has_the_units_of_its_own_level_and_no_quality_bands():
    product = "l8/LC08_L2SP_190024_20230101_02_T1"
    for name in ("SR_B1", "SR_B2", "ST_B10", "QA_PIXEL", "SR_QA_AEROSOL", "ST_QA"):
        write(f"{product}_{name}.TIF", plane(len(name)), 30, nodata=0)
    lines = [f"REFLECTANCE_MULT_BAND_{k} = 2.75e-05\nREFLECTANCE_ADD_BAND_{k} = -0.2" for k in "12"]
    lines += ["TEMPERATURE_MULT_BAND_ST_B10 = 0.0034", "TEMPERATURE_ADD_BAND_ST_B10 = 149.0"]
    lines += ["RADIANCE_MULT_BAND_10 = 3.3E-04", "REFLECTANCE_MULT_BAND_1 = 2.0000E-05"]
    Path(f"{product}_MTL.txt").write_text("\n".join(lines))
    with open_scene("l8") as scene:
        assert scene.meta.band_names == ("B1", "B2", "B10")
        assert scene.meta.scale.tolist() == [2.75e-5, 2.75e-5, 0.0034]
        assert scene.meta.offset.tolist() == [-0.2, -0.2, 149]


def test_each_file_keeps_its_nodata_units_and_extent():
    write("b/B1.tif", plane(1), 10, nodata=1001, units=(2, 5))
    write("b/B2.tif", plane(2, 2), 20, west=500_010, nodata=2022, units=(3, 7))
    with open_scene("b") as scene:
        values = scene.read()
        assert (scene.meta.scale.tolist(), scene.meta.offset.tolist()) == ([2, 3], [5, 7])
    assert np.argwhere(np.isnan(values[:, :, 0])).tolist() == [[0, 0]]
    assert np.isnan(values[:, 0, 1]).all()
    assert np.array_equal(values[2, 1:6, 1], [2021, 2021, np.nan, np.nan, 2023], equal_nan=True)


@pytest.mark.parametrize(
    ("pattern", "bands", "wavelengths"),
    [
        ("IMG_0001_{}.tif", range(1, 6), None),
        ("balloons_ms_{:02}.png", range(1, 12), None),
        ("{}.png", range(8, 12), None),
        ("leaf_{}nm.png", (950, 1000, 1001), [950, 1000, 1001]),
        ("leaf_{}.tif", (450, 550, 1050), [450, 550, 1050]),
        ("green_farm_{}.tif", ("blue", "green", "red", "red edge", "nir"), None),
        ("DJI_0001_MS_{}.TIF", ("G", "R", "RE", "NIR"), None),
        ("2020_Sentinel-2_L2A_{}_(Raw).tiff", ("B08", "B8A", "B09", "B11"), None),
    ],
)
def test_bands_come_in_natural_order(pattern, bands, wavelengths):
    files = [write(Path("b", pattern.format(name)), plane(k)) for k, name in enumerate(bands)]
    write("b/preview_RGB.bmp", RGB)
    write("b/labels.png", plane(0))
    Path("b", f"._{files[0].name}").write_text("Finder's notes")
    with open_scene("b") as scene:
        assert np.array_equal(scene.read(), np.dstack([plane(k) for k in range(len(bands))]))
        assert np.array_equal(scene.meta.wavelengths, wavelengths)
        assert not scene.meta.notes
    assert input_files("b") == files


def test_a_band_whose_name_is_not_understood_is_pointed_out():
    for name in ("red", "nir", "thermal"):
        write(f"b/plot_{name}.tif", plane(1))
    with open_scene("b") as scene:
        assert scene.meta.band_names == ("red", "nir")
        assert "plot_thermal.tif" in scene.meta.notes[0]


def test_refusals_name_the_cause():
    for number in (1, 2):
        for band in (1, 2, 3):
            write(f"flight/IMG_000{number}_{band}.tif", plane(band))
        write(f"tiles/tile_B{number}.tif", CUBE, 10, west=180 * number)
        write(f"grey/tile_{number}.tif", plane(1), 10, west=180 * number)
        write(f"apart/B{number}.tif", plane(1), 10, west=180 * number)
        write(f"sizes/IMG_{number}.tif", plane(1)[number:])
    Path("empty").mkdir()
    causes = {"flight": "band files of 2 captures", "tiles": "holds 2 scenes", "empty": "no scene"}
    causes |= {"grey": "holds 2 scenes", "apart": "same area", "sizes": "10 x 18 pixels"}
    for folder, cause in causes.items():
        with pytest.raises(ElnasError, match=cause):
            open_scene(folder)


def test_a_folder_of_scenes_lists_each_once():
    for name in ("t10.tif", "t9.tif", "t9.map.probabilities.tif", ".t1.tif", "maps/t9.map.tif"):
        write(Path("all", name), CUBE)
    for name in ("mask_1.tif", "mask_2.tif", "t9.map.tif", "s2/B1.tif", "s2/B2.tif"):
        write(Path("all", name), plane(1))
    for name in ("all/masks/t9.png", "all/masks/t10.png"):
        write(name, plane(1))
    write("all/t9.png", RGB)
    with rasterio.open(write("all/scores.tif", CUBE), "r+") as file:
        file.update_tags(elnas_radius="0")
    Path("all/belt/capture").mkdir(parents=True)
    for name in ("a.img", "DARKREF_a.raw", "belt/capture/b.raw", "belt/capture/DARKREF_b.raw"):
        write_envi(Path("all", name), CUBE)
    for name in ("t9.tif.aux.xml", "t9.hdr", "list.csv", "notes.txt", "u.tif"):
        Path("all", name).write_text("not a raster")
    names = [path.name for path in scenes_in(Path("all"))]
    assert names == ["a.hdr", "belt", "s2", "t9.tif", "t10.tif", "u.tif"]


@pytest.mark.parametrize(
    ("cubes", "beside", "values"),
    [
        (["s1", "s2"], ["s2.tif"], plane(1)),
        (["s1", "s2"], ["s1.tif", "s2.tif"], RGB),
        (["s1", "s2"], ["s1_RGB.tif", "s2_RGB.tif"], RGB),
        (["s1", "s2"], ["red.tif", "nir.tif"], plane(1)),
        (["s1", "s2"], ["chm/chm_1.tif", "chm/chm_2.tif"], plane(1)),
        (["tray_B1", "tray_B2"], ["tray_B1_mask.png", "tray_B2_mask.png"], plane(1)),
        (["apple_green", "apple_red"], ["apple_green.png", "apple_red.png"], plane(1)),
    ],
)
def test_what_lies_beside_cubes_neither_hides_nor_joins_them(cubes, beside, values):
    Path("f").mkdir()
    for name in cubes:
        write_envi(f"f/{name}.raw", CUBE)
    for name in beside:
        write(f"f/{name}", values)
    assert [path.name for path in scenes_in(Path("f"))] == [f"{name}.hdr" for name in cubes]


def test_chips_are_listed_without_opening_each(monkeypatch):
    content = write("chips/chip_0_0.tif", CUBE).read_bytes()
    for number in range(200):
        Path(f"chips/chip_{number // 10}_{number % 10}.tif").write_bytes(content)
    opened = []
    open_file = folders.open_file
    monkeypatch.setattr(folders, "open_file", lambda *args: opened.append(1) or open_file(*args))
    assert len(scenes_in(Path("chips"))) == 200
    assert len(opened) <= 3


def test_one_band_is_not_listed_as_labels():
    noise = np.random.default_rng(0).integers(1, 200, (12, 18), "u1")
    for name, values in {"B1": RGB[:, :, 0], "B2": RGB[:, :, 0], "grey": noise}.items():
        write(f"{name}.tif", values)
    write("fields.tif", np.kron(noise, np.ones((3, 3), "u1")))
    kinds = [cli(f"info {name}.tif --json")["kind"] for name in ("B1", "grey", "fields")]
    assert kinds == ["scene", "scene", "labels"]
