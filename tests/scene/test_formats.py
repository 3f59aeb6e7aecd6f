import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

import elnas
from elnas.errors import ElnasError
from elnas.scene import regions
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.opening import open_raster, open_scene
from elnas.scene.options import ReadOptions
from tests.helpers import WRITERS, coded_cube, write_as, write_envi, write_tiff


def read(source, options=None, **hints):
    with open_scene(source, options, **hints) as scene:
        return np.array(scene.read())


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("shape", [(9, 7, 5), (6, 6, 6), (1, 7, 5)])
def test_every_format_reads_by_window(name, shape):
    cube = coded_cube(*shape)
    with open_scene(write_as(name, cube)) as scene:
        assert np.array_equal(scene.read(), cube)
        assert np.array_equal(scene.read(slice(0, 4), slice(2, 5)), cube[:4, 2:5])


def test_real_samples_read_to_their_values(reference):
    samples = json.loads((reference / "formats/expected.json").read_text())["files"]
    cubes = {name: facts for name, facts in samples.items() if "sum" in facts}
    assert len(cubes) >= 15
    for name, facts in cubes.items():
        source = f"{reference / 'formats' / name}" + (
            f":{facts['variable']}" if "variable" in facts else ""
        )
        with open_raster(source, OpenHints("any")) as scene:
            values = scene.read()
            assert scene.shape == (facts["rows"], facts["cols"], facts["bands"]), name
            assert np.nansum(values, dtype=float) == pytest.approx(facts["sum"], rel=1e-6), name
            assert values[tuple(facts["probe"]["index"])] == pytest.approx(facts["probe"]["value"])
            if facts.get("epsg"):
                assert scene.grid.crs.to_epsg() == facts["epsg"], name


@pytest.mark.parametrize(
    ("data", "header", "given_as"),
    [
        ("x.img", "x.hdr", "x.hdr"),
        ("x.img", "x.img.hdr", "x.img.hdr"),
        ("x.raw", "x.hdr", "x.raw"),
        ("x", "x.hdr", "x"),
        ("X.IMG", "X.HDR", "X.HDR"),
        ("vol à l'été.bil", "vol à l'été.hdr", "vol à l'été.bil"),
    ],
)
def test_envi_opens_by_header_or_data(data, header, given_as):
    write_envi("t.img", coded_cube()).rename(data)
    Path("t.hdr").rename(header)
    assert np.array_equal(read(given_as), coded_cube())


def test_envi_header_as_vendors_write_it():
    Path("x.img").write_bytes(bytes(16) + coded_cube().astype(">u2").tobytes())
    Path("x.hdr").write_bytes(
        b"ENVI\r\n; a comment\r\nSAMPLES=7\r\nLines   = 9\r\nBANDS = 5\r\nsensor type =\r\n"
        b"Data Type = 12\r\ninterleave = BIP\r\nbyte order = 1\r\nheader offset = 16\r\n"
        b"bbl = {1, 1., 0.0,\r\n 1.0, 0}\r\nwavelength = {0.4, 0.5, 0.45, 0.6, 0.7}\r\n"
    )
    with open_scene("x.hdr") as scene:
        assert np.array_equal(scene.read(), coded_cube())
        assert scene.meta.bad_bands == {2, 4}
        assert scene.meta.wavelengths.tolist() == [400, 500, 450, 600, 700]


def test_short_envi_is_refused_with_both_sizes():
    os.truncate(write_envi("x.img", coded_cube()), 600)
    with pytest.raises(ElnasError, match=r"600 bytes.*630"):
        open_scene("x.img")


@pytest.mark.parametrize("field", ["samples = 999999", "bands = 5000", "lines = 99999999"])
def test_a_huge_header_is_refused_before_any_allocation(field):
    with pytest.raises(ElnasError, match=r"limits|describes"):
        open_scene(write_envi("x.img", coded_cube(), extra=field))


def test_several_cubes_are_listed_and_can_be_named():
    savemat("x.mat", {"a": coded_cube(), "b": 2 * coded_cube(), "gt": np.ones((9, 7))})
    with pytest.raises(ElnasError, match=r"a \(9, 7, 5\), b \(9, 7, 5\).*x.mat:NAME"):
        open_scene("x.mat")
    assert np.array_equal(read("x.mat:b"), 2 * coded_cube())


def test_bands_first_is_settled_by_the_model_or_the_labels_or_refused():
    np.save("x.npy", coded_cube().transpose(2, 0, 1))
    assert np.array_equal(read("x.npy", bands=5), coded_cube())
    assert np.array_equal(read("x.npy", grid=(9, 7)), coded_cube())
    np.save("x.npy", coded_cube(9, 5, 5).transpose(2, 0, 1))
    with pytest.raises(ElnasError, match="--layout"):
        open_scene("x.npy", bands=5)


def test_a_matrix_of_spectra_needs_its_shape():
    savemat("x.mat", {"Y": coded_cube().reshape(63, 5, order="F").T})
    with pytest.raises(ElnasError, match=r"\(5, 63\).*--shape"):
        open_scene("x.mat")
    assert np.array_equal(read("x.mat", ReadOptions(shape="9x7")), coded_cube())


@pytest.mark.parametrize("name", WRITERS)
@given(share=st.floats(0, 0.999))
def test_a_truncated_file_is_read_right_or_refused(name, share):
    cube = coded_cube(40, 20, 5)
    path = write_as(name, cube)
    os.truncate(path, int(share * path.stat().st_size))
    try:
        assert np.array_equal(read(path), cube)
    except ElnasError as error:
        assert name.split(".")[0] in str(error)


@pytest.mark.parametrize("name", WRITERS)
def test_a_corrupt_header_gives_the_whole_scene_or_an_error(name):
    cube, rng, outcomes = coded_cube(40, 20, 5), np.random.default_rng(0), []
    for _ in range(40):
        path = write_as(name, cube)
        header = path.with_suffix(".hdr") if name.endswith(".img") else path
        content = bytearray(header.read_bytes())
        start = 512 * (name in ("v73.mat", "chunked.mat"))
        content[start + rng.integers(min(len(content), 128))] = rng.integers(256)
        header.write_bytes(content)
        try:
            outcomes.append(read(path, grid=(40, 20), bands=5).shape)
        except ElnasError:
            outcomes.append(cube.shape)
    assert set(outcomes) == {cube.shape}


@given(
    name=st.sampled_from(["tiles.tif", "strips.tif", "chunked.mat", "bsq.img", "bil.img"]),
    rows=st.integers(2, 50),
    cols=st.integers(2, 50),
    radius=st.integers(0, 5),
    height=st.integers(1, 30),
)
def test_regions_cover_a_scene_once_with_their_halo(monkeypatch, name, rows, cols, radius, height):
    monkeypatch.setattr(regions, "REGION_BYTES", 1500)
    cube, covered = coded_cube(rows, cols, 3), np.zeros((rows, cols), int)
    with open_scene(write_as(name, cube)) as scene:
        for down, across, source in regions.regions(scene, radius, height):
            covered[down, across] += 1
            halo = tuple(slice(max(s.start - radius, 0), s.stop + radius) for s in (down, across))
            assert np.array_equal(source.read(*halo), cube[halo])
    assert (covered == 1).all()


@pytest.mark.parametrize("is_compressed", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "i8", "f4", "f8"])
def test_a_mat_v5_cube_among_other_variables_is_read_as_scipy_reads_it(dtype, is_compressed):
    cube = coded_cube().astype(dtype)
    others = {"note": "text", "about": {"a": [1, 2]}, "c": cube, "gt": np.ones((9, 7))}
    savemat("x.mat", others, do_compression=is_compressed)
    assert read("x.mat").dtype == cube.dtype
    assert np.array_equal(read("x.mat"), cube)
    savemat("z.mat", {"z": cube + 1j}, do_compression=is_compressed)
    with pytest.raises(ElnasError, match="complex"):
        open_scene("z.mat")


def test_whole_doubles_that_matlab_stores_as_integers_stay_doubles():
    savemat("x.mat", {"cube": coded_cube()})
    content = bytearray(Path("x.mat").read_bytes())
    content[144] = 6  # the array's class
    Path("x.mat").write_bytes(content)
    values = elnas.open("x.mat").read()
    assert values.dtype == np.float64
    assert np.array_equal(values, coded_cube())


@pytest.mark.parametrize("profile", [{}, {"tiled": True, "blockxsize": 16, "blockysize": 16}])
@pytest.mark.parametrize("more", [{}, {"endianness": "big"}, {"nbits": 15}, {"sparse_ok": True}])
def test_uncompressed_tiffs_are_read_by_any_window(profile, more):
    cube = coded_cube(30, 20)
    cube[:16] *= "sparse_ok" not in more
    with open_scene(write_tiff("x.tif", cube, **profile, **more)) as scene:
        assert np.array_equal(scene.read(), cube)
        assert np.array_equal(scene.read(slice(3, 19), slice(15, 18)), cube[3:19, 15:18])
