"""The classes never wait for a side output, and what that loses is reported."""

import json
import os
import re
import resource
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from elnas.pipeline.output import record_files
from elnas.pipeline.output.record_files import RecordWriter
from tests.belts import belt, piece_kinds, records_of
from tests.helpers import write_envi
from tests.runtime.test_live import CUBE, TRUTH, Running, write_model
from tests.runtime.test_streaming import STREAM
from tests.toys import IDS

LONG = piece_kinds(6000, 30)  # its objects fill a pipe several times


def run_long(*options, **more):
    write_model()
    write_envi("x.img", belt(LONG), "bip")
    with Path("x.img").open("rb") as lines:
        done = subprocess.run([*STREAM, *options], stdin=lines, capture_output=True, **more)
    assert done.stdout == np.array(IDS, np.uint8)[LONG].tobytes()
    return done


@pytest.mark.parametrize("reader", ["never comes", "stalls", "leaves"])
def test_the_classes_leave_whatever_the_reader_of_the_objects_does(reader):
    os.mkfifo("objects")
    pipe = os.open("objects", os.O_RDONLY | os.O_NONBLOCK) if reader == "stalls" else None
    head = subprocess.Popen(["head", "-n", "1", "objects"]) if reader == "leaves" else None
    done = run_long("--objects", "objects", "--status", "s.jsonl", timeout=120)
    assert done.returncode == 0
    status = records_of("s.jsonl")[-1]
    lost = status["lost_records"]["objects"]
    assert 0 < lost <= status["objects"]
    report = rf"objects has lost {lost:,} of the objects: no. .*\d+ to {status['objects']}\."
    assert re.search(report, done.stderr.decode())
    if pipe:
        taken = [json.loads(line)["object"] for line in os.read(pipe, 1 << 20).splitlines()]
        os.close(pipe)
        assert taken == list(range(1, status["objects"] - lost + 1))
    if head:
        head.wait()


@pytest.mark.parametrize("option", ["--status", "--objects"])
def test_a_full_device_is_named_and_the_stream_is_complete(option):
    done = run_long(option, "/dev/full")
    assert done.returncode == 0
    assert re.search(r"/dev/full loses .* No space left", done.stderr.decode())


def test_a_full_disk_ends_the_recording_and_leaves_whole_records():
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    done = run_long("-o", "m.img", "--objects", "o.jsonl", preexec_fn=limit_files)
    assert done.returncode == 1
    assert re.search(r"recording m.img ends before line \d+", done.stderr.decode())
    assert records_of("o.jsonl")


def test_the_queue_is_bounded_and_a_new_reader_gets_the_later_records(monkeypatch, caplog):
    monkeypatch.setattr(record_files, "QUEUED_BYTES", 100)
    os.mkfifo("pipe")
    with closing(RecordWriter(Path("pipe"), "objects")) as writer:
        writer.write({"n": number} for number in range(101, 131))
        assert writer.lost == 19
        with Path("pipe").open() as first:
            assert [json.loads(first.readline())["n"] for _ in range(11)] == list(range(101, 112))
        writer.flush()
        writer.write([{"n": 131}])
        writer.flush()
        writer.write([{"n": 132}])
        with Path("pipe").open() as second:
            assert json.loads(second.readline()) == {"n": 132}
    assert "pipe has lost 20 of the objects: no. 12 to 31." in caplog.text


def test_sighup_while_the_model_first_loads_is_a_reload():
    write_model()
    Path("hook").mkdir()
    Path("hook/sitecustomize.py").write_text(
        "import os, signal, sys\n"
        "def hang_up(event, args):\n"
        "    if event == 'open' and 'model.onnx' in str(args[0]) and not os.path.exists('sent'):\n"
        "        os.mkdir('sent')\n"
        "        signal.raise_signal(signal.SIGHUP)\n"
        "sys.addaudithook(hang_up)\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", "hook", prepend=os.pathsep)
        with Running("--batch", "1") as command:
            command.wait_for("The reload is ready")
            command.send(CUBE)
            assert np.array_equal(command.lines(60), TRUTH)
