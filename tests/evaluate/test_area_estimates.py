"""The estimators and the draw, against the paper, brute force and closed formulas."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rasterio import Affine
from rasterio.crs import CRS

from elnas.evaluate.areas.design import allocate, draw
from elnas.evaluate.areas.estimators import StratifiedSample, Z
from elnas.evaluate.areas.pixel_areas import PixelAreas
from elnas.evaluate.areas.strata import Stratum, open_strata
from elnas.scene.base import Grid
from elnas.scene.labels.raster import stripwise
from tests.helpers import UTM, cli, write_tiff

PAPER_PIXELS = [200_000, 150_000, 3_200_000, 6_450_000]
PAPER_COUNTS = [[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]]
RADIUS = 6_378_137.0
ECCENTRICITY = 0.0818191908426


def zone(south, north, degrees_wide):
    """The area of a box of latitudes and longitudes on WGS 84, from its closed formula."""
    sine = np.sin(np.radians([south, north]))
    e = ECCENTRICITY
    q = (1 - e**2) * (sine / (1 - (e * sine) ** 2) + np.arctanh(e * sine) / e)
    return RADIUS**2 * np.radians(degrees_wide) * (q[1] - q[0]) / 2


def whole_area(crs, transform, rows=40, cols=30):
    return PixelAreas(Grid(rows, cols, CRS.from_user_input(crs), transform))[slice(0, rows)].sum()


def test_the_papers_worked_example_comes_out():
    mapped = np.repeat(np.arange(1, 5, dtype=np.uint8), PAPER_PIXELS)
    labels = np.zeros_like(mapped)
    for start, counts in zip(np.cumsum([0, *PAPER_PIXELS[:-1]]), PAPER_COUNTS, strict=True):
        labels[start + 401 * np.arange(sum(counts))] = np.repeat([1, 2, 3, 4], counts)
    write_tiff("map.tif", mapped.reshape(2500, -1), **UTM)
    write_tiff("sample.tif", labels.reshape(2500, -1), **UTM)
    found = cli("evaluate map.tif sample.tif --areas --json")

    def column(key, scale=1, digits=2):
        return [round(row[key] / scale, digits) for row in found["areas"]]

    assert column("id") == [1, 2, 3, 4]
    assert column("area_m2", 10_000, 0) == [21_158, 11_686, 285_770, 581_386]
    assert column("interval_m2", 10_000, 0) == [6_158, 3_756, 15_510, 16_282]
    assert column("users_accuracy") == [0.88, 0.73, 0.93, 0.96]
    assert column("users_interval") == [0.07, 0.10, 0.04, 0.02]
    assert column("producers_accuracy") == [0.75, 0.85, 0.93, 0.96]
    assert (round(found["oa"], 2), round(found["oa_interval"], 2)) == (0.95, 0.02)
    assert np.round(found["error_matrix"][0], 4).tolist() == [0.0176, 0, 0.0013, 0.0011]
    assert found["counts"] == PAPER_COUNTS
    assert found["warnings"] == []


@pytest.mark.parametrize(
    ("shares", "noise"), [([0.5, 0.3, 0.15, 0.05], 0.25), ([0.6, 0.36, 0.03, 0.01], 0.03)]
)
def test_the_intervals_cover_the_true_areas_about_95_times_in_100(shares, noise):
    rng = np.random.default_rng(0)
    truth = rng.choice([1, 2, 3, 4], (80, 100), p=shares)
    mapped = np.where(rng.random(truth.shape) < noise, rng.integers(1, 5, truth.shape), truth)
    true_shares = np.bincount(truth.ravel())[1:] / truth.size
    covered = []
    with open_strata(mapped) as strata:
        points = allocate(strata.sizes, 400)
        weights = np.array([stratum.area for stratum in strata.sizes.values()]) / truth.size
        for seed in range(500):
            pixels = tuple(draw(strata, points, np.random.default_rng(seed)).T)
            counts = np.zeros((4, 4), int)
            np.add.at(counts, (mapped[pixels] - 1, truth[pixels] - 1), 1)
            sample = StratifiedSample(counts, weights)
            covered.append(np.abs(sample.areas().value - true_shares) <= sample.area_intervals())
    assert 0.93 < np.mean(covered) < 0.99
    assert np.mean(covered, axis=0).min() > 0.91


def test_the_area_and_its_variance_are_unbiased_over_all_possible_samples():
    truths = [[0, 0, 1], [1, 1, 1, 0]]  # each stratum's pixels
    weights = np.array([3, 4]) / 7
    found = []
    for picks in itertools.product(*(itertools.product(own, repeat=2) for own in truths)):
        counts = np.array([np.bincount(pick, minlength=2) for pick in picks])
        shares, intervals = StratifiedSample(counts, weights).areas()
        found.append((shares[0], (intervals[0] / Z) ** 2))
    shares, variances = np.array(found).T
    assert shares.mean() == pytest.approx(3 / 7)
    assert variances.mean() == pytest.approx(shares.var())


def test_the_producers_interval_is_the_spread_of_resampled_estimates():
    counts = 10 * np.array(PAPER_COUNTS)
    weights = np.array(PAPER_PIXELS) / sum(PAPER_PIXELS)
    rng = np.random.default_rng(0)
    draws = np.stack([rng.multinomial(sum(row), row / sum(row), 20_000) for row in counts], 1)
    matrices = weights[:, None] * draws / draws.sum(2, keepdims=True)
    spread = (matrices.diagonal(axis1=1, axis2=2) / matrices.sum(1)).std(0)
    intervals = StratifiedSample(counts, weights).producers_accuracy().interval
    assert intervals == pytest.approx(Z * spread, rel=0.05)


def test_a_faultless_sample_leaves_room_for_what_it_missed():
    sample = StratifiedSample(np.array([[100, 0], [0, 20]]), np.array([0.99, 0.01]))
    assert sample.areas().interval.tolist() == [0, 0]
    assert sample.area_intervals() == pytest.approx([0.03, 0.03], rel=0.25)  # the rule of three


@given(st.lists(st.integers(1, 5000), min_size=1, max_size=8), st.integers(2, 20), st.floats(0, 1))
def test_an_allocation_keeps_the_total_the_floor_and_the_order(pixels, floor, fraction):
    floors = np.minimum(pixels, floor)
    count = int(floors.sum() + fraction * min(sum(pixels) - floors.sum(), 500))
    sizes = {key: Stratum(size, size) for key, size in enumerate(pixels)}
    points = np.array(list(allocate(sizes, count, floor).values()))
    assert points.sum() == count
    assert (floors <= points).all()
    assert (points <= pixels).all()
    assert (np.diff(points[np.lexsort((points, pixels))]) >= 0).all()


def test_rare_classes_get_the_floor_and_the_others_their_share():
    sizes = {1: Stratum(100, 100), 2: Stratum(30_000, 30_000), 3: Stratum(60_000, 60_000)}
    assert allocate(sizes, 350) == {1: 50, 2: 100, 3: 200}


def test_a_draw_in_strips_favours_the_larger_pixels_of_a_geographic_map(monkeypatch):
    monkeypatch.setattr(stripwise, "STRIP_PIXELS", 1)
    ids = np.ones((800, 300), np.uint8)
    write_tiff("map.tif", ids, crs="EPSG:4326", transform=Affine(0.1, 0, 0, 0, -0.1, 80))
    with open_strata("map.tif") as strata:
        pixels = draw(strata, {1: 5000}, np.random.default_rng(0))
    assert len(np.unique(pixels, axis=0)) == 5000
    expected = [zone(north - 20, north, 30) / zone(0, 80, 30) for north in (80, 60, 40, 20)]
    assert np.bincount(pixels[:, 0] // 200) / 5000 == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("west", "north"), [(10, 70), (170, -20), (200, 90)])
def test_a_geographic_map_has_its_true_area_across_the_antimeridian_and_at_a_pole(west, north):
    area = whole_area("EPSG:4326", Affine(0.05, 0, west, 0, -0.05, north), 700, 400)
    assert area == pytest.approx(zone(north - 35, north, 20), rel=1e-5)


def test_web_mercator_is_measured_on_the_ground():
    top, side = 9e6, 10_000
    south, north = np.degrees(np.arctan(np.sinh(np.array([top - 40 * side, top]) / RADIUS)))
    area = whole_area("EPSG:3857", Affine(side, 0, 0, 0, -side, top))
    assert area == pytest.approx(zone(south, north, np.degrees(30 * side / RADIUS)), rel=1e-5)


def test_feet_and_turned_pixels_give_square_metres():
    feet = Affine(10, 0, 1_000_000, 0, -10, 200_000) * Affine.rotation(30)
    assert whole_area("EPSG:2263", feet) == pytest.approx(1200 * (10 * 1200 / 3937) ** 2)


def test_a_world_map_whose_corners_are_not_on_the_earth_takes_its_own_pixel_size():
    assert whole_area("ESRI:54009", Affine(1.2e6, 0, -1.8e7, 0, -4.5e5, 9e6)) == 1200 * 5.4e11
