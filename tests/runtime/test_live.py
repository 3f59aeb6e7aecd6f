"""A running stream: its objects, status, confidence and reloads."""

import json
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import elnas
from elnas.errors import ElnasError
from elnas.scene.schema import ClassInfo
from tests.belts import belt, piece_kinds, records_of
from tests.helpers import ids_of, refused, write_envi
from tests.runtime.test_objects import assert_records_match
from tests.runtime.test_streaming import PIPES, STREAM
from tests.toys import IDS, toy_model, toy_samples

KINDS = piece_kinds(60, 30)
CUBE = belt(KINDS)
TRUTH = np.array(IDS, np.uint8)[KINDS]
U_SHAPES = np.zeros((12, 30), int)  # four arms, which join in pairs and then at the very end
U_SHAPES[:11, 2:28:8] = U_SHAPES[6, 2:11] = U_SHAPES[8, 18:27] = U_SHAPES[10, 10:19] = 1


def write_model(path="model.onnx", radius=0, ids=IDS, **card):
    names = ("Belt", "PET", "PVC")
    pairs = zip(ids, names, strict=True)
    classes = tuple(ClassInfo(id=key, name=name, color=(0, 0, 0)) for key, name in pairs)
    return toy_model(Path(path), radius, classes=classes, **card)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return [elnas.load(write_model(folder / f"{r}.onnx", r), threads=1) for r in range(4)]


class Running:
    """The command, fed line by line."""

    def __init__(self, *options, cube=CUBE, interleave="bip"):
        write_envi("x.img", cube, interleave)
        self.errors = Path("errors")
        with self.errors.open("w") as errors:
            self.process = subprocess.Popen([*STREAM, *options], **PIPES, stderr=errors)

    def send(self, data):
        self.process.stdin.write(bytes(data))
        self.process.stdin.flush()

    def lines(self, count, width=30):
        return np.frombuffer(self.process.stdout.read(count * width), np.uint8).reshape(-1, width)

    def wait_for(self, text, path=None, times=1):
        for _ in range(1200):
            if Path(path or self.errors).read_text().count(text) >= times:
                return
            time.sleep(0.025)
        raise AssertionError(f"no '{text}' in: {self.errors.read_text()}")

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        if error:
            self.process.kill()
        self.process.communicate()
        assert error or self.process.returncode == 0, self.errors.read_text()


@settings(max_examples=40)
@given(
    seed=st.integers(0, 1000),
    radius=st.integers(0, 2),
    batch=st.integers(1, 40),
    gaps=st.sets(st.integers(0, 52), max_size=4),
    cut_at_gaps=st.booleans(),
)
def test_streamed_objects_equal_scipys_on_the_whole_map(
    models, seed, radius, batch, gaps, cut_at_gaps
):
    lines = list(belt(np.concatenate([piece_kinds(40, 30, seed), U_SHAPES]), seed=seed))
    for gap in sorted(gaps, reverse=True):
        lines.insert(gap, elnas.GAP)
    records = []
    stream = models[radius].stream(
        lines, batch=batch, objects=records.append, cut_at_gaps=cut_at_gaps
    )
    ids = np.array(list(stream))
    if not cut_at_gaps:
        assert_records_match(records, ids)
        return
    for top, bottom in zip([0, *sorted(gaps)], [*sorted(gaps), len(ids)], strict=True):
        part = np.zeros_like(ids)
        part[top:bottom] = ids[top:bottom]
        assert_records_match([item for item in records if top <= item["box"][0] < bottom], part)


def test_a_stream_gives_the_records_of_its_file_and_lines_with_numbers(models):
    records = []
    lines = list(models[1].stream(CUBE, line_numbers=True, confidence=True, objects=records.append))
    expected = models[1].predict(CUBE, confidence=True)
    for index, (number, ids, confidence) in enumerate(lines):
        assert number == index
        assert np.array_equal(ids, expected.ids[index])
        assert np.array_equal(confidence, expected.confidence[index])
    assert all(record.pop("time") for record in records)
    assert records == models[1].objects(CUBE)
    ids, confidence = next(models[1].stream(CUBE, confidence=True))
    assert np.array_equal(confidence, expected.confidence[0])


def test_the_command_flushes_a_record_when_its_piece_has_passed_and_streams_confidence():
    model = elnas.load(write_model())
    kinds = np.zeros((12, 30), int)
    kinds[2:6, 3:9] = 2
    kinds[4:, 20:25] = 1
    cube = belt(kinds)
    expected = model.predict(cube, confidence=True)
    options = "--batch 1 --objects o.jsonl --confidence -o m.img --reject PVC>10%"
    with Running(*options.split()) as command:
        command.send(cube[:7])
        ids, levels = np.hsplit(command.lines(7, 60), 2)
        command.wait_for("\n", "o.jsonl")
        (record,) = records_of("o.jsonl")
        command.send(cube[7:])
    assert (record["name"], record["box"], record["reject"]) == ("PVC", [2, 3, 6, 9], True)
    assert records_of("o.jsonl")[1]["box"] == [4, 20, 12, 25]
    assert np.array_equal(ids, expected.ids[:7])
    assert np.array_equal(levels, np.rint(255 * expected.confidence[:7]))
    assert np.array_equal(elnas.open("m.confidence.img")[:, :, 0], expected.confidence)


def test_the_status_counts_lines_and_shows_a_silent_camera():
    write_model()
    with Running("--status", "s.jsonl", "--status-seconds", "0.1") as command:
        command.send(CUBE[:40])
        assert np.array_equal(command.lines(40), TRUTH[:40])  # the last 8 leave with the pause
        command.wait_for('"silent"', "s.jsonl")
        command.send(0 * CUBE[40:])
    records = records_of("s.jsonl")
    last = records[-1]
    assert (last["lines_in"], last["lines_out"], last["backlog"]) == (60, 60, 0)
    assert last["faulty_lines"] == {"blank": 20}
    assert "The camera is silent after 40 lines" in command.errors.read_text()
    lines = np.diff([0, *(item["lines_out"] for item in records)])
    assert lines @ [item["nodata_share"] for item in records] == pytest.approx(20)
    pet = lines @ [item["shares"]["PET"] for item in records]
    assert pet == pytest.approx((KINDS[:40] == 1).sum() / 30, abs=1e-3)
    assert all((item["delay_ms"] is None) == (item["rate"] == 0) for item in records)


def test_a_camera_that_is_started_again_after_a_slip_is_in_step():
    write_model()
    data = CUBE.tobytes()
    with Running("--batch", "1") as command:
        command.send(data[:20_000] + data[20_010:])
        before = command.lines(59)
        command.wait_for("silent")
        time.sleep(0.2)
        command.send(data)
        assert np.array_equal(command.lines(60), TRUTH)
    assert not before[28:].any()


def test_a_camera_that_dies_mid_line_and_starts_again_is_found_by_its_pause():
    write_model()
    with Running("--batch", "1") as command:
        command.send(CUBE.tobytes()[: 30 * CUBE[0].nbytes + 101])
        command.lines(30)
        command.wait_for("silent")
        command.send(CUBE)
        ids = command.lines(60)
    assert not ids[:3].any()
    assert np.array_equal(ids[3:], TRUTH[3:])


def test_sighup_swaps_the_model_between_two_lines_and_a_bad_file_changes_nothing():
    write_model()
    options = "--batch 1 -o m.img --objects o.jsonl --status s.jsonl"
    with Running(*options.split()) as command:
        command.send(CUBE[:20])
        first = command.lines(20)
        Path("model.onnx").write_bytes(b"half a file")
        command.process.send_signal(signal.SIGHUP)
        command.wait_for("refused")
        command.send(CUBE[20:40])
        second = command.lines(20)
        write_model(ids=(1, 3, 9))
        command.process.send_signal(signal.SIGHUP)
        command.wait_for("waits for the next line")
        command.send(CUBE[40:])
        third = command.lines(20)
    expected = np.concatenate([TRUTH[:40], np.array([1, 3, 9])[KINDS[40:]]])
    assert np.array_equal(np.concatenate([first, second, third]), expected)
    assert np.array_equal(ids_of("m.img"), expected)
    assert_records_match(records_of("o.jsonl"), expected)
    covers = json.loads(Path("m.img.json").read_text())["classes"]
    assert {item["id"]: item["pixels"] for item in covers} == {
        key: (expected == key).sum() for key in (1, 3, 7, 9)
    }
    status = records_of("s.jsonl")[-1]
    assert (status["reloads"], status["refused_reloads"], status["lines_out"]) == (1, 1, 60)


@given(old=st.integers(0, 3), new=st.integers(0, 3), batch=st.integers(1, 9), at=st.integers(1, 50))
def test_each_line_around_a_reload_is_that_of_one_models_file(models, old, new, batch, at):
    stream = models[old].stream(CUBE, batch=batch)
    ids = [next(stream) for _ in range(at)]
    stream.reload(models[new])
    ids += stream
    before, after = ((ids == models[index].predict(CUBE)).all(1) for index in (old, new))
    assert any(before[:cut].all() and after[cut:].all() for cut in range(at, at + batch + 4))


def test_new_references_take_over_and_bad_ones_do_not(caplog):
    bands = toy_samples(0).bands.model_copy(update={"calibrated": True})
    model = elnas.load(write_model(bands_used=bands))
    gain = np.random.default_rng(0).uniform(0.6, 1.4, (1, 30, 12))
    for name, values in {
        "dark": 0 * gain,
        "white": gain**0,
        "new": gain,
        "far": gain / 999,
    }.items():
        np.save(name, values)
    np.save("narrow", gain[:, :20])
    cube = np.concatenate([CUBE[:40], CUBE[40:] * gain])
    stream = model.stream(cube, batch=1, dark="dark.npy", white="white.npy")
    ids = [next(stream) for _ in range(20)]
    with pytest.raises(ElnasError, match="narrow"):
        stream.reload(white="narrow.npy")
    stream.reload(white="far.npy")
    ids += [next(stream) for _ in range(20)]
    assert "The reload is refused" in caplog.text
    stream.reload(white="new.npy")
    assert np.array_equal([*ids, *stream], TRUTH)


@pytest.mark.parametrize(
    ("ids", "options", "message"),
    [
        ((1, 3, 700), {}, "uint16"),
        ((0, 3, 7), {}, "nodata 255"),
        ((1, 3, 9), {"objects": [].append, "reject": "7>1%"}, "no such class"),
    ],
)
def test_a_model_that_the_receiver_would_misread_is_refused(models, ids, options, message):
    stream = models[0].stream(CUBE, batch=1, **options)
    first = next(stream)
    with pytest.raises(ElnasError, match=message):
        stream.reload(elnas.load(write_model(ids=ids)))
    assert np.array_equal([first, *stream], TRUTH)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("- --header x.hdr --objects o.gpkg", ".jsonl"),
        ("- --header x.hdr --zones z.gpkg", "--zones lies on"),
        ("- --header x.hdr --objects o.jsonl --background sand", "no such class"),
        ("- --header x.hdr --objects o.jsonl --status o.jsonl", "Two outputs"),
        ("- --header x.hdr --status model.onnx --overwrite", "is an input"),
        ("- --header x.hdr --ignore-faults smoke", "not a known fault"),
        ("x.hdr --status s.jsonl", "for a stream"),
    ],
)
def test_bad_options_are_refused_and_leave_no_file(arguments, message):
    write_model()
    write_envi("x.img", CUBE)
    assert message in refused(f"infer {arguments} --engine model.onnx")
