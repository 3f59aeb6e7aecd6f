"""The edits that the page sends. Each one turns into a `Change` of the labels."""

import unicodedata
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeInt, field_validator

from elnas.errors import ElnasError
from elnas.labelling import shapes
from elnas.labelling.shapes import Selection
from elnas.labelling.store import Change, Classes, LabelStore, Patch
from elnas.records import Frozen
from elnas.scene.labels.colors import choose_colors, default_color
from elnas.scene.labels.names import folded, real_names
from elnas.scene.labels.raster.stripwise import strips
from elnas.scene.schema import MAX_CLASSES, Byte, ClassInfo

if TYPE_CHECKING:
    from elnas.labelling.analysis import Analysis

MAX_CLUSTERS = 30
MAX_NAME_LENGTH = 200
WAND_REACH = 400  # pixels from the click

Coordinate = Annotated[float, Field(ge=-1e9, le=1e9)]
Points = Annotated[list[tuple[Coordinate, Coordinate]], Field(min_length=1, max_length=100_000)]
ClusterCount = Annotated[int, Field(ge=2, le=MAX_CLUSTERS)]


class Context(NamedTuple):
    """What an edit may read."""

    store: LabelStore
    analysis: "Callable[[], Analysis]"

    def ids(self, scene: int) -> np.ndarray:
        if scene >= len(self.store.scenes):
            raise ElnasError(f"There is no scene number {scene + 1} in this list.")
        return self.store.scenes[scene].ids

    def class_of(self, class_id: int) -> ClassInfo:
        if class_id not in self.store.classes:
            raise ElnasError("That class has been deleted. Choose another one, or undo.")
        return self.store.classes[class_id]

    def patches(
        self, scene: int, selections: Iterable[Selection], class_id: int, overwrite: bool
    ) -> list[Patch]:
        """Return the patches that paint the selections. Each holds only its own changes."""
        patches = []
        for top, left, mask in selections:
            old = self.ids(scene)[top:, left:][: mask.shape[0], : mask.shape[1]]
            changed = mask & (old != class_id if overwrite else old == 0)
            if changed.any():
                patches.append(Patch.of(scene, top, left, changed, class_id))
        return patches


class Painting(Frozen):
    """An edit that gives pixels of one scene a class. Class 0 erases."""

    scene: NonNegativeInt
    class_id: NonNegativeInt

    def _change(
        self, context: Context, title: str, selections: Iterable[Selection], overwrite: bool = True
    ) -> Change:
        if self.class_id:
            context.class_of(self.class_id)
        return Change(title, context.patches(self.scene, selections, self.class_id, overwrite))


class Brush(Painting):
    kind: Literal["brush"]
    points: Points
    size: int = Field(ge=1, le=1000)

    def change(self, context: Context) -> Change:
        selection = shapes.brush(self.points, self.size, context.ids(self.scene).shape)
        return self._change(context, "brush stroke" if self.class_id else "erasing", [selection])


class Polygon(Painting):
    kind: Literal["polygon"]
    points: Points = Field(min_length=3)

    def change(self, context: Context) -> Change:
        selection = shapes.polygon(self.points, context.ids(self.scene).shape)
        return self._change(context, "polygon", [selection])


class Click(Painting):
    """An edit that starts from one pixel, and leaves existing labels as they are."""

    row: NonNegativeInt
    col: NonNegativeInt

    def _check(self, context: Context) -> None:
        rows, cols = context.ids(self.scene).shape
        if self.row >= rows or self.col >= cols:
            raise ElnasError("That point is outside the scene.")


class Wand(Click):
    """Takes the pixels with a similar spectrum, within the user's view and `WAND_REACH`."""

    kind: Literal["wand"]
    tolerance: int = Field(ge=0, le=100)
    connected: bool
    view: tuple[int, int, int, int]  # top, left, bottom, right

    def change(self, context: Context) -> Change:
        self._check(context)
        seed = np.array([self.row, self.col])
        end = np.minimum(seed + WAND_REACH, context.ids(self.scene).shape)
        top, left = np.clip(self.view[:2], np.maximum(seed - WAND_REACH, 0), seed).tolist()
        bottom, right = np.clip(self.view[2:], seed + 1, end).tolist()
        cutout = slice(top, bottom, 1), slice(left, right, 1)
        tile = context.analysis().tiles.features(self.scene, cutout)
        place = self.row - top, self.col - left
        mask = shapes.similar(*tile, place, self.tolerance, self.connected)
        return self._change(context, "wand", [Selection(top, left, mask)], overwrite=False)


class TakeCluster(Click):
    """Labels typical patches of the cluster under a pixel."""

    kind: Literal["cluster"]
    count: ClusterCount

    def change(self, context: Context) -> Change:
        self._check(context)
        clusters = context.analysis().clusters(self.scene, self.count)
        cluster = clusters.at(self.row, self.col)
        patches = clusters.typical_patches(cluster) if cluster else []
        return self._change(context, "cluster", patches, overwrite=False)


class AllClusters(Frozen):
    """Makes a class of each cluster, in place of the classes that have no name and no labels."""

    kind: Literal["all-clusters"]
    scene: NonNegativeInt
    count: ClusterCount

    def change(self, context: Context) -> Change:
        context.ids(self.scene)
        clusters = context.analysis().clusters(self.scene, self.count)
        classes = context.store.classes
        named = real_names({key: item.name for key, item in classes.items()})
        kept = {*named, *context.store.counts(), context.store.background}
        classes = {key: item for key, item in classes.items() if key in kept}
        patches = []
        for cluster in range(1, len(clusters) + 1):
            classes = _with_new_class(classes, "cluster")
            selections = clusters.typical_patches(cluster)
            patches += context.patches(self.scene, selections, max(classes), overwrite=False)
        return Change("classes from clusters", patches, classes)


class AddClass(Frozen):
    kind: Literal["add-class"]

    def change(self, context: Context) -> Change:
        return Change("new class", classes=_with_new_class(context.store.classes, "class"))


class RenameClass(Frozen):
    """Giving a class the name of another one merges it into that one."""

    kind: Literal["rename"]
    class_id: int
    name: str = Field(max_length=MAX_NAME_LENGTH)

    @field_validator("name")
    @classmethod
    def _one_line(cls, name: str) -> str:
        kept = (" " if unicodedata.category(letter) in ("Cc", "Cs") else letter for letter in name)
        if not (name := " ".join("".join(kept).split())):
            raise ValueError("a class needs a name")
        return name

    def change(self, context: Context) -> Change:
        own = context.class_of(self.class_id)
        classes = context.store.classes
        others = {key: item for key, item in classes.items() if key != own.id}
        for other in others.values():
            if folded(other.name) == folded(self.name):
                patches = _replace_class(context.store, own.id, other.id)
                return Change(f"merge of {own.name} into {other.name}", patches, others)
        color = own.color
        if color == default_color(own.id):  # the user has not picked it, so water becomes blue
            names = {key: item.name for key, item in others.items()} | {own.id: self.name}
            color = choose_colors(names, {key: item.color for key, item in others.items()})[own.id]
        renamed = ClassInfo(id=own.id, name=self.name, color=color)
        return Change("renaming", classes={**classes, own.id: renamed})


class RecolourClass(Frozen):
    kind: Literal["recolour"]
    class_id: int
    color: tuple[Byte, Byte, Byte]

    def change(self, context: Context) -> Change:
        edited = context.class_of(self.class_id).model_copy(update={"color": self.color})
        return Change("change of colour", classes={**context.store.classes, edited.id: edited})


class DeleteClass(Frozen):
    kind: Literal["delete-class"]
    class_id: int

    def change(self, context: Context) -> Change:
        own = context.class_of(self.class_id)
        others = {key: item for key, item in context.store.classes.items() if key != own.id}
        if not others:
            raise ElnasError("The last class cannot be deleted. Rename it instead.")
        return Change(f"deletion of {own.name}", _replace_class(context.store, own.id, 0), others)


class HistoryStep(Frozen):
    kind: Literal["undo", "redo"]


Edit = (
    Brush
    | Polygon
    | Wand
    | TakeCluster
    | AllClusters
    | AddClass
    | RenameClass
    | RecolourClass
    | DeleteClass
    | HistoryStep
)


def _with_new_class(classes: Classes, noun: str) -> Classes:
    if len(classes) >= MAX_CLASSES:
        raise ElnasError(f"There are {MAX_CLASSES} classes, which is the limit.")
    key = max(classes, default=0) + 1
    taken = {folded(item.name) for item in classes.values()}
    name = next(text for n in range(key, key + MAX_CLASSES) if (text := f"{noun} {n}") not in taken)
    return {**classes, key: ClassInfo(id=key, name=name, color=default_color(key))}


def _replace_class(store: LabelStore, old: int, new: int) -> list[Patch]:
    return [
        Patch.of(number, rows.start, 0, labels.ids[rows] == old, new)
        for number, labels in enumerate(store.scenes)
        if labels.counts[old]
        for rows in strips(labels.ids.shape)
    ]
