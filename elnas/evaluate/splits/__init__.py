"""Splits: a role for each pixel, stored with hashes that detect changes.

Throughout this package, `maps` holds each scene's class ids, with -1 where there is no label.
`radius` is that of the model's windows. `shared` says where the scenes overlap or are adjacent, so
that buffers also hold between scenes. `wanted` is the `[classes, 3]` pixels that each role should
get, and a unit is a group of pixels that is held out whole.
"""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from elnas.errors import ElnasError, Option
from elnas.files import FileSet
from elnas.records import Frozen
from elnas.scene.formats.writers.create import write_raster
from elnas.scene.formats.writers.raster import Raster
from elnas.scene.labels.legend import Legend
from elnas.scene.labels.names import real_names
from elnas.scene.labels.raster.id_raster import IdRaster, NotAlignedError
from elnas.scene.labels.raster.stripwise import class_index, count_ids, strips, translate
from elnas.scene.labels.reading import Labels
from elnas.scene.opening import SceneSource, open_map
from elnas.scene.schema import MAX_RADIUS, ClassInfo

UNUSED, TRAIN, VAL, TEST = range(4)
ROLES = (TRAIN, VAL, TEST)
ROLE_NAMES = ("train", "validation", "test")
LEGEND = Legend(
    (
        ClassInfo(id=TRAIN, name="train", color=(0, 70, 160)),
        ClassInfo(id=VAL, name="validation", color=(230, 130, 0)),
        ClassInfo(id=TEST, name="test", color=(185, 222, 205)),
    )
)
VERSION = 1
PREFIX = "elnas_split_"
FOLDS_KEY = "elnas_folds"  # marks a raster of fold numbers, which would look like roles
DEFAULT_RADIUS = 4


def _as_amount(value: object) -> str:
    """Return a count or a share as text: 20 as `20`, and 0.03 as `3%`."""
    is_share = isinstance(value, float | np.floating) and 0 <= value <= 1
    text = f"{100 * value:g}%" if is_share else str(value)  # type: ignore[operator]
    if not re.fullmatch(r"\d{1,9}|\d{1,3}(\.\d+)?%", text):
        raise ValueError(f"'{text}' is neither a share such as 3% nor a count such as 20")
    return text


Amount = Annotated[str, BeforeValidator(_as_amount)]


class SplitOptions(Frozen):
    """How labelled pixels are divided among training, validation and test."""

    model_config = ConfigDict(title="Making a split")

    protocol: Literal["disjoint", "random"] = Field(
        "disjoint", description="Keep the windows of the three parts apart, or draw single pixels."
    )
    unit: Literal["auto", "scene", "object", "chunk"] = Field(
        "auto", description="What a disjoint split holds out; auto takes the largest that works."
    )
    train: Amount = Field("50%", description="A share of each class, or pixels a class: 3% or 20.")
    val: Amount = Field("20%", description="The same for validation. The rest is for testing.")
    radius: int | None = Field(
        None,
        ge=0,
        le=MAX_RADIUS,
        description="The model's largest radius in pixels: 4, or what a given split allows.",
    )
    seed: int = Field(0, ge=0, lt=2**32, description="The random seed.")

    @model_validator(mode="after")
    def _adds_up(self) -> "SplitOptions":
        if self._percent_taken > 100 or not float(self.train.rstrip("%")):
            raise ValueError("Training needs some pixels, and with validation at most 100%.")
        return self

    def sizes(self, available: int) -> tuple[int, int, int]:
        """Return the training, validation and test pixels of a class of this size.

        Every class trains. A count takes at most half of what is left of the class.
        """
        train = max(_amount(self.train, available, available), 1)
        val = _amount(self.val, available, available - train)
        if self._percent_taken < 100 and available > train:
            val = min(val, available - train - 1)
        return train, val, available - train - val

    @property
    def _percent_taken(self) -> float:
        return sum(float(text[:-1]) for text in (self.train, self.val) if text.endswith("%"))


def _amount(text: str, whole: int, left: int) -> int:
    if text.endswith("%"):
        return min(int(np.ceil(round(float(text[:-1]) * whole / 100, 6))), left)
    return min(int(text), left // 2)


@dataclass(frozen=True)
class Split:
    """The role of each pixel of one scene, and how the roles were made."""

    roles: np.ndarray  # uint8 [rows, cols]
    settings: Mapping[str, str] = field(default_factory=dict)  # empty for a plain raster

    @property
    def hash(self) -> str:
        """Identifies the roles, in the split's file, in model cards and in maps."""
        return _hash(self.roles.astype(np.uint8, copy=False))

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


def write_split(path: Path, split: Split, labels: Labels, files: FileSet | None = None) -> None:
    """Write the roles with their hash and that of the labels, alone or as one of `files`."""
    tags = {
        **split.settings,
        "version": str(VERSION),
        "roles_hash": split.hash,
        "labels_hash": _hash_by_ids(labels, {}),
    }
    if real_names(labels.names):
        tags["named_labels_hash"] = _hash_by_names(labels)
    notes = {PREFIX + key: value for key, value in tags.items()}
    write_raster(path, Raster(labels.grid, LEGEND, notes), split.roles, files)


def read_split(source: SceneSource, labels: Labels) -> Split:
    """Return the roles on the labels' grid, after checking that they belong to these labels."""
    roles = np.empty(labels.grid.shape, np.uint8)
    unlabelled = 0
    with open_map(source, labels.grid) as raster:
        if FOLDS_KEY in raster.meta.tags:
            raise ElnasError(
                f"{raster.path} holds the folds of a cross-validation, not a split. Make one with "
                "elnas split."
            )
        try:
            reader = IdRaster(raster, labels.grid)
        except NotAlignedError as error:
            raise ElnasError(
                f"{raster.path} has the shape {raster.grid.shape}, and is not on the scene's grid "
                f"of {labels.grid.shape}. Make it with elnas split and ",
                Option("scene"),
                ".",
            ) from error
        for rows in strips(roles.shape):
            values = reader[rows]
            if values.max() > TEST:
                raise ElnasError(
                    f"{raster.path} holds the value {values.max()}. A split has 0 unused, 1 train, "
                    "2 validation and 3 test."
                )
            roles[rows] = values.clip(0)
            unlabelled += int(np.count_nonzero((values > 0) & (labels.ids[rows] < 0)))
    tags = raster.meta.tags.items()
    split = Split(roles, {key.removeprefix(PREFIX): v for key, v in tags if key.startswith(PREFIX)})
    if split.settings:
        _check_hashes(raster.path, split, labels)
    if unlabelled:
        raise ElnasError(f"{raster.path} gives a role to {unlabelled:,} pixels that have no label.")
    return split


def _check_hashes(path: Path, split: Split, labels: Labels) -> None:
    """The labels may have been renumbered since, to match a model's or another file's names."""
    tags = split.settings
    if tags.get("version") != str(VERSION):
        raise ElnasError(
            f"{path} is a split of version {tags.get('version')}, and this elnas reads version "
            f"{VERSION}. Upgrade elnas."
        )
    if tags.get("roles_hash") != split.hash:
        raise ElnasError(f"{path} fails its hash: it was changed, or made for another grid.")
    if not (
        tags.get("labels_hash") == _hash_by_ids(labels, labels.own_ids)
        or tags.get("labels_hash") == _hash_by_ids(labels, {})
        or tags.get("named_labels_hash") == _hash_by_names(labels)
    ):
        raise ElnasError(
            f"{path} fails its hash: it was made for other labels, or with another ",
            Option("ignore"),
            " or ",
            Option("background"),
            ".",
        )


def _hash_by_ids(labels: Labels, changes: Mapping[int, int]) -> str:
    return _hash(labels.ids.astype("<i4", copy=False), changes)


def _hash_by_names(labels: Labels) -> str:
    """Return a hash that is the same however the named classes are numbered."""
    names = real_names(labels.names)
    ordered = sorted((names.get(key, str(key)), key) for key in count_ids(labels.ids))
    ranks = {key: rank for rank, (_, key) in enumerate(ordered)}
    described = [_hash_by_ids(labels, ranks), *(name for name, _ in ordered)]
    return hashlib.sha256("\n".join(described).encode()).hexdigest()[:16]


def _hash(values: np.ndarray, changes: Mapping[int, int] | None = None) -> str:
    digest = hashlib.sha256(str(values.shape).encode())
    for rows in strips(values.shape):
        digest.update(translate(values[rows], changes or {}).tobytes())
    return digest.hexdigest()[:16]
