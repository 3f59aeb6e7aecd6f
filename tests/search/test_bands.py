"""The choice of a few bands, and the captures that a model of them reads."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import elnas
from elnas.network.genotype import Genotype
from elnas.pipeline.data import SampleOptions, Sources
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.search.bands import BandSearch, follows_previous
from elnas.search.separability import Separability
from elnas.training.inputs import TrainingSet
from tests.helpers import cli, refused, write_envi
from tests.toys import toy_samples, toy_scene

BANDS = 40
TELLING = (5, 17, 18, 31)  # each is brighter in one of four classes
WAVELENGTHS = 900 + 3.0 * np.arange(BANDS)
QUICK = {"model": "mkl", "radius": 1, "max_per_class": 25}


def scene(seed=0):
    """Five stripes that differ in one band each, among bands with far louder noise."""
    rng = np.random.default_rng(seed)
    labels = np.broadcast_to(1 + np.arange(30) // 6, (26, 30)).astype(np.uint8)
    cube = rng.normal(2000, 20, (26, 30, BANDS))
    cube[:, :, [2, 25]] += rng.normal(0, 300, (26, 30, 2))
    for key, band in enumerate(TELLING, 2):
        cube[labels == key, band] += 200
    return cube.astype(np.uint16), labels


def header(wavelengths):
    return f"wavelength units = nm\nwavelength = {{{', '.join(map(str, wavelengths))}}}\n"


def chosen(cube, labels, **options):
    dataset = load_dataset(Sources(scene=cube, labels=labels), 1)
    return dataset.samples(0, SampleOptions(**options)).bands.used


@pytest.fixture(scope="module")
def judge():
    cube, labels = scene()
    samples = load_dataset(Sources(scene=cube[:, :, 14:26], labels=labels), 1).samples()
    return Separability(TrainingSet(samples, normalise=True), 0)


def test_the_bands_that_carry_the_classes_are_chosen():
    assert set(TELLING) <= set(chosen(*scene(), max_bands=5))


def test_classes_that_lie_far_apart_still_get_their_band(monkeypatch):
    monkeypatch.setattr("elnas.search.separability.MAX_PAIRS", 20)
    cube, labels = scene()
    cube[labels == 5, TELLING[3]] += 3000
    assert TELLING[3] in chosen(cube, labels, max_bands=5)


def test_validation_and_test_pixels_do_not_sway_the_choice():
    cube, labels = scene()
    roles = np.broadcast_to(np.repeat([1, 0, 2, 3], [10, 4, 6, 6])[:, None], labels.shape)
    altered = cube.copy()
    altered[12:, :, 9] += 500 * labels[12:].astype(np.uint16)
    found = [
        load_dataset(Sources(scene=values, labels=labels, split=roles.astype(np.uint8)), 1)
        .samples(0, SampleOptions(max_bands=5))
        .bands.used
        for values in (cube, altered)
    ]
    assert found[0] == found[1]


def test_adding_each_band_equals_judging_each_set(judge):
    expected = [np.inf if band in (3, 7) else judge.confusion([3, 7, band]) for band in range(12)]
    assert judge.confusion_with_each([3, 7]) == pytest.approx(expected)


@pytest.mark.parametrize("ranges", [1, 2, 3])
def test_the_search_finds_what_brute_force_does(judge, ranges):
    sets = [list(bands) for bands in combinations(range(12), 3)]
    admitted = [bands for bands in sets if (np.diff(bands) > 1).sum() < ranges]
    found = BandSearch(judge, np.arange(12) > 0, ranges).run(3)
    assert found == min(admitted, key=judge.confusion)


@given(st.integers(1, 14), st.integers(1, 5), st.sets(st.integers(1, 11), max_size=4))
def test_the_limits_hold_whatever_the_gaps(judge, count, ranges, gaps):
    follows = ~np.isin(np.arange(12), [0, *gaps])
    found = np.array(BandSearch(judge, follows, ranges).run(count))
    assert 1 <= len(found) <= count
    assert (np.diff(found) > 0).all()
    assert 1 + ((np.diff(found) > 1) | ~follows[found[1:]]).sum() <= ranges
    if not gaps:
        assert len(found) == min(count, 12)


def test_a_run_ends_at_a_dropped_band_and_at_a_jump_in_wavelength():
    bands = toy_samples(bands=6, wavelengths=(400, 410, 420, 500, 510, 520)).bands
    bands = bands.model_copy(update={"used": (0, 1, 2, 3, 5, 6)})
    assert follows_previous(bands).tolist() == [False, True, True, False, False, True]


@pytest.mark.parametrize("count", [1, 2, 3, 100])
def test_any_count_gives_a_model(count):
    cube, labels = scene()
    model = elnas.fit(cube, labels, max_bands=count, **QUICK)
    assert len(model.card.bands.used) == min(count, BANDS)
    assert model.predict(cube).all()


def test_a_capture_of_only_the_chosen_bands_gives_the_same_map():
    cube, labels = scene()
    write_envi("all.img", cube, extra=header(WAVELENGTHS))
    model = elnas.fit("all.img", labels, max_bands=6, band_ranges=3, **QUICK)
    model.save("model.onnx")
    used = list(model.card.bands.used)
    expected = model.predict("all.img")
    assert (expected == labels).mean() > 0.97

    write_envi("few.img", cube[:, :, used], extra=header(WAVELENGTHS[used]))
    write_envi("bare.img", cube[:, :, used])
    np.save("first.npy", np.moveaxis(cube[:, :, used], 2, 0))
    for source in ("few.img", "bare.img", "first.npy"):
        cli(f"infer {source} --engine model.onnx -o map.npy --overwrite")
        assert np.array_equal(np.load("map.npy"), expected)
    assert np.array_equal(model.predict(cube[:, :, used]), expected)
    assert np.array_equal(list(model.stream(cube[:, :, used])), expected)

    regions = cli("info model.onnx --json")["camera_ranges"]
    assert len(regions) <= 3
    assert [item["offset"] + n for item in regions for n in range(item["height"])] == used
    assert regions[0]["from_nm"] == WAVELENGTHS[used[0]]
    assert f"offset {used[0]}" in cli("info model.onnx")


def test_a_camera_set_one_band_off_is_refused():
    cube, labels = scene()
    write_envi("all.img", cube, extra=header(WAVELENGTHS))
    model = elnas.fit("all.img", labels, max_bands=3, **QUICK)
    model.save("model.onnx")
    beside = np.array(model.card.bands.used) + 1
    write_envi("off.img", cube[:, :, beside], extra=header(WAVELENGTHS[beside]))
    assert "lacks" in refused("infer off.img --engine model.onnx -o map.npy")
    write_envi("short.img", cube[:, :, :7])
    assert "chose 3" in refused("infer short.img --engine model.onnx -o map.npy")


def test_teachers_get_the_same_windows_with_all_bands_despite_nodata_in_some():
    cube, labels = scene()
    cube = cube.astype(np.float32)
    cube[3:6, 3:6, 0] = np.nan
    dataset = load_dataset(Sources(scene=cube, labels=labels), 1)
    samples = dataset.samples(0, SampleOptions(max_bands=4))
    few, every = samples.train, samples.all_bands.train
    assert np.array_equal(few.places, every.places)
    assert np.array_equal(few.valid, every.valid)
    used = list(samples.bands.used)
    assert np.array_equal(few.values[few.valid], every.values[every.valid][:, used])


def test_a_genotype_keeps_the_limits_and_training_chooses_the_bands():
    cube, labels = scene()
    np.save("scene.npy", cube)
    np.save("labels.npy", labels)
    data = "scene.npy labels.npy --effort 0.02 --max-per-class 15"
    cli(f"search {data} -o g.json --radius 0 --no-keep-cells --max-bands 6 --band-ranges 3")
    genotype = Genotype.read(Path("g.json"))
    assert (genotype.max_bands, genotype.band_ranges) == (6, 3)
    cli(f"train {data} --genotype g.json -o model.pt")
    assert len(elnas.load("model.pt").card.bands.used) == 6
    adapting = f"train {data} --from model.pt -o new.pt --folds 0"
    assert "keeps its bands" in refused(f"{adapting} --max-bands 3")
    assert "needs --max-bands" in refused(f"search {data} -o h.json --band-ranges 2")


@pytest.mark.trains
@pytest.mark.parametrize(("step", "ranges"), [(2, 2), (2, None), (4, 1)])
def test_offsets_and_heights_are_multiples_of_the_step(step, ranges):
    cube, labels = toy_scene(bands=31)
    options = {"max_bands": 7, "band_ranges": ranges, "band_step": step, "drop_bands": "4"}
    elnas.fit(cube, labels, model="mkl", radius=0, max_per_class=20, **options).save("m.onnx")
    regions = cli("info m.onnx --json")["camera_ranges"]
    assert len(regions) <= (ranges or 3)
    assert sum(region["height"] for region in regions) == 7 // step * step
    assert not any(region[key] % step for region in regions for key in ("offset", "height"))
