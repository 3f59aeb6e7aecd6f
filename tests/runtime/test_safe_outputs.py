"""Whatever stops `infer`, a file under a final name is the old one or the new one, whole."""

import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import ELNAS, cli, ids_of, mapped, refused, write_envi
from tests.runtime.test_mapping import shuffled


@pytest.fixture
def maps(toy):
    """An old map and a new one of the same size; `new.npy` is the new one's scene."""
    cube = shuffled(500, 400)
    np.save("old.npy", cube[::-1])
    np.save("new.npy", cube)
    return mapped(cube[::-1]), mapped(cube)


def command(name):
    return [*ELNAS, "infer", "new.npy", "--engine", "model.onnx", "-o", name, "--overwrite"]


def test_a_kill_at_any_moment_leaves_a_whole_map(maps):
    rng, outcomes = np.random.default_rng(0), []
    start = time.perf_counter()
    cli("infer new.npy --engine model.onnx -o timed.tif --tile 16")
    duration = time.perf_counter() - start
    for trial in range(20):
        name = f"m.{('tif', 'img', 'npy', 'png', 'mat')[trial % 5]}"
        cli("infer old.npy --engine model.onnx --overwrite -o", name)
        with subprocess.Popen([*command(name), "--tile", "16"], stderr=subprocess.PIPE) as process:
            process.stderr.readline()  # the model is loaded
            time.sleep(rng.uniform(0, 1.2 * duration))
            process.kill()
        outcomes.append([np.array_equal(ids_of(name), whole) for whole in maps])
    assert all(map(any, outcomes))


@pytest.mark.parametrize("name", ["m.tif", "m.img", "m.npy", "m.png", "m.mat"])
@pytest.mark.parametrize("share", [0.1, 0.99])
def test_a_full_disk_keeps_the_earlier_map(maps, name, share):
    cli("infer new.npy --engine model.onnx -o", name)
    limit = int(share * Path(name).stat().st_size)
    cli("infer old.npy --engine model.onnx --overwrite -o", name)
    before = sorted(Path().iterdir())

    def little_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    done = subprocess.run(command(name), preexec_fn=little_room, capture_output=True, text=True)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert np.array_equal(ids_of(name), maps[0])
    assert sorted(Path().iterdir()) == before


def test_an_output_that_exists_or_is_an_input_is_refused(toy):
    cli("infer scene.npy --engine model.onnx")
    assert "--overwrite" in refused("infer scene.npy --engine model.onnx")
    assert "is an input" in refused("infer scene.npy --engine model.onnx -o scene.npy --overwrite")
    write_envi("x.raw", toy[0])
    assert "x.hdr is an input" in refused("infer x.raw --engine model.onnx -o x.img --overwrite")


@pytest.mark.parametrize("workers", [1, 2])
def test_many_scenes_go_on_past_a_bad_one(toy, workers):
    Path("bad.tif").write_bytes(b"II*\0nothing")
    np.save("last.npy", toy[0][::-1])
    arguments = f"infer scene.npy bad.tif last.npy --engine model.onnx -o maps --workers {workers}"
    done = subprocess.run([*ELNAS, *arguments.split()], capture_output=True, text=True)
    assert done.returncode == 1
    assert "1 of 3 scenes failed:\n  bad.tif cannot be read" in done.stderr
    assert done.stderr.count("model.onnx runs in ") == workers
    assert np.array_equal(ids_of("maps/last.map.tif"), mapped(toy[0][::-1]))
