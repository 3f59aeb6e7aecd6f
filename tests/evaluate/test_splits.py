from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import rasterio
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from elnas.evaluate.leakage.audit import audit_split
from elnas.evaluate.splits import ROLES, TEST, TRAIN, SplitOptions
from elnas.evaluate.splits.protocols import make_splits, random_twin
from elnas.scene.formats.gdal.reader import gdal
from elnas.scene.labels.reading import read_labels
from tests.helpers import cli, ids_of, refused


def random_fields(seed):
    rng, ids = np.random.default_rng(seed), np.full((40, 50), -1, np.int32)
    for _ in range(rng.integers(2, 25)):
        (top, left), (height, width) = rng.integers(0, 40, 2), rng.integers(1, 18, 2)
        ids[top : top + height, left : left + width] = rng.integers(1, 7)
    return ids


def counts(ids, roles):
    return [
        [np.sum((ids == key) & (roles == role)) for role in ROLES]
        for key in np.unique(ids[ids >= 0])
    ]


@given(
    seed=st.integers(0, 10_000),
    radius=st.integers(0, 4),
    unit=st.sampled_from(["auto", "object", "chunk"]),
    train=st.sampled_from(["50%", "5%", "7"]),
)
def test_a_disjoint_split_holds_against_brute_force(seed, radius, unit, train):
    ids = random_fields(seed)
    assume(len(np.unique(ids)) > 2)
    (split,) = make_splits([ids], SplitOptions(radius=radius, unit=unit, train=train, seed=seed))
    places = {role: np.argwhere(split.roles == role) for role in ROLES}
    for first, second in combinations(places.values(), 2):
        assert cdist(first, second, "chebyshev").min(initial=99) >= 2 * radius + 1
    assert set(ids[split.roles == TRAIN]) == set(ids[ids >= 0])
    assert not split.roles[ids < 0].any()
    assert counts(ids, random_twin(ids, split, 0).roles) == counts(ids, split.roles)


@given(seed=st.integers(0, 10_000), radius=st.integers(0, 3))
def test_the_audit_holds_against_brute_force(seed, radius):
    ids = random_fields(seed)
    assume(len(np.unique(ids)) > 2 and (ids >= 0).sum() > 50)
    (split,) = make_splits([ids], SplitOptions(protocol="random", train="3%", val="3%"))
    nearest = cdist(*(np.argwhere(split.roles == role) for role in (TEST, TRAIN)), "chebyshev").min(
        1
    )
    found = audit_split(ids, split, radius)
    assert (found.min_distance, found.largest_radius) == (nearest.min(), (nearest.min() - 1) // 2)
    assert found.overlap_share == np.mean(nearest < 2 * radius + 1)
    assert found.adjacent_share == np.mean(nearest == 1)
    assert [row.pixels for row in found.kept[:3]] == [np.sum(nearest >= d) for d in (1, 3, 5)]


def test_the_largest_unit_is_held_out():
    stripes = np.repeat([[1] * 20 + [2] * 20], 60, axis=0)
    fields = np.where(np.arange(60)[:, None] % 15 < 5, stripes, -1)
    held_out = [
        make_splits(maps, SplitOptions(radius=2))[0].held_out
        for maps in ([stripes] * 4, [fields], [stripes])
    ]
    assert held_out == [
        "whole scenes",
        "whole fields or objects",
        "far ends of fields that also train",
    ]


def test_a_count_takes_at_most_half_of_a_class():
    ids = np.array([[1] * 30 + [2] * 6 + [3]])
    (split,) = make_splits([ids], SplitOptions(protocol="random", train="10", val="0"))
    assert counts(ids, split.roles) == [[10, 0, 20], [3, 0, 3], [1, 0, 0]]


@pytest.mark.parametrize("name", ["Salinas_gt.mat", "PaviaU_gt.mat"])
def test_every_class_of_the_public_maps_trains_and_is_tested(reference, name):
    ids = read_labels(reference / "scenes/masks" / name).ids
    assert np.all(
        np.array(counts(ids, make_splits([ids], SplitOptions(radius=2))[0].roles))[:, ::2]
    )


def test_pavias_fixed_masks_leak(reference):
    masks = reference / "scenes/masks"
    cli("split", masks / "TRpaviaU.mat", "--test-mask", masks / "TSpaviaU.mat", "-o s.tif")
    assert round(cli("audit s.tif --labels s.labels.tif --json")["overlap_share"], 3) == 0.287
    np.save("plain.npy", ids_of("s.tif").clip(0))
    assert "1,147 pixels" in refused(f"audit plain.npy --labels {masks / 'PaviaU_gt.mat'}")


def test_a_pixel_in_both_masks_is_refused(toy):
    assert "720 pixels" in refused("split labels.npy --test-mask labels.npy -o s.tif")


def test_a_split_is_frozen(toy):
    cli("split labels.npy -o s.tif --radius 1")
    assert cli("audit s.tif --labels labels.npy --json")["disjoint"]
    np.save("other.npy", toy[1][:, ::-1])
    assert "other labels" in refused("audit s.tif --labels other.npy")
    with gdal(), rasterio.open("s.tif", "r+") as file:
        file.write(file.read(1)[::-1, ::-1], 1)
    assert "was changed" in refused("audit s.tif --labels labels.npy")


@pytest.mark.parametrize(("value", "message"), [(0, "no labelled pixel"), (4, "only one class")])
def test_labels_without_two_classes_are_refused(value, message):
    np.save("labels.npy", np.full((5, 5), value))
    assert message in refused("split labels.npy -o s.tif")
    assert not Path("s.tif").exists()
