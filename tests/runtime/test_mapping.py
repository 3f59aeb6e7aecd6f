from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from elnas.errors import ElnasError
from elnas.runtime.backends.onnx_runtime import OrtBackend
from elnas.runtime.mapper import Mapper
from elnas.runtime.mapping.sweeps import Sweeps
from elnas.scene import regions
from elnas.scene.opening import open_scene
from elnas.scene.options import ReadOptions
from tests.helpers import UTM, WRITERS, cli, ids_of, mapped, write_as, write_envi, write_tiff
from tests.toys import IDS, toy_model, toy_samples, toy_scene

NM = np.arange(400, 1000, 50.0)


def shuffled(rows, cols):
    """A scene whose map depends on every neighbour."""
    pixels = toy_scene()[0].reshape(-1, 12)
    return pixels[np.random.default_rng(1).integers(len(pixels), size=(rows, cols))]


def listed(key, values):
    return f"{key} = {{{', '.join(map(str, values))}}}\n"


@given(
    rows=st.integers(1, 20),
    cols=st.integers(1, 20),
    radius=st.integers(0, 3),
    tile=st.none() | st.integers(1, 25),
    mode=st.sampled_from(["dense", "patch"]),
    backend=st.sampled_from(["auto", "onnxruntime"]),
)
def test_tiles_equal_patches_up_to_the_borders(rows, cols, radius, tile, mode, backend):
    cube, model, size = (
        shuffled(rows, cols),
        toy_model(Path("model.onnx"), radius, mode),
        2 * radius + 1,
    )
    padded = np.pad(cube.astype(np.float32), ((radius,) * 2, (radius,) * 2, (0, 0)), "reflect")
    patches = np.moveaxis(sliding_window_view(padded, (size, size), (0, 1)), 2, 4)
    index = (
        OrtBackend(model.read_bytes(), model).predict(patches.reshape(-1, size, size, 12)).classes
    )
    assert np.array_equal(
        mapped(cube, tile=tile, backend=backend), np.array(IDS)[index].reshape(rows, cols)
    )


@pytest.mark.parametrize("backend", ["auto", "onnxruntime"])
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_map(toy, monkeypatch, name, backend):
    monkeypatch.setattr(regions, "REGION_BYTES", 8000)
    cube = shuffled(45, 45)
    assert np.array_equal(mapped(write_as(name, cube), tile=11, backend=backend), mapped(cube))


def test_a_large_band_sequential_file_is_read_in_stretches(toy):
    cube = shuffled(700, 200)
    assert np.array_equal(mapped(write_envi("x.img", cube, "bsq")), mapped(cube))


@pytest.mark.parametrize("blank", [np.nan, np.inf, -9999])
def test_a_blank_pixel_is_nodata_and_its_neighbours_are_not(toy, blank):
    cube = toy[0].astype(np.float32)
    cube[5, 3, 7] = blank
    cli("infer", write_tiff("x.tif", cube, nodata=-9999, **UTM), "--engine model.onnx --confidence")
    assert np.argwhere(ids_of("x.map.tif") < 0).tolist() == [[5, 3]]
    assert np.array_equal(ids_of("x.map.tif")[4:7, 2:5:2], toy[1][4:7, 2:5:2])


def test_saturated_pixels_are_nodata(toy):
    toy[0][2, 2, 0] = 65535
    assert np.argwhere(mapped(toy[0], read=ReadOptions(saturation=65535)) == 0).tolist() == [[2, 2]]


@pytest.mark.parametrize("blank", [np.nan, 0])
def test_an_empty_band_is_refused_or_filled(toy, blank):
    cube = toy[0].astype(np.float32)
    cube[:, :, 3] = blank
    with pytest.raises(ElnasError, match=r"here: 4\. Pass --fill-bands"):
        mapped(cube)
    assert (mapped(cube, fill_bands=True) == mapped(toy[0])).mean() > 0.9


def test_data_in_one_corner_is_found_and_checked(toy):
    cube = np.full((200, 400, 12), np.nan, np.float32)
    cube[20:24, 150:160] = toy[0][:4, :10]
    assert np.count_nonzero(mapped(cube)) == 40
    with pytest.raises(ElnasError, match="--scale"):
        mapped(cube / 10_000)


def test_wavelengths_pick_the_bands_in_any_unit_and_order(toy):
    toy_model(Path("nm.onnx"), wavelengths=NM.tolist())
    wider = np.concatenate([toy[0][:, :, :1], toy[0][:, :, ::-1]], axis=2)
    scene = write_envi("x.img", wider, extra=listed("wavelength", [1.2, *NM[::-1] / 1000]))
    assert np.array_equal(mapped(scene, "nm.onnx"), mapped(toy[0]))
    with pytest.raises(ElnasError, match=r"425\.0 to 975\.0.*400\.0 to 950\.0"):
        mapped(write_envi("x.img", toy[0], extra=listed("wavelength", NM + 25)), "nm.onnx")


def test_another_band_count_is_refused_with_both(toy):
    with pytest.raises(ElnasError, match=r"11 bands.*12"):
        mapped(toy[0][:, :, 1:])


def test_scale_is_honoured_or_refused_and_a_dark_scene_is_mapped(toy):
    clean, small = mapped(toy[0]), toy[0].astype(np.float32) / 10_000
    with pytest.raises(ElnasError, match=r"--scale \(about 10000"):
        mapped(small)
    assert np.array_equal(mapped(small, read=ReadOptions(scale=10_000)), clean)
    assert np.array_equal(
        mapped(write_envi("x.img", small, extra=listed("data gain values", [1e4] * 12))), clean
    )
    assert np.array_equal(mapped(toy[0] * np.float32(0.05)), clean)


@pytest.fixture
def raw(toy):
    """The toy scene as counts, with dead elements, and a model for calibrated values."""
    rng = np.random.default_rng(0)
    gain, dark = rng.uniform(0.5, 2, (30, 12)), rng.uniform(50, 300, (30, 12))
    gain[15] = gain[4, 5] = 0
    for name, values in (
        ("raw", toy[0]),
        ("dark", np.zeros((3, 1, 1))),
        ("white", np.ones((3, 1, 1))),
    ):
        write_envi(f"{name}.img", (values * gain + dark).astype(np.float32))
    toy_model(
        Path("calibrated.onnx"),
        bands_used=toy_samples().bands.model_copy(update={"calibrated": True}),
    )
    return ReadOptions(dark="dark.hdr", white="white.hdr")


@pytest.mark.parametrize("tile", [None, 3])
def test_references_undo_the_detector_and_mend_dead_elements(toy, raw, tile):
    found = mapped("raw.img", "calibrated.onnx", raw, tile=tile)
    assert (found == mapped(toy[0])).mean() > 0.99


def test_calibrated_and_raw_values_are_not_mixed_up(toy, raw):
    with pytest.raises(ElnasError, match="--dark and --white"):
        mapped("raw.img", "calibrated.onnx")
    with pytest.raises(ElnasError, match="Leave out --dark"):
        mapped("raw.img", "model.onnx", raw)
    with pytest.raises(ElnasError, match=r"30 columns.*29"):
        mapped(toy[0][:, 1:], "calibrated.onnx", raw)


def test_novel_pixels_become_unknown_and_are_flagged(toy, caplog):
    cube = np.concatenate([toy[0], toy[0], toy[0][:16], toy[0][:, :, ::-1].repeat(4, axis=0)])
    cube[0, 0] = 0
    scene = write_tiff("x.tif", cube, nodata=0, **UTM)
    summary = cli("infer", scene, "--engine model.onnx --unknown --json")["maps"][0]["summary"]
    found = ids_of("x.map.tif")
    assert found[0, 0] == -1
    assert (found[64:] == 254).all()
    assert (found[:64] == 254).mean() < 0.2
    assert (summary["mostly_novel"], summary["novel_lines"], summary["nodata"]) == (
        True,
        [[64, 159]],
        1,
    )
    assert "unlike every training class" in caplog.text
    for item in summary["classes"]:
        assert item["pixels"] == (found == item["id"]).sum()
        assert item["area_m2"] == pytest.approx(900 * item["pixels"], rel=2e-3)


def test_columns_without_a_wanted_pixel_are_skipped(toy, monkeypatch):
    cube = shuffled(24, 600)
    where = np.zeros((24, 600), bool)
    where[13, 322] = True
    expected = mapped(cube)
    tiles = []
    run = Sweeps.map
    monkeypatch.setattr(Sweeps, "map", lambda *given: tiles.append(given[-1]) or run(*given))
    with Mapper(OrtBackend(Path("model.onnx").read_bytes(), "model.onnx")) as mapper:
        found = np.concatenate([s.ids for s in mapper.strips(open_scene(cube), where=where)])
    assert np.array_equal(found, expected * where)
    assert tiles == [slice(300, 360)]


def test_hesitant_pixels_become_unknown(toy):
    found = mapped(shuffled(20, 20), min_confidence=0.6)
    assert 0 < (found == 254).mean() < 1
