"""The labels in memory: the classes, a raster of ids for each scene, and the undo history."""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from isal import isal_zlib

from elnas.errors import ElnasError
from elnas.scene.labels.raster.stripwise import strips
from elnas.scene.schema import ClassInfo
from elnas.scene.subsampling import Cutout

CELL = 32  # side of the squares in which each class's pixels are counted
KEEP = -1  # in a patch, leaves a pixel as it is
MAX_UNDO = 500

Classes = Mapping[int, ClassInfo]  # by id


class Patch(NamedTuple):
    """New ids for some pixels of a window, compressed so that a long history stays small."""

    scene: int
    top: int
    left: int
    cols: int
    packed: bytes

    @classmethod
    def of(
        cls, scene: int, top: int, left: int, mask: np.ndarray, ids: np.ndarray | int
    ) -> "Patch":
        """Return the patch that writes `ids` wherever `mask` is set."""
        values = np.where(mask, np.asarray(ids, np.int32), np.int32(KEEP))
        return cls(scene, top, left, mask.shape[1], isal_zlib.compress(values.tobytes(), 1))

    @property
    def ids(self) -> np.ndarray:
        return np.frombuffer(isal_zlib.decompress(self.packed), np.int32).reshape(-1, self.cols)


class Change(NamedTuple):
    """One step of the history."""

    title: str  # such as "brush stroke"
    patches: Sequence[Patch] = ()
    classes: Classes | None = None  # None leaves them as they are


class SceneLabels:
    """One scene's class ids, with 0 for unlabelled, and an index of where each class is.

    The index lets a preview sample a large scene's labels without scanning them.
    """

    def __init__(self, shape: tuple[int, int]) -> None:
        self.ids = np.zeros(shape, np.int32)  # takes no memory until it is written
        self.counts: Counter[int] = Counter()
        self.cells: defaultdict[int, Counter[int]] = defaultdict(Counter)  # class, cell, pixels
        self._cells_across = -(-shape[1] // CELL)

    def write(self, top: int, left: int, ids: np.ndarray) -> None:
        """Write into the window that starts at (top, left). Negative ids change nothing."""
        window = self.ids[top : top + len(ids), left : left + ids.shape[1]]
        for strip in strips(ids.shape):
            changed = (window[strip] != ids[strip]) & (ids[strip] >= 0)
            rows, cols = np.nonzero(changed)
            cells = (top + strip.start + rows) // CELL * self._cells_across + (left + cols) // CELL
            self._count(window[strip][changed], cells, -1)
            self._count(ids[strip][changed], cells, 1)
            window[strip][changed] = ids[strip][changed]

    def cell_window(self, cell: int) -> tuple[slice, slice]:
        """Return the rows and columns of one cell of the index."""
        row, col = divmod(cell, self._cells_across)
        return slice(row * CELL, (row + 1) * CELL), slice(col * CELL, (col + 1) * CELL)

    def reduced(self, cutout: Cutout) -> np.ndarray:
        """Return the highest id in each square of a cutout, so that thin strokes stay visible."""
        ids = self.ids[cutout[0].start : cutout[0].stop, cutout[1].start : cutout[1].stop]
        for part in cutout:
            reduced = ids[:: part.step].copy()
            for offset in range(1, min(part.step, len(ids))):
                lines = ids[offset :: part.step]
                np.maximum(reduced[: len(lines)], lines, out=reduced[: len(lines)])
            ids = reduced.T
        return ids

    def _count(self, ids: np.ndarray, cells: np.ndarray, sign: int) -> None:
        pairs, sizes = np.unique((ids.astype(np.int64) << 32 | cells)[ids > 0], return_counts=True)
        for pair, size in zip(pairs.tolist(), sizes.tolist(), strict=True):
            key, cell = divmod(pair, 1 << 32)
            self.counts[key] += sign * size
            self.cells[key][cell] += sign * size
            if not self.cells[key][cell]:
                del self.cells[key][cell]


class LabelStore:
    """The classes and all scenes' labels. It is not thread-safe.

    Attributes:
        background: The id of the class that a run treats as background, if any.
        classes_version: Counts the changes of the classes, across sessions. A scene's file is only
            rewritten if its own classes change, so this tells which file is up to date on all.
        revision: Counts the changes since the start, undo and redo included.
        unsaved: The scenes whose files are out of date.
    """

    def __init__(
        self, scenes: Sequence[SceneLabels], classes: Classes, background: int | None
    ) -> None:
        self.scenes = scenes
        self.classes = classes
        self.background = background
        self.classes_version = 0
        self.revision = 0
        self.unsaved: set[int] = set()
        self.undo_steps: deque[Change] = deque(maxlen=MAX_UNDO)
        self.redo_steps: list[Change] = []

    def counts(self) -> Counter[int]:
        """Return the number of labelled pixels of each class that has any."""
        return sum((scene.counts for scene in self.scenes), Counter())

    def apply(self, change: Change) -> None:
        """Make a change, as a new step of the history."""
        self.undo_steps.append(self._swap(change))
        self.redo_steps.clear()

    def undo(self) -> Change:
        """Take back the last change, and return it."""
        if not self.undo_steps:
            raise ElnasError("There is nothing to undo.")
        self.redo_steps.append(self._swap(self.undo_steps.pop()))
        return self.redo_steps[-1]

    def redo(self) -> Change:
        """Make the last undone change again, and return it."""
        if not self.redo_steps:
            raise ElnasError("There is nothing to redo.")
        self.undo_steps.append(self._swap(self.redo_steps.pop()))
        return self.undo_steps[-1]

    def _swap(self, change: Change) -> Change:
        """Make a change, and return its inverse."""
        inverse = []
        for patch in change.patches:
            labels, ids = self.scenes[patch.scene], patch.ids
            old = labels.ids[patch.top :, patch.left :][: len(ids), : patch.cols]
            inverse.append(Patch.of(patch.scene, patch.top, patch.left, ids != KEEP, old))
            labels.write(patch.top, patch.left, ids)
            self.unsaved.add(patch.scene)
        before = self.classes
        if change.classes is not None:
            self.classes = change.classes
            self.classes_version += 1
            edited = [key for key in before if before[key] != self.classes.get(key)]
            self.unsaved.add(0)
            for number, labels in enumerate(self.scenes):
                if any(labels.counts[key] for key in edited):
                    self.unsaved.add(number)
        self.revision += 1
        return Change(change.title, inverse[::-1], None if change.classes is None else before)
