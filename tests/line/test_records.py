"""An object's time, millimetres, model and spectrum, against SciPy's masks and NumPy's means."""

import hashlib
import time
import tracemalloc
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import elnas
from elnas.errors import ElnasError
from elnas.runtime.objects import finder
from elnas.scene.labels.vector.ogr import read_layer
from tests.belts import belt, piece_kinds, records_of
from tests.helpers import UTM, cli, refused, write_envi, write_tiff
from tests.runtime.test_live import CUBE, TRUTH, Running, write_model
from tests.runtime.test_objects import box_of, scipy_masks
from tests.runtime.test_tensorrt import install_fakes
from tests.scene.products import ground_box, write_layer
from tests.toys import toy_samples

WAVELENGTHS = (950.5 + 10 * np.arange(12)).tolist()
INFER = "infer belt.tif --engine model.onnx -o map.tif --overwrite"
STORED = Path(__file__).parents[1] / "stored" / "v3"


@pytest.fixture
def model():
    write_tiff("belt.tif", CUBE, **UTM, tiled=True, blockxsize=16, blockysize=16)
    return elnas.load(write_model(wavelengths=WAVELENGTHS), threads=1)


def assert_spectra_match(records, ids, values):
    masks = {(*box_of(mask), mask.sum()): mask for mask in scipy_masks(ids)}
    assert len(records) == len(masks)
    for record in records:
        mask = masks[(*record["box"], record["pixels"])]
        assert record["spectrum"] == pytest.approx(values[mask].mean(0), rel=1e-4)


def id_of(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:12]


def timestamp(record):
    return datetime.fromisoformat(record["time"]).timestamp()


def test_places_sizes_and_seconds_of_a_worked_example(model):
    kinds = np.zeros((20, 30), int)
    kinds[4:10, 10:14] = 1  # 6 lines of 2 mm, and 4 columns of 0.5 mm
    (record,) = model.objects(belt(kinds), pitch=0.5, pitch_along=2, line_rate=100)
    assert (record["across_mm"], record["along_mm"]) == (6, 14)
    assert (record["width_mm"], record["length_mm"], record["area_mm2"]) == (2, 12, 24)
    assert record["seconds"] == 0.065
    assert model.objects(belt(kinds), pitch=0.5)[0]["length_mm"] == 3
    assert not {"time", "seconds", "across_mm", "spectrum"} & {*model.objects(belt(kinds))[0]}


@given(seed=st.integers(0, 1000), radius=st.integers(0, 2), batch=st.integers(1, 40))
def test_a_stream_from_a_reused_buffer_gives_the_files_records(seed, radius, batch):
    cube = belt(piece_kinds(50, 30, seed), seed=seed)
    model = elnas.load(write_model(radius=radius), threads=1)
    options = {"spectrum": True, "pitch": 0.4, "line_rate": 250}

    def camera():
        buffer = np.empty_like(cube[0])
        for line in cube:
            buffer[...] = line
            yield buffer

    records = []
    ids = np.array(list(model.stream(camera(), batch=batch, objects=records.append, **options)))
    assert_spectra_match(records, ids, cube)
    assert all(record.pop("time") for record in records)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(finder, "MAX_VALUES", 12 * batch)  # many narrow windows
        assert records == model.objects(cube, tile=7, **options)


def test_the_spectrum_is_calibrated_and_has_only_the_models_bands():
    bands = toy_samples(0).bands.model_copy(
        update={"calibrated": True, "count": 14, "used": tuple(range(1, 13))}
    )
    model = elnas.load(write_model(bands_used=bands))
    rng = np.random.default_rng(0)
    dark = rng.uniform(50, 90, (1, 30, 14))
    gain = rng.uniform(0.6, 1.4, (1, 30, 14))
    np.save("dark", dark)
    np.save("white", dark + gain)
    raw = np.pad(CUBE, ((0, 0), (0, 0), (1, 1)), "edge") * gain + dark
    records = model.objects(raw, spectrum=True, dark="dark.npy", white="white.npy")
    assert_spectra_match(records, TRUTH, CUBE)
    assert records[0]["wavelengths"] is None


def test_json_lines_and_polygons_hold_the_same_fields(model):
    options = "--spectrum --pitch 0.5 --pitch-along 2 --line-rate 50"
    cli(INFER, options, "--objects o.jsonl")
    cli(INFER, options, "--objects o.gpkg")
    records = records_of("o.jsonl")
    assert_spectra_match(records, TRUTH, CUBE)
    assert records[0]["wavelengths"] == WAVELENGTHS
    columns = read_layer(Path("o.gpkg"), None).columns
    for field in ("model", "seconds", "across_mm", "length_mm"):
        assert columns[field] == [record[field] for record in records]
    assert columns["spectrum_12_1060nm"] == [record["spectrum"][11] for record in records]


def test_a_zone_has_the_spectrum_of_its_pixels_and_an_empty_one_has_none(model):
    zones = [ground_box(3, 2, 20, 40), ground_box(0, 200, 9, 210)]
    write_layer("z.gpkg", zones, model=["A", "B"])
    inside, outside = model.objects("belt.tif", zones="z.gpkg", spectrum=True, pitch=2, tile=8)
    assert inside["spectrum"] == pytest.approx(CUBE[2:40, 3:20].mean((0, 1)), rel=1e-5)
    assert (inside["width_mm"], inside["zone_model"]) == (34, "A")
    assert (outside["spectrum"], outside["width_mm"]) == (None, None)
    cli(INFER, "--zones z.gpkg --spectrum")
    columns = read_layer(Path("map.zones.gpkg"), None).columns
    assert np.array_equal(columns["spectrum_1_950nm"], [inside["spectrum"][0], np.nan], True)


def test_the_time_is_when_the_centre_arrived_and_not_when_the_record_left(model):
    kinds = np.zeros((12, 30), int)
    kinds[2:5, 3:9] = 1
    asked = []

    def camera():
        for line in belt(kinds):
            time.sleep(0.01)
            asked.append(time.time())
            yield line
        asked.append(time.time())

    records = []
    list(model.stream(camera(), batch=12, objects=records.append))
    assert np.mean(asked[2:5]) - 0.002 <= timestamp(records[0]) <= np.mean(asked[3:6])
    assert len(records[0]["time"]) == len("2027-01-02T03:04:05.678+00:00")


def test_the_command_stamps_lines_as_they_come_through_the_pipe():
    write_model()
    kinds = np.zeros((12, 30), int)
    kinds[2:6, 3:9] = 2
    cube = belt(kinds)
    options = "--batch 1 --objects o.jsonl --status s.jsonl --spectrum"
    with Running(*options.split(), interleave="bil") as command:
        before = time.time()
        command.send(cube[:6].swapaxes(1, 2).tobytes())
        command.lines(6)
        after = time.time()
        time.sleep(0.1)
        command.send(cube[6:].swapaxes(1, 2).tobytes())
    (record,) = records_of("o.jsonl")
    assert before - 0.002 <= timestamp(record) <= after
    assert record["spectrum"] == pytest.approx(cube[2:6, 3:9].mean((0, 1)), rel=1e-5)
    assert record["model"] == records_of("s.jsonl")[-1]["model"] == id_of("model.onnx")


def test_an_endless_objects_spectrum_takes_no_more_memory_as_it_grows(model):
    lines = belt(np.ones((64, 30), int))

    def peak(repeats):
        records = []
        camera = (line for _ in range(repeats) for line in lines)
        tracemalloc.start()
        for _ in model.stream(camera, objects=records.append, spectrum=True, ignore_faults="all"):
            pass
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert records[0]["spectrum"] == pytest.approx(lines.mean((0, 1)), rel=1e-5)
        return size

    peak(1)
    assert peak(40) < 1.2 * peak(4)


def test_a_reload_changes_the_id_and_may_not_change_the_spectrums_bands(model):
    records = []
    statuses = []
    stream = model.stream(
        CUBE, batch=1, objects=records.append, status=statuses.append, spectrum=True
    )
    ids = [next(stream) for _ in range(30)]
    shifted = write_model("shifted.onnx", wavelengths=[nm + 5 for nm in WAVELENGTHS])
    with pytest.raises(ElnasError, match="other bands, so spectrum=True"):
        stream.reload(elnas.load(shifted))
    stream.reload(elnas.load(write_model("new.onnx", ids=(1, 3, 9), wavelengths=WAVELENGTHS)))
    assert_spectra_match(records, np.array([*ids, *stream]), CUBE)
    assert records[0]["model"] == id_of("model.onnx")
    assert records[-1]["model"] == statuses[-1]["model"] == id_of("new.onnx")


def test_a_checkpoint_and_an_engine_have_the_id_of_their_onnx_file(monkeypatch):
    install_fakes("10.3", monkeypatch)
    elnas.load(STORED / "model.pt").save("model.onnx")
    cli("export model.onnx -o model.trt")
    write_envi("scene.img", np.load(STORED / "scene.npy"))
    for engine in (STORED / "model.pt", "model.onnx", "model.trt"):
        cli("infer scene.img --objects o.jsonl --overwrite --engine", engine)
        assert records_of("o.jsonl")[0]["model"] == id_of("model.onnx")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--spectrum", "without --objects"),
        ("--pitch 1", "without --objects"),
        ("--objects o.jsonl --pitch 0", "greater than 0"),
        ("--objects o.jsonl --pitch inf", "finite"),
        ("--objects o.jsonl --pitch-along 1", "needs --pitch,"),
    ],
)
def test_bad_options_are_refused(model, options, message):
    assert message in refused(f"{INFER} {options}")
