import json
import signal
import subprocess
import time
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st

from elnas.errors import ElnasError
from elnas.pipeline.engines import open_backend
from elnas.runtime.mapper import Mapper
from elnas.runtime.options import EngineOptions, Sensor
from elnas.runtime.profiling import latency
from elnas.runtime.streaming import GAP, LineStream, classify_lines
from elnas.runtime.streaming.reload import BoundModel
from elnas.scene.lines import LineReader
from elnas.scene.opening import open_scene
from tests.helpers import ELNAS, ids_of, mapped, write_envi
from tests.runtime.test_mapping import shuffled
from tests.toys import toy_model

STREAM = [*ELNAS, "infer", "-", "--header", "x.hdr", "--engine", "model.onnx"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


@given(
    lengths=st.lists(st.integers(1, 15), min_size=1, max_size=3),
    radius=st.integers(0, 3),
    batch=st.integers(1, 9),
    cols=st.sampled_from([9, 300]),
    backend=st.sampled_from(["auto", "onnxruntime"]),
)
def test_each_stretch_equals_its_file_and_no_line_waits_too_long(
    lengths, radius, batch, cols, backend
):
    model = toy_model(Path("model.onnx"), radius)
    parts = np.split(shuffled(sum(lengths), cols), np.cumsum(lengths)[:-1])
    meta, found, sent = LineReader(write_envi("x.img", parts[0]).with_suffix(".hdr")).meta, [], 0

    def lines():
        nonlocal sent
        buffer = np.empty((cols, 12), np.uint16)
        for part in parts:
            for buffer[...] in part:
                assert sent - len(found) <= radius + batch
                sent += 1
                yield buffer
            yield GAP

    with Mapper(open_backend(model, EngineOptions(backend=backend, threads=2))) as mapper:
        for line in classify_lines(mapper, lines(), meta, batch=batch):
            found.append(line)
    assert np.array_equal(found, np.concatenate([mapped(part) for part in parts]))


@pytest.mark.parametrize("interleave", ["bil", "bip"])
def test_a_stream_that_ends_mid_line_gives_its_whole_lines_then_an_error(toy, interleave):
    cube = shuffled(40, 30)
    data = write_envi("x.img", cube, interleave).read_bytes()
    done = subprocess.run([*STREAM, "-o", "m.img"], input=data + bytes(10), capture_output=True)
    assert done.returncode == 1
    assert b"40 whole lines and 10 of" in done.stderr
    assert done.stdout == mapped(cube).tobytes()
    assert np.array_equal(ids_of("m.img"), mapped(cube))


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_a_killed_recording_holds_every_flushed_line(toy):
    cube = shuffled(22, 30)
    data = write_envi("x.img", cube).read_bytes()
    with subprocess.Popen([*STREAM, "-o", "m.img", "--batch", "4"], **PIPES) as process:
        process.stdin.write(data)
        process.stdin.flush()
        flushed = process.stdout.read(20 * 30)
        process.kill()
    assert flushed == mapped(cube)[:20].tobytes()
    assert np.array_equal(ids_of("m.img"), mapped(cube)[:20])
    with rasterio.open("m.img") as file:
        assert np.array_equal(file.read(1), mapped(cube)[:20])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_gives_out_the_lines_in_hand_and_the_summary(toy, number):
    cube = shuffled(23, 30)
    data = write_envi("x.img", cube).read_bytes()
    with subprocess.Popen([*STREAM, "-o", "m.img", "--batch", "8"], **PIPES) as process:
        process.stdin.write(data + bytes(10))
        process.stdin.flush()
        first = process.stdout.read(16 * 30)
        process.send_signal(number)
        assert first + process.stdout.read() == mapped(cube).tobytes()
        assert process.wait() == 0
    assert np.array_equal(ids_of("m.img"), mapped(cube))
    assert json.loads(Path("m.img.json").read_text())["rows"] == 23


def streamed(cube):
    with Mapper(open_backend("model.onnx")) as mapper:
        return np.array(list(classify_lines(mapper, cube, open_scene(cube).meta, batch=4)))


@pytest.mark.parametrize(("lowest", "highest"), [(0, 0), (0, 3), (95, 105)])
def test_a_stream_may_start_with_the_shutter_closed(toy, lowest, highest):
    dark = np.random.default_rng(0).integers(lowest, highest + 1, (20, 30, 12), np.uint16)
    dark[:, :, 4] = lowest
    cube = np.concatenate([dark, toy[0]])
    ids = streamed(cube)
    assert not ids[:20].any()
    assert np.array_equal(ids[22:], mapped(cube)[22:])
    with pytest.raises(ElnasError, match="--scale"):  # the units are still checked once it opens
        streamed(np.concatenate([dark, toy[0] * 1e3]))


def test_a_stream_that_never_brightens_is_refused_like_its_file(toy):
    dark = np.random.default_rng(0).integers(0, 4, (20, 30, 12), np.uint16)
    for classify in (streamed, mapped):
        with pytest.raises(ElnasError, match="--scale"):
            classify(dark)


def test_a_pause_is_a_gap(toy):
    parts = np.split(shuffled(12, 30), 2)
    write_envi("x.img", parts[0], "bip")
    with subprocess.Popen([*STREAM, "--gap-seconds", "0.5"], **PIPES) as process:
        for part in parts:
            process.stdin.write(part.tobytes())
            process.stdin.flush()
            assert process.stdout.read(6 * 30) == mapped(part).tobytes()


def test_lines_that_are_kept_are_not_overwritten_by_later_ones(toy, monkeypatch):
    monkeypatch.setattr("elnas.scene.lines.BACKLOG_BYTES", 1)
    cube = shuffled(30, 30)
    with write_envi("x.img", cube).open("rb") as file:
        kept = [line[5:] for line in islice(LineReader("x.hdr").read(file.fileno()), 0, None, 3)]
    assert np.array_equal(kept, cube[::3, 5:])


@pytest.mark.parametrize(("batch", "sizes"), [(1, [64, 64, 10, 2]), (5, [60, 60, 15, 5])])
def test_waiting_lines_are_taken_in_whole_batches_and_none_is_held_back(toy, batch, sizes):
    cube = shuffled(140, 30)
    reader = SimpleNamespace(is_bil=False, arrival=0.0, start_after_pause=lambda: None)

    def lines():
        for index, line in enumerate(cube):
            reader.backlog = len(cube) - 1 - index
            yield line

    with Mapper(open_backend("model.onnx")) as mapper:
        model = BoundModel(mapper, mapper.bind(open_scene(cube).meta))
        strips = list(LineStream(model, batch, reader).events(lines()))
    assert [len(strip.ids) for strip in strips] == sizes
    assert np.array_equal(np.concatenate([strip.ids for strip in strips]), mapped(cube))


def test_bsq_has_no_lines(toy):
    with pytest.raises(ElnasError, match="bsq"):
        LineReader(write_envi("x.img", toy[0], "bsq").with_suffix(".hdr"))


def test_the_batch_is_the_largest_within_the_latency(toy, monkeypatch):
    monkeypatch.setattr(latency, "batch_seconds", lambda mapper, cols, batch: 0.02 + 0.001 * batch)
    with Mapper(open_backend("model.onnx")) as mapper:
        assert latency.choose_batch(mapper, 30, Sensor(line_rate=100, max_latency=0.25)) == 16
        with pytest.raises(ElnasError, match=r"shortest delay is 0\.086"):
            latency.choose_batch(mapper, 30, Sensor(line_rate=100, max_latency=0.05))


def test_a_replay_keeps_the_sensors_pace(toy):
    with Mapper(open_backend("model.onnx")) as mapper:
        start = time.perf_counter()
        found = latency.replay(mapper, 30, Sensor(line_rate=200, batch=8), 0.25)
    assert time.perf_counter() - start >= 19 / 200
    assert found.delay_p99_ms >= 1e3 * (8 - 1 + 2) / 200


@pytest.mark.parametrize(
    ("first", "later", "keeps_up"), [(0.2, 0.004, True), (0.004, 0.004, True), (0.2, 0.011, False)]
)
def test_a_slow_start_that_is_worked_off_keeps_up(toy, monkeypatch, first, later, keeps_up):
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)

    def strips(mapper, lines, binding, batch):
        for top, _ in enumerate(lines):
            clock.sleep(later if top else first)
            yield SimpleNamespace(top=top, ids=[None])

    monkeypatch.setattr(latency, "time", clock)
    monkeypatch.setattr(latency, "stream_strips", strips)
    monkeypatch.setattr(latency, "batch_seconds", lambda *_: 0.004)
    with Mapper(open_backend("model.onnx")) as mapper:
        found = latency.replay(mapper, 30, Sensor(line_rate=100, batch=1), 2)
    assert found.keeps_up == keeps_up
    assert (found.backlog_lines >= 18) == (first == 0.2)
