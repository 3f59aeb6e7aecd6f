"""With cores offline and an ONNX Runtime that aborts, as in an Orin's lower power modes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from elnas.runtime.backends import onnx_runtime_library as library
from tests.helpers import ids_of, mapped
from tests.toys import toy_model

MAIN = """
from pathlib import Path
from elnas.cli.main import main
from elnas.runtime.backends import onnx_runtime_library

onnx_runtime_library.CPU_FOLDER = Path("cpu")
main()
"""


def write_cores(online, present):
    Path("cpu").mkdir(exist_ok=True)
    Path("cpu/online").write_text(f"{online}\n")
    Path("cpu/present").write_text(f"{present}\n")


@pytest.fixture
def orin(toy):
    """Gives a function that runs a command in a process that ONNX Runtime would kill."""
    write_cores("0-3", "0-5")
    Path("site").mkdir()
    Path("site/onnxruntime.py").write_text("import os\nos.abort()\n")
    path = os.pathsep.join(filter(None, ["site", os.environ.get("PYTHONPATH")]))

    def run(command):
        words = [sys.executable, "-c", MAIN, *command.split()]
        environment = {**os.environ, "PYTHONPATH": path}
        return subprocess.run(words, env=environment, capture_output=True, text=True)

    return run


def test_a_dense_model_maps_and_gives_test_vectors(orin, toy):
    assert orin("infer scene.npy --engine model.onnx -o map.tif --probabilities").returncode == 0
    assert np.array_equal(ids_of("map.tif"), mapped(toy[0]))
    assert orin("export model.onnx --test-vectors vectors").returncode == 0


def test_a_model_that_needs_onnx_runtime_says_why_and_names_nvpmodel(orin):
    toy_model(Path("patch.onnx"), mode="patch")
    done = orin("infer scene.npy --engine patch.onnx -o map.tif")
    assert done.returncode == 1
    for words in ("patch-mode model", "Aborted", "4 of 6", "nvpmodel -m"):
        assert words in done.stderr
    assert not Path("map.tif").exists()


def test_doctor_survives_and_tries_the_rest(orin):
    found = json.loads(orin("doctor --engine model.onnx --json").stdout)
    assert (found["onnxruntime"], found["cores_online"], found["cores_present"]) == (None, 4, 6)
    assert any("nvpmodel" in advice for advice in found["advice"])
    statuses = [step["status"] for step in found["steps"]]
    assert statuses == ["passed", "skipped", "skipped", "skipped", "passed", "passed"]


def test_a_release_that_copes_with_offline_cores_is_used(toy, monkeypatch):
    write_cores("0-3", "0-5")
    monkeypatch.setattr(library, "CPU_FOLDER", Path("cpu"))
    assert np.array_equal(mapped(toy[0], backend="onnxruntime"), mapped(toy[0]))


@given(st.lists(st.tuples(st.integers(2, 9), st.integers(1, 4)), min_size=1, max_size=4))
def test_lists_of_cores_are_counted(monkeypatch, gaps_and_lengths):
    parts = []
    last = -2
    for gap, length in gaps_and_lengths:
        first, last = last + gap, last + gap + length - 1
        parts.append(f"{first}-{last}" if length > 1 else f"{first}")
    write_cores(",".join(parts), "0-63")
    monkeypatch.setattr(library, "CPU_FOLDER", Path("cpu"))
    assert library.count_cores() == (sum(length for _, length in gaps_and_lengths), 64)
