"""The list of layers in a file is input like any other: it runs safely, or it is refused."""

import copy
import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from elnas.errors import ElnasError
from elnas.runtime.backends import native
from elnas.runtime.backends.agreement import synthetic_pixels
from elnas.runtime.backends.lowering import Operation
from elnas.runtime.backends.native.backend import NativeBackend
from elnas.runtime.model.checksum import SEAL_KEY, seal
from elnas.runtime.model.fused_model import LAYERS_KEYS
from elnas.runtime.model.onnx_file import OnnxFile
from tests.native.models import dilated_model, random_network, small_machine

ODD_VALUES = [-1, 0, 1, 2, 3, 17, 2**31, 10**30, 1e39, float("nan"), "", "votes", None, [], {}, [1]]
TRIALS = 150  # for each model


def with_layers(content, text):
    """Return a file with another list of layers, and a checksum that fits it."""
    model = onnx.load_from_string(content)
    metadata = {entry.key: entry.value for entry in model.metadata_props if entry.key != SEAL_KEY}
    (key,) = metadata.keys() & LAYERS_KEYS
    onnx.helper.set_model_props(model, {**metadata, key: text})
    return OnnxFile(seal(model.SerializeToString()), "fuzzed.onnx")


def places(value):
    """Yield the container and the key of every part of a JSON value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def mutate(description, rng):
    found = list(places(description))
    container, key = found[rng.integers(len(found))]
    alike = [other[name] for other, name in found if type(other[name]) is type(container[key])]
    match rng.integers(6):
        case 0:
            del container[key]
        case 1:
            container[key] = copy.deepcopy(ODD_VALUES[rng.integers(len(ODD_VALUES))])
        case 2 if isinstance(container[key], list):
            container[key].reverse()
        case 3 if isinstance(container[key], int):
            container[key] += int(rng.choice([-2, -1, 1]))
        case _:
            container[key] = copy.deepcopy(alike[rng.integers(len(alike))])


def fuzzed_files():
    networks = [random_network(seed).file for seed in range(6)]
    return [*networks, small_machine("gaussian", 0.5, 1)[2], dilated_model(0).file]


@pytest.mark.driver
@pytest.mark.parametrize("index", range(8))
def test_a_changed_list_of_layers_is_refused_or_runs_within_its_memory(sanitised, index):
    file = fuzzed_files()[index]
    rng = np.random.default_rng(index)
    side = 2 * file.card.radius + 2
    pixels = synthetic_pixels(file.card.bands, (1, side, side, len(file.card.bands.used)))
    refusals = 0
    for _ in range(TRIALS):
        description = json.loads(file.layers_json)
        for _ in range(rng.integers(1, 3)):
            mutate(description, rng)
        try:
            backend = NativeBackend(
                with_layers(file.content, json.dumps(description)), 1, sanitised
            )
        except ElnasError as error:
            assert "fuzzed.onnx" in str(error)
            refusals += 1
        else:
            classes = backend.predict(pixels).classes
            assert classes.shape == (1, 2, 2)
            assert 0 <= classes.min() <= classes.max() < len(file.card.classes)
    assert TRIALS / 4 < refusals < TRIALS - 5


def test_changed_bytes_are_refused_or_parsed():
    content = random_network(1).file.content
    rng = np.random.default_rng(0)
    refusals = 0
    for _ in range(300):
        damaged = bytearray(content)
        place = rng.integers(len(content))
        damaged[place : place + rng.integers(4)] = rng.bytes(rng.integers(1, 4))
        try:
            assert OnnxFile(bytes(damaged), "fuzzed.onnx").fused_model.layers
        except ElnasError:
            refusals += 1
    assert refusals > 200


@pytest.mark.parametrize("text", ["", "[]", "[" * 100_000, '{"layers": []}'], ids=len)
def test_text_that_is_no_list_of_layers_is_refused(text):
    with pytest.raises(ElnasError, match="list of layers is damaged"):
        NativeBackend(with_layers(random_network(0).file.content, text))


def test_a_few_bytes_cannot_ask_for_huge_arrays():
    file = random_network(0).file
    description = json.loads(file.layers_json)
    description["layers"][0]["matrix"] = {"shape": [4096, 1 << 20]}
    with pytest.raises(ElnasError, match="too large"):
        NativeBackend(with_layers(file.content, json.dumps(description)))


def test_weights_are_stored_once():
    for file in fuzzed_files():
        assert "base64" not in file.layers_json


def test_python_and_c_number_the_operations_alike():
    header = (Path(native.__file__).parent / "c" / "engine.h").read_text()
    (names,) = re.findall(r"typedef enum \{([^}]*)\} Operation;", header)
    assert re.findall(r"\w+", names) == [operation.name for operation in Operation]
