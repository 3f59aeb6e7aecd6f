"""Audits a split's distances. Windows of radius r overlap unless they are 2r+1 apart."""

import numpy as np

from elnas.errors import ElnasError
from elnas.evaluate.edges import is_boundary
from elnas.evaluate.geometry import distance_to, near_value
from elnas.evaluate.leakage.verdict import Evidence, judge
from elnas.evaluate.splits import ROLE_NAMES, TEST, TRAIN, VAL, Split, count_roles
from elnas.records import Frozen
from elnas.scene.labels.raster.stripwise import class_index, strips

LISTED_RADII = 8


class Admissible(Frozen):
    """The test pixels whose windows overlap no training window at a radius."""

    radius: int
    pixels: int
    classes: int


class Masking(Frozen):
    """Whether leaving out the pixels near training changes what kind of pixel is scored.

    A boundary pixel touches another class or an unlabelled pixel, and is usually harder.
    """

    removed: int  # labelled, but unused or too near training
    boundary_share_kept: float | None
    boundary_share_removed: float | None


class Audit(Frozen):
    """The distances between a split's subsets. A distance is None if a subset is empty."""

    hash: str
    held_out: str
    pixels: dict[str, int]
    classes: dict[str, int]
    min_distance: int | None  # from training to test
    min_distance_validation_train: int | None
    min_distance_validation_test: int | None
    largest_radius: int | None
    radius: int
    disjoint: bool  # at that radius, no test window overlaps a training window
    overlap_share: float
    adjacent_share: float
    kept: tuple[Admissible, ...]
    masking: Masking


def audit_split(ids: np.ndarray, split: Split, radius: int) -> Audit:
    """Return the audit of a split of the label map `ids`, for windows of this radius."""
    per_class = count_roles(ids, split.roles)
    counts = dict(zip(ROLE_NAMES, np.reshape(list(per_class.values()), (-1, 3)).T, strict=True))
    if not (counts["train"].any() and counts["test"].any()):
        raise ElnasError("An audit needs a split with both training and test pixels.")
    last_radius = max(LISTED_RADII, radius)
    validation_to_test = _min_distance(split, VAL, TEST)  # first, so one distance map is in memory
    from_train = distance_to(split.roles == TRAIN)
    histogram = _test_distances(
        ids, split, np.array(list(per_class)), from_train, 2 * last_radius + 1
    )
    train_to_test = _min_over_role(from_train, split, TEST)
    overlap_share = histogram[:, : 2 * radius + 1].sum() / histogram.sum()
    admissible = [histogram[:, 2 * r + 1 :].sum(1) for r in range(last_radius + 1)]
    return Audit(
        hash=split.hash,
        held_out=split.held_out,
        pixels={name: sizes.sum() for name, sizes in counts.items()},
        classes={name: np.count_nonzero(sizes) for name, sizes in counts.items()},
        min_distance=train_to_test,
        min_distance_validation_train=_min_over_role(from_train, split, VAL),
        min_distance_validation_test=validation_to_test,
        largest_radius=_radius_within(train_to_test),
        radius=radius,
        disjoint=judge(Evidence(radius), overlap_share, split.held_out).verdict == "leak-free",
        overlap_share=overlap_share,
        adjacent_share=histogram[:, 1].sum() / histogram.sum(),
        kept=tuple(
            Admissible(radius=r, pixels=sizes.sum(), classes=np.count_nonzero(sizes))
            for r, sizes in enumerate(admissible)
        ),
        masking=_masking(ids, split, radius),
    )


def largest_radius(split: Split) -> int | None:
    """Return the largest radius at which all test pixels are admissible; None if any will do."""
    return _radius_within(_min_distance(split, TRAIN, TEST))


def _min_distance(split: Split, first: int, second: int) -> int | None:
    """Return the minimum distance between two roles, or None if either has no pixels."""
    if not ((split.roles == first).any() and (split.roles == second).any()):
        return None
    return _min_over_role(distance_to(split.roles == first), split, second)


def kept_and_removed(
    ids: np.ndarray, split: Split, radius: int, rows: slice
) -> tuple[np.ndarray, np.ndarray]:
    """Return these rows' admissible test pixels, and the labelled pixels lost to the buffer."""
    roles = split.roles[rows]
    kept = (roles == TEST) & ~near_value(split.roles, TRAIN, 2 * radius, rows)
    return kept, (ids[rows] >= 0) & ~kept & (roles != TRAIN) & (roles != VAL)


def _radius_within(distance: int | None) -> int | None:
    return None if distance is None else (distance - 1) // 2


def _min_over_role(distances: np.ndarray, split: Split, role: int) -> int | None:
    found = (distances[rows][split.roles[rows] == role] for rows in strips(distances.shape))
    return min((int(values.min()) for values in found if len(values)), default=None)


def _test_distances(
    ids: np.ndarray, split: Split, classes: np.ndarray, from_train: np.ndarray, longest: int
) -> np.ndarray:
    """Count test pixels by class and by distance from training, up to `longest`."""
    histogram = np.zeros((len(classes), longest + 1), int)
    for rows in strips(ids.shape):
        tested = (split.roles[rows] == TEST) & (ids[rows] >= 0)
        distances = np.minimum(from_train[rows][tested].astype(int), longest)
        cells = class_index(ids[rows][tested], classes) * (longest + 1) + distances
        histogram += np.bincount(cells, minlength=histogram.size).reshape(histogram.shape)
    return histogram


def _masking(ids: np.ndarray, split: Split, radius: int) -> Masking:
    pixels = np.zeros(2, int)  # kept and removed
    on_boundary = np.zeros(2, int)
    for rows in strips(ids.shape):
        masks = kept_and_removed(ids, split, radius, rows)
        boundary = is_boundary(ids, rows)
        pixels += [np.count_nonzero(mask) for mask in masks]
        on_boundary += [np.count_nonzero(mask & boundary) for mask in masks]
    shares = [
        part / whole if whole else None for part, whole in zip(on_boundary, pixels, strict=True)
    ]
    return Masking(
        removed=pixels[1], boundary_share_kept=shares[0], boundary_share_removed=shares[1]
    )
