"""A stream's faults leave as nodata, and healthy lines are never taken for one."""

import io
import logging
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import elnas
from elnas.errors import ElnasError
from elnas.pipeline.engines import open_backend
from elnas.pipeline.live import infer_stream
from elnas.runtime.mapper import Mapper
from elnas.runtime.options import EngineOptions, Sensor
from elnas.scene.options import ReadOptions
from elnas.scene.schema import FILL_KINDS
from elnas.scene.values.light import add_levels
from tests.belts import SPECTRA, belt, piece_kinds
from tests.helpers import write_envi
from tests.toys import IDS, toy_model, toy_samples, toy_scene

KINDS = piece_kinds(90, 48)
TRUTH = np.array(IDS)[KINDS]
GAIN = np.random.default_rng(0).uniform(1, 1.1, (48, 12))  # of each element of the detector
DARK = np.random.default_rng(1).uniform(95, 105, (48, 12))
LINE_BYTES = 48 * 12 * 2


def write_model(calibrated=False):
    samples = toy_samples(0)
    bands = samples.bands.model_copy(update={"calibrated": calibrated, "fill": FILL_KINDS})
    bands = add_levels(bands, samples.train.centres, samples.train.targets)
    return toy_model(Path("model.onnx"), 0, bands_used=bands)


def counts(values, noise=10):
    """What a camera with a dark level, an uneven detector and noise makes of these values."""
    return (values * GAIN + DARK + np.random.default_rng(2).normal(0, noise, values.shape)).astype(
        np.uint16
    )


@pytest.fixture(params=["counts", "references"])
def stream(request):
    """Gives the ids and the faults of raw lines, with and without references."""
    options = {}
    if request.param == "references":
        write_envi("dark.img", DARK[None].astype(np.float32))
        write_envi("white.img", (DARK + GAIN)[None].astype(np.float32))
        options = {"dark": "dark.img", "white": "white.img"}
    model = elnas.load(write_model(bool(options)), threads=1)

    def run(cube, **more):
        lines = list(model.stream(cube, line_numbers=True, **options, **more))
        assert [line.number for line in lines] == list(range(len(cube)))
        faults = np.array([line.fault or "" for line in lines])
        ids = np.array([line.ids for line in lines])
        assert not ids[faults != ""].any()
        if not any(faults):
            assert np.array_equal(ids, model.predict(cube, **options))
        return ids, faults

    return run


def piped(data, batch=1):
    """The ids of these bytes, through the command's own function. A cut last line is ignored."""
    Path("bytes").write_bytes(data)
    sink = io.BytesIO()
    backend = open_backend("model.onnx", EngineOptions(threads=1))
    with Mapper(backend) as mapper, Path("bytes").open("rb") as source:
        try:
            infer_stream(mapper, "x.hdr", source, sink, None, ReadOptions(), Sensor(batch=batch))
        except ElnasError as error:
            assert "whole lines" in str(error)
    return np.frombuffer(sink.getvalue(), np.uint8).reshape(-1, 48)


def slipped(data, at, count):
    """The bytes with so many dropped, or for a positive count with random ones inserted."""
    if count < 0:
        return data[:at] + data[at - count :]
    return data[:at] + np.random.default_rng(0).bytes(count) + data[at:]


@settings(max_examples=60)
@given(
    at=st.integers(30 * LINE_BYTES, 50 * LINE_BYTES),
    count=st.one_of(
        st.integers(-3 * LINE_BYTES, 3 * LINE_BYTES),
        st.sampled_from([-1, 1, -2, 2, -24, 72, -96, -1472, 1472]),
    ).filter(lambda count: count % LINE_BYTES),
    batch=st.sampled_from([1, 7, 32]),
)
def test_after_a_slip_in_bil_no_line_is_wrong_and_the_framing_is_regained(at, count, batch):
    write_model()
    data = write_envi("x.img", counts(SPECTRA[KINDS]), "bil").read_bytes()
    ids = piped(slipped(data, at, count), batch)
    blank = np.flatnonzero(~ids.any(1))
    assert 0 < len(blank) == blank[-1] + 1 - blank[0] <= 16
    assert np.array_equal(ids[: blank[0]], TRUTH[: blank[0]])
    after = ids[blank[-1] + 1 :]
    assert np.array_equal(after, TRUTH[-len(after) :])
    assert len(ids) == len(TRUTH) + round(count / LINE_BYTES - 1e-9)


@pytest.mark.parametrize("count", [-1472, -2, -1, 1, 101, 3001])
def test_nothing_shows_the_columns_in_bip_so_the_stream_stays_nodata(count, caplog):
    write_model()
    kinds = piece_kinds(120, 48)
    ids = piped(slipped(write_envi("x.img", belt(kinds), "bip").read_bytes(), 30_000, count))
    first = 30_000 // LINE_BYTES
    assert np.array_equal(ids[: first - 1], np.array(IDS)[kinds[: first - 1]])
    assert not ids[first:].any()
    assert "Restart the camera" in caplog.text


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1)], ids=["bip", "bil"])
@pytest.mark.parametrize("values", [1, -5, 101])
def test_arrays_that_are_out_of_step_are_nodata_while_they_are(stream, order, values):
    cube = counts(SPECTRA[KINDS])
    stored = cube.transpose(order)
    cube[40:60] = np.roll(stored, values).transpose(order)[40:60]
    ids, faults = stream(cube)
    assert set(faults[40:60]) == {"slip"}
    assert np.array_equal(ids[:39], TRUTH[:39])
    assert np.array_equal(ids[61:], TRUTH[61:])


@pytest.mark.parametrize("batch", [1, 32])
@pytest.mark.parametrize(
    ("fault", "change"),
    [
        ("frozen", lambda cube: cube[39]),
        ("blank", lambda cube: 0),
        ("blank", lambda cube: 65535),
    ],
)
def test_exactly_the_lines_of_a_dead_camera_are_nodata(stream, fault, change, batch):
    cube = counts(SPECTRA[KINDS])
    cube[40:60] = change(cube)
    ids, faults = stream(cube, batch=batch)
    assert faults.tolist() == [""] * 40 + [fault] * 20 + [""] * 30
    assert np.array_equal(ids[faults == ""], TRUTH[faults == ""])


@pytest.mark.parametrize("stream", ["references"], indirect=True)
@pytest.mark.parametrize("batch", [1, 32])
@pytest.mark.parametrize("light", [0, 0.002])
def test_exactly_the_lines_that_hold_only_noise_are_nodata(stream, light, batch):
    values = SPECTRA[KINDS]
    values[40:60] *= light
    ids, faults = stream(counts(values), batch=batch)
    assert faults.tolist() == [""] * 40 + ["lamp"] * 20 + [""] * 30
    assert np.array_equal(ids[faults == ""], TRUTH[faults == ""])


@pytest.mark.parametrize("stream", ["references"], indirect=True)
def test_under_a_fading_lamp_lines_are_mapped_as_long_as_they_are_right(stream):
    kinds = piece_kinds(600, 48)
    light = np.geomspace(3, 0.001, 600).clip(max=1)
    ids, faults = stream(counts(light[:, None, None] * SPECTRA[kinds]))
    assert not any(faults[light > 0.2])
    assert set(faults[light < 0.003]) == {"lamp"}
    assert np.array_equal(ids[faults == ""], np.array(IDS)[kinds][faults == ""])


def test_a_shadow_is_mapped_and_counted_in_the_status():
    values = SPECTRA[KINDS]
    values[40:60] *= 0.25
    records = []
    model = elnas.load(write_model())
    assert np.array_equal(list(model.stream(counts(values), status=records.append)), TRUTH)
    assert (records[-1]["dim_lines"], records[-1]["faulty_lines"]) == (20, {})


def test_a_fault_can_be_ignored(stream):
    cube = counts(SPECTRA[KINDS])
    cube[40:60] = cube[39]
    assert not any(stream(cube, ignore_faults=["frozen"])[1])
    with pytest.raises(ElnasError, match="not a known fault"):
        stream(cube, ignore_faults="smoke")


def with_cover(spectrum, cols=slice(None)):
    values = SPECTRA[KINDS]
    values[40:60, cols] = spectrum
    return values


FOREIGN = np.random.default_rng(5).uniform(500, 5000, 12)
HEALTHY = {
    "empty": SPECTRA[0 * KINDS],
    "pieces": SPECTRA[KINDS],
    "covered by a class": with_cover(SPECTRA[2]),
    "covered by something foreign": with_cover(FOREIGN),
    "covered by something foreign and dark": with_cover(FOREIGN[::-1] / 10),
    "covered by a white sheet": with_cover(6000 + np.arange(12)),
    "a black piece": with_cover(20, slice(8, 44)),
    "a foreign piece at the edge": with_cover(FOREIGN, slice(0, 5)),
    "dim from the start": 0.5 * SPECTRA[KINDS],
    "mirrored": SPECTRA[np.concatenate([KINDS, KINDS[::-1]])],
    "blocks": SPECTRA[np.random.default_rng(0).integers(0, 3, (40, 6)).repeat(8, 0).repeat(8, 1)],
    "diagonal": SPECTRA[np.add.outer(np.arange(90), np.arange(48)) // 5 % 3],
}


@pytest.mark.parametrize("noise", [0, 10])
@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_lines_raise_no_alarm(stream, name, noise):
    assert not any(stream(counts(HEALTHY[name], noise), batch=5)[1])


@pytest.mark.parametrize("interleave", ["bil", "bip"])
@pytest.mark.parametrize("noise", [0, 30])
def test_healthy_bytes_raise_no_alarm(interleave, noise, caplog):
    write_model()
    values = np.concatenate(list(HEALTHY.values()))
    cube = (values + np.random.default_rng(0).normal(0, noise, values.shape)).clip(0)
    with caplog.at_level(logging.WARNING):
        ids = piped(write_envi("x.img", cube.astype(np.uint16), interleave).read_bytes())
    assert ids.any(1).all()
    assert "nodata" not in caplog.text


def test_a_line_that_comes_twice_is_no_frozen_camera(stream):
    assert not any(stream(counts(SPECTRA[KINDS])[np.r_[0:40, 39:90]])[1])


@pytest.mark.parametrize("fill", [0, -9999, np.nan])
def test_lines_of_fill_leave_their_neighbours_as_in_the_file(fill):
    model = elnas.load(toy_model(Path("model.onnx"), 2))
    cube = belt(KINDS, 150).astype(np.float32)
    cube[:3] = cube[40:45] = fill
    assert np.array_equal(list(model.stream(cube, batch=3)), model.predict(cube))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [">u2", "f2", "f8", "i4"])
@pytest.mark.parametrize(("cols", "bands"), [(1, 12), (2, 3), (48, 2)])
def test_any_shape_and_type_of_line_can_be_watched(cols, bands, dtype):
    model = elnas.load(toy_model(Path("model.onnx"), 0, bands=bands), threads=1)
    cube = toy_scene(120, 48, bands)[0][:, :cols].astype(dtype)
    assert np.array_equal(list(model.stream(cube)), model.predict(cube, layout="bands-last"))


def peaks_on_a_grey_belt(kinds, is_known):
    """A cube whose second material is the first, four bands on; and a model of the known pixels."""
    peak = 500 + 2500 * np.exp(-((np.arange(12) - 3) ** 2) / 2)
    cube = belt(kinds, 40, spectra=np.array([np.full(12, 500), peak, np.roll(peak, 4)]))
    bands = toy_samples(0).bands.model_copy(update={"fill": FILL_KINDS})
    toy_model(Path("model.onnx"), 0, bands_used=add_levels(bands, cube[is_known], kinds[is_known]))
    return cube


@pytest.mark.parametrize("interleave", ["bil", "bip"])
def test_a_class_that_looks_like_another_one_rotated_is_no_slip(interleave):
    kinds = np.minimum(piece_kinds(120, 48), 1)
    kinds[:20] = 0
    kinds[60:80] = 2
    cube = peaks_on_a_grey_belt(kinds, kinds >= 0)
    assert piped(write_envi("x.img", cube, interleave).read_bytes()).all()


@pytest.mark.parametrize("interleave", ["bil", "bip"])
def test_on_a_grey_belt_a_known_piece_refutes_a_false_slip_but_no_true_one(interleave):
    kinds = np.minimum(piece_kinds(200, 48), 1)
    data = write_envi("x.img", peaks_on_a_grey_belt(kinds, kinds < 2), interleave).read_bytes()
    ids = piped(slipped(data, 60 * LINE_BYTES, -370))[75:]
    is_mapped = ids.any(1)
    assert np.array_equal(ids[is_mapped], piped(data)[-len(ids) :][is_mapped])
    kinds[55:80] = 0
    kinds[60:70, 10:30] = 2
    data = write_envi("x.img", peaks_on_a_grey_belt(kinds, kinds < 2), interleave).read_bytes()
    assert piped(data)[100:].all()


@pytest.mark.trains
def test_a_real_dark_frame_is_a_failed_lamp_and_a_white_panel_is_not(reference):
    folder = reference / "scenes" / "corn_kernel"
    references = {name: folder / f"{name}_reference_crop.hdr" for name in ("dark", "white")}
    dark, white = (elnas.open(path).read() for path in references.values())
    corn = elnas.open(next(folder.glob("4*.hdr"))).read()
    labels = 1 + (corn.mean(2) > corn.mean())
    model = elnas.fit(corn, labels, model="mkl", max_per_class=20, radius=0, **references)
    lines = model.stream(
        np.concatenate([corn, white, corn, dark, corn]), line_numbers=True, **references
    )
    assert [line.fault for line in lines] == [None] * 93 + ["lamp"] * 31 + [None] * 31
