"""Whatever passes a healthy camera, the stream's map is the file's."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import elnas
from elnas.pipeline.engines import open_backend
from elnas.pipeline.live import infer_stream
from elnas.runtime.mapper import Mapper
from elnas.runtime.options import EngineOptions, Sensor
from tests.belts import piece_kinds
from tests.helpers import write_envi

REAL_TASKS = (
    "aircraft",
    "chicken_drawn_0",
    "crowns_mlbs",
    "floods_drawn_0",
    "pines_drawn_0",
    "powders",
    "salami_days",
    "samson_drawn_0",
    "weeds",
    "zurich_drawn_0",
)
FIRST_LINES = 24  # which are left as they are, to show the units


def bright(values, rows, rng):
    values[rows] *= rng.uniform(1.5, 4)


def shadow(values, rows, rng):
    values[rows] *= rng.uniform(0.2, 0.6)


def foreign_object(values, rows, rng):
    """Dark or bright, at an edge or across the whole width."""
    _, cols, bands = values.shape
    width = rng.choice([1, 3, cols // 3, cols])
    left = rng.choice([0, cols - width])
    tint = np.interp(np.arange(bands), np.linspace(0, bands, 5), rng.uniform(0.3, 1.7, 5))
    spectrum = values[rows.start].mean(0) * tint * rng.choice([0.1, 0.5, 1, 3])
    place = values[rows, left : left + width]
    place[:] = spectrum * rng.normal(1, 0.01, place.shape)


def uniform_stretch(values, rows, rng):
    spectrum = values[rows.start, rng.integers(values.shape[1])]
    values[rows] = spectrum * rng.normal(1, 0.01, values[rows].shape)


def vignetting(values, rows, rng):
    across = np.linspace(-1, 1, values.shape[1])[:, None]
    values *= 1 - rng.uniform(0.1, 0.3) * across**2


def sideways_drift(values, rows, rng):
    """Strips along the track, like crop rows, that move by a column every few lines."""
    ground = values[rows.start].copy()
    for step in range(len(values) - rows.start):
        moved = np.roll(ground, min(step // 4, 8), axis=0)
        values[rows.start + step] = moved * rng.normal(1, 0.01, ground.shape)


EVENTS = st.lists(
    st.sampled_from([bright, shadow, foreign_object, uniform_stretch, vignetting, sideways_drift]),
    max_size=4,
    unique=True,
)


def with_events(values, events, seed):
    rng = np.random.default_rng(seed)
    values = values.astype(np.float64)
    for event in events:
        top = int(rng.integers(FIRST_LINES, len(values) - 8))
        event(values, slice(top, top + int(rng.integers(4, 30))), rng)
    return values


def assert_stream_equals_file(model, cube, batch):
    expected = elnas.load(model, threads=1).predict(cube, layout="bands-last")
    for interleave in ("bil", "bip"):
        write_envi("x.img", cube, interleave)
        sink = io.BytesIO()
        backend = open_backend(model, EngineOptions(threads=1))
        with backend, Mapper(backend) as mapper, Path("x.img").open("rb") as source:
            infer_stream(mapper, "x.hdr", source, sink, sensor=Sensor(batch=batch))
        assert sink.getvalue() == expected.tobytes(), interleave


@pytest.fixture(scope="module", params=REAL_TASKS)
def real(request, reference, tmp_path_factory):
    """A task's model, and the start of its first scene."""
    listing = reference / "tasks" / request.param / "train.csv"
    first = next(csv.DictReader(listing.read_text().splitlines()))
    files = [listing.parent / first[column] for column in ("scene", "labels")]
    sources = files if request.param == "weeds" else [listing]
    model = elnas.fit(*sources, model="mkl", radius=0, max_per_class=15)
    scene = elnas.open(files[0])
    middle = max(len(scene) // 2 - 50, 0)
    cube = np.concatenate([scene[middle : middle + 100]] * 5)[:100]
    path = tmp_path_factory.mktemp("healthy") / "model.onnx"
    model.save(path)
    return path, cube


@pytest.mark.trains
@settings(max_examples=6)
@given(events=EVENTS, seed=st.integers(0, 1000), batch=st.sampled_from([1, 32]))
def test_real_scenes(real, events, seed, batch):
    model, cube = real
    limits = np.iinfo(cube.dtype) if cube.dtype.kind in "iu" else np.finfo(cube.dtype)
    changed = with_events(cube, events, seed).clip(limits.min, limits.max)
    assert_stream_equals_file(model, changed.astype(cube.dtype), batch)


X = np.linspace(0, 1, 40)
MATERIALS = np.array([0.08 + 0 * X, 0.5 + 0.2 * np.sin(6 * X), 0.3 + 0.4 * X, 0.85 + 0 * X])
BELT, PAPER = 0, 3


def raw_counts(reflectance, seed):
    """What a camera with a halogen lamp, shot noise and a dark level makes of it."""
    signal = 4000 * reflectance * np.exp(-(((X - 0.55) / 0.35) ** 2))
    noise = 0.5 * np.sqrt(signal + 25) * np.random.default_rng(seed).standard_normal(signal.shape)
    return (signal + noise + 40).clip(0, 65535).astype(np.uint16)


@pytest.fixture(scope="module")
def belt_model(tmp_path_factory):
    kinds = piece_kinds(80, 64)
    kinds[70:, :20] = PAPER
    cube = raw_counts(MATERIALS[kinds], 0)
    path = tmp_path_factory.mktemp("healthy") / "model.onnx"
    elnas.fit(cube, kinds + 1, model="mkl", radius=0, max_per_class=50).save(path)
    return path


@pytest.mark.trains
@settings(max_examples=40)
@given(
    events=EVENTS,
    paper=st.integers(0, 100),
    seed=st.integers(0, 1000),
    batch=st.sampled_from([1, 32]),
)
def test_a_dark_belt_that_a_sheet_of_paper_crosses(belt_model, events, paper, seed, batch):
    kinds = piece_kinds(160, 64, seed)
    kinds[paper : paper + 30] = PAPER
    kinds[paper + 30 : paper + 36] = BELT
    cube = raw_counts(with_events(MATERIALS[kinds], events, seed), seed)
    assert_stream_equals_file(belt_model, cube, batch)
