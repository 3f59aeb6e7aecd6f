"""Splits: a role for each pixel, frozen by the hashes in the file's tags."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import ConfigDict, Field, field_validator, model_validator

from elnas.errors import ElnasError
from elnas.records import Frozen
from elnas.scene.formats.writing import Raster, write_raster
from elnas.scene.labels.legend import Legend
from elnas.scene.labels.reading import Labels, read_ids
from elnas.scene.labels.strips import class_index, count_ids, strips
from elnas.scene.schema import MAX_RADIUS, ClassInfo

UNUSED, TRAIN, VAL, TEST = range(4)
ROLES = (TRAIN, VAL, TEST)
LEGEND = Legend(
    (
        ClassInfo(id=TRAIN, name="train", color=(0, 70, 160)),
        ClassInfo(id=VAL, name="validation", color=(230, 130, 0)),
        ClassInfo(id=TEST, name="test", color=(185, 222, 205)),
    )
)
VERSION = 1
PREFIX = "elnas_split_"
DEFAULT_RADIUS = 4


class SplitOptions(Frozen):
    model_config = ConfigDict(title="Making a split")

    protocol: Literal["disjoint", "random"] = Field(
        "disjoint", description="Keep the windows of the three parts apart, or draw single pixels."
    )
    unit: Literal["auto", "scene", "object", "chunk"] = Field(
        "auto", description="What a disjoint split holds out; auto takes the largest that works."
    )
    train: str = Field("50%", description="A share of each class, or pixels a class: 3% or 20.")
    val: str = Field("20%", description="The same for validation. The rest is for testing.")
    radius: int | None = Field(
        None,
        ge=0,
        le=MAX_RADIUS,
        description="How far a model may look, in pixels: 4, or what a given split keeps apart.",
    )
    seed: int = Field(0, ge=0, lt=2**32, description="Repeats a result.")

    @field_validator("train", "val")
    @classmethod
    def _is_amount(cls, text: str) -> str:
        if not re.fullmatch(r"\d{1,9}|\d{1,3}(\.\d+)?%", text):
            raise ValueError(f"'{text}' is neither a share such as 3% nor a count such as 20")
        return text

    @model_validator(mode="after")
    def _adds_up(self) -> "SplitOptions":
        shares = [float(text[:-1]) for text in (self.train, self.val) if text.endswith("%")]
        if sum(shares) > 100 or not float(self.train.rstrip("%")):
            raise ValueError("Training needs some pixels, and with validation at most 100%.")
        return self

    def sizes(self, available: int) -> tuple[int, int, int]:
        """A class's pixels for each role.

        Every class trains. A count takes at most half of what is left of the class.
        """
        train = max(_amount(self.train, available, available), 1)
        val = _amount(self.val, available, available - train)
        if self._leaves_test and available > train:
            val = min(val, available - train - 1)
        return train, val, available - train - val

    @property
    def _leaves_test(self) -> bool:
        return sum(float(t[:-1]) for t in (self.train, self.val) if t.endswith("%")) < 100


def _amount(text: str, whole: int, left: int) -> int:
    if text.endswith("%"):
        return min(int(np.ceil(round(float(text[:-1]) * whole / 100, 6))), left)
    return min(int(text), left // 2)


@dataclass(frozen=True)
class Split:
    roles: np.ndarray  # uint8 [rows, cols]
    settings: Mapping[str, str] = field(default_factory=dict)  # empty for a plain raster

    @property
    def hash(self) -> str:
        return _hash(self.roles.astype(np.uint8))

    @property
    def held_out(self) -> str:
        """What the test pixels are, in words."""
        return self.settings.get("held_out", "the test pixels of the given split")


def count_roles(ids: np.ndarray, roles: np.ndarray) -> dict[int, list[int]]:
    """Return each class's training, validation and test pixels, by ascending id."""
    classes = np.array(list(count_ids(ids)), int)
    counts = np.zeros((len(classes) + 1, 4), int)
    for rows in strips(ids.shape) if len(classes) else ():
        cells = 4 * class_index(ids[rows], classes) + roles[rows]
        counts += np.bincount(cells.ravel(), minlength=counts.size).reshape(counts.shape)
    return dict(zip(classes.tolist(), counts[:-1, 1:].tolist(), strict=True))


def write_split(path: Path, split: Split, labels: Labels) -> None:
    tags = {
        **split.settings,
        "version": str(VERSION),
        "roles_hash": split.hash,
        "labels_hash": _hash(labels.ids.astype("<i4")),
    }
    notes = {PREFIX + key: value for key, value in tags.items()}
    write_raster(path, Raster(labels.grid, LEGEND, notes), split.roles)


def read_split(source: Path | str, labels: Labels) -> Split:
    """Read roles on the labels' grid, and check that they belong to these labels."""
    roles, meta = read_ids(source, labels.grid)
    if roles.max() > TEST:
        raise ElnasError(
            f"{source} holds the value {roles.max()}. A split has 0 unused, 1 train, 2 validation "
            "and 3 test."
        )
    tags = {key.removeprefix(PREFIX): v for key, v in meta.tags.items() if key.startswith(PREFIX)}
    split = Split(roles.clip(0).astype(np.uint8), tags)
    if tags and tags.get("version") != str(VERSION):
        raise ElnasError(
            f"{source} is a split of version {tags.get('version')}, and this elnas reads version "
            f"{VERSION}. Upgrade elnas."
        )
    if tags and tags.get("roles_hash") != split.hash:
        raise ElnasError(f"{source} fails its hash: it was changed, or made for another grid.")
    if tags and tags.get("labels_hash") != _hash(labels.ids.astype("<i4")):
        raise ElnasError(
            f"{source} fails its hash: it was made for other labels, or with another --ignore or "
            "--background."
        )
    if unlabelled := int(((split.roles > 0) & (labels.ids < 0)).sum()):
        raise ElnasError(f"{source} gives a role to {unlabelled:,} pixels that have no label.")
    return split


def from_masks(train: Labels, test: Labels, val: Labels | None = None) -> tuple[Split, Labels]:
    """One split and one label map from a label map for each role."""
    parts = {role: part for role, part in zip(ROLES, (train, val, test), strict=True) if part}
    if twice := int((np.sum([part.ids >= 0 for part in parts.values()], 0) > 1).sum()):
        raise ElnasError(f"{twice:,} pixels are labelled in more than one mask.")
    roles = np.select([part.ids >= 0 for part in parts.values()], list(parts)).astype(np.uint8)
    ids = np.maximum.reduce([part.ids for part in parts.values()])
    labels = Labels(ids, train.grid, {**test.names, **train.names}, {**test.colors, **train.colors})
    return Split(roles, {"protocol": "masks", "held_out": "the given test mask"}), labels


def _hash(values: np.ndarray) -> str:
    return hashlib.sha256(str(values.shape).encode() + values.tobytes()).hexdigest()[:16]
