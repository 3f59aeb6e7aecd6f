"""Looks for the start of a line in a stream that has slipped."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from elnas.runtime.faults.layout import Layout
from elnas.runtime.faults.pattern import FixedPattern
from elnas.runtime.faults.spectra import Rotation, UsualSpectra

WINDOW = 4  # lines that a search reads
LONGEST_WAIT = 64  # lines between searches


class LostFraming:
    """The lines since a slip, which are searched at growing intervals.

    Args:
        usual: The spectra of the healthy lines.
        pattern: The detector's, if the lines can be cut anew.
        layouts: The orders that the values may have.
        is_shifted: Whether the lines are known to be out of step, and not just damaged.
    """

    def __init__(
        self,
        usual: UsualSpectra,
        pattern: FixedPattern | None,
        layouts: Sequence[Layout],
        is_shifted: bool,
    ) -> None:
        self.is_shifted = is_shifted
        self.lines = self.undamaged_lines = 0
        self._usual = usual
        self._pattern = pattern
        self._layouts = layouts
        self._window: deque[np.ndarray] = deque(maxlen=WINDOW)
        self._next_search = WINDOW + 1  # the first line may hold the slip itself

    def add(self, line: np.ndarray, is_damaged: bool) -> bool:
        """Take in the next line, and return whether a search is due."""
        self._window.append(line)
        self.lines += 1
        self.undamaged_lines = 0 if is_damaged else self.undamaged_lines + 1
        if self.lines < self._next_search and self.undamaged_lines != WINDOW + 1:
            return False
        self._next_search = self.lines + min(self.lines // 2, LONGEST_WAIT)
        return True

    def rotation(self) -> Rotation | None:
        """Return how the newest lines' bands are rotated, or None if they are not."""
        return find_rotation(self._usual, list(self._window)[1:], self._layouts)

    def line_start(self, rotation: Rotation | None) -> int | None:
        """Return the byte of the newest line at which a real one begins, or None if in doubt."""
        lines = list(self._window)
        rotation = rotation or Rotation(self._layouts[0])
        start = None
        if rotation.layout.is_bil:
            start = self._usual.find_line_start(lines, rotation)
        if start is None and self._pattern:
            start = self._pattern.find_shift(lines[1:], rotation)
        if start is None:
            return None
        return start * lines[0].itemsize + rotation.skipped_bytes


def find_rotation(
    usual: UsualSpectra, lines: Sequence[np.ndarray], layouts: Sequence[Layout]
) -> Rotation | None:
    """Return the rotation of the lines' bands under the first layout that shows one."""
    return next(filter(None, (usual.find_rotation(lines, layout) for layout in layouts)), None)
