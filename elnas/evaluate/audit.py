"""What a split's geometry allows. Two windows of radius r overlap unless d ≥ 2r+1."""

import numpy as np
from scipy import ndimage

from elnas.errors import ElnasError
from elnas.evaluate.splits import ROLES, TEST, TRAIN, VAL, Split
from elnas.records import Frozen
from elnas.scene.base import Grid

FAR = 2**30  # the distance to a role that has no pixel
LISTED_RADII = 8


class Kept(Frozen):
    """The test pixels that are admissible at a radius."""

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
    kept: tuple[Kept, ...]
    masking: Masking


def distance_to(mask: np.ndarray) -> np.ndarray:
    """The Chebyshev distance from each pixel to the nearest one in `mask`."""
    if not mask.any():
        return np.full(mask.shape, FAR, np.int32)
    return ndimage.distance_transform_cdt(~mask, "chessboard")


def largest_radius(split: Split) -> int | None:
    """The largest radius at which every test pixel is admissible; None if nothing limits it."""
    least = _least(distance_to(split.roles == TRAIN), split.roles == TEST)
    return None if least is None else (least - 1) // 2


def is_boundary(ids: np.ndarray) -> np.ndarray:
    return ndimage.maximum_filter(ids, 3) != ndimage.minimum_filter(ids, 3)


def masked(ids: np.ndarray, split: Split, radius: int) -> tuple[np.ndarray, np.ndarray]:
    """The admissible test pixels, and the labelled pixels that are given up to keep them so."""
    kept = (split.roles == TEST) & (distance_to(split.roles == TRAIN) > 2 * radius)
    return kept, (ids >= 0) & ~kept & (split.roles != TRAIN) & (split.roles != VAL)


def audit_split(ids: np.ndarray, split: Split, radius: int) -> Audit:
    train, val, test = masks = [split.roles == role for role in ROLES]
    if not (train.any() and test.any()):
        raise ElnasError("An audit needs a split with both training and test pixels.")
    from_train = distance_to(train)
    distances, tested = from_train[test], ids[test]
    (kept, removed), boundary = masked(ids, split, radius), is_boundary(ids)
    named = dict(zip(("train", "validation", "test"), masks, strict=True))
    return Audit(
        hash=split.hash,
        held_out=split.held_out,
        pixels={name: mask.sum() for name, mask in named.items()},
        classes={name: len(np.unique(ids[mask])) for name, mask in named.items()},
        min_distance=distances.min(),
        min_distance_validation_train=_least(from_train, val),
        min_distance_validation_test=_least(distance_to(val), test),
        largest_radius=(distances.min() - 1) // 2,
        radius=radius,
        disjoint=bool(distances.min() > 2 * radius),
        overlap_share=np.mean(distances <= 2 * radius),
        adjacent_share=np.mean(distances == 1),
        kept=tuple(
            Kept(radius=r, pixels=len(left), classes=len(np.unique(left)))
            for r in range(max(LISTED_RADII, radius) + 1)
            for left in [tested[distances > 2 * r]]
        ),
        masking=Masking(
            removed=removed.sum(),
            boundary_share_kept=boundary[kept].mean() if kept.any() else None,
            boundary_share_removed=boundary[removed].mean() if removed.any() else None,
        ),
    )


def shares_ground(known: Split, grid: Grid, asked: Split, other: Grid, radius: int) -> bool:
    """Whether test pixels of one georeferenced scene lie by the training pixels of another."""
    if not (grid.crs and grid.crs == other.crs and grid.transform and other.transform):
        return False
    rows, cols = np.nonzero(asked.roles == TEST)
    x, y = (~grid.transform * other.transform) * (cols + 0.5, rows + 0.5)
    if not (inside := (x >= 0) & (x < grid.cols) & (y >= 0) & (y < grid.rows)).any():
        return False
    distances = distance_to(known.roles == TRAIN)[y[inside].astype(int), x[inside].astype(int)]
    return bool(distances.min() <= 2 * radius)


def _least(distances: np.ndarray, mask: np.ndarray) -> int | None:
    least = int(distances[mask].min(initial=FAR))
    return least if least < FAR else None
