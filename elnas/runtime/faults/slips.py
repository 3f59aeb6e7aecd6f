"""Decides that a stream has slipped, and then looks for the start of its lines."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from elnas.runtime.faults.classes import KnownClasses, angle_between
from elnas.runtime.faults.layout import Layout, as_numbers
from elnas.runtime.faults.screen import Screen, Signs
from elnas.runtime.faults.spectra import ALIEN, Rotation, is_garbage

LOOKAHEAD = 3  # lines that confirm a slip
WINDOW = 4  # lines that a search for the start reads
LONGEST_WAIT = 64  # lines between searches
PATIENCE = 8  # lines that might be slipped, before they count as something new


class Slips:
    """Follows a stream into and out of step.

    Args:
        screen: What healthy lines are like. With a pattern, they come from a pipe.
        layouts: The orders that their values may have.

    Attributes:
        is_lost: Whether the lines are out of step or damaged. Clear it if the camera starts anew.
        start_after_pause: The byte of a line at which the camera went on after a recent pause.
    """

    def __init__(self, screen: Screen, layouts: Sequence[Layout]) -> None:
        self.is_lost = False
        self.start_after_pause: int | None = None
        self._screen = screen
        self._usual = screen.usual
        self._layouts = layouts
        self._doubts = 0  # lines in a row that might be slipped
        self._is_shifted = False  # while lost: known to be out of step, and not just damaged
        self._presumed: Rotation | None = None  # while lost: one that only a few columns showed
        self._window: deque[np.ndarray] = deque(maxlen=WINDOW)
        self._lost_lines = self._undamaged_lines = self._next_search = 0

    @property
    def is_in_doubt(self) -> bool:
        """Whether the last odd line may yet turn out to be slipped, and must not be learned."""
        return 0 < self._doubts < PATIENCE

    def begins(
        self, lines: Sequence[np.ndarray], signs: Signs, is_last: bool, known: KnownClasses
    ) -> bool | None:
        """Return whether a slip begins with the first line, or None if that takes more lines.

        It is judged by those after it, since a slip leaves a part of its own line in step.
        """
        line, *later = lines
        if self._is_garbage(line):
            return self._lose(is_shifted=False)
        if not (signs.is_odd or signs.lacks_pattern):
            return False
        if not later:
            return False if is_last else None
        if signs.is_unfamiliar(-1) and self._is_garbage(later[0]):
            return self._lose(is_shifted=False)
        next_signs = next(self._screen.signs(later[:1]))
        if next_signs.is_odd and self._may_be_rotated(later[0]):
            if len(later) < LOOKAHEAD and not is_last:
                return None
            window = later if len(later) > 1 else lines
            rotation = self._rotation(window)
            if rotation and not _is_another_class(window, rotation, known):
                is_a_piece = not next_signs.is_new and max(next_signs.distances) > ALIEN
                return self._lose(is_shifted=True, presumed=rotation if is_a_piece else None)
            is_doubtful = rotation is None
        else:  # a piece's last line shows no more than that it might be slipped
            is_ending = max(signs.distances) > ALIEN and not next_signs.is_odd
            is_doubtful = is_ending and self._may_be_rotated(line)
        self._doubts = self._doubts + 1 if is_doubtful else 0
        return signs.lacks_pattern and self._has_moved(later[0]) and self._lose(is_shifted=True)

    def follow(self, line: np.ndarray, signs: Signs) -> tuple[bool, int | None]:
        """Return whether the next line is lost too, and the byte of it at which a real one begins.

        Arrays, and bytes that were only damaged, are sound as soon as their spectra are. A pipe
        that is out of step stays lost until the start of its lines is beyond doubt.
        """
        is_pipe = self._screen.pattern is not None
        needs_start = is_pipe and self._is_shifted
        is_damaged = not needs_start and self._is_garbage(line)
        self.is_lost = needs_start or is_damaged or signs.is_odd or signs.lacks_pattern
        self._window.append(line)
        if self._is_refuted(signs):
            self.is_lost = False
        self._lost_lines += 1
        self._undamaged_lines = 0 if is_damaged else self._undamaged_lines + 1
        is_due = self._lost_lines >= self._next_search or self._undamaged_lines == WINDOW + 1
        if not (self.is_lost and is_due):
            return self.is_lost, None
        self._next_search = self._lost_lines + min(self._lost_lines // 2, LONGEST_WAIT)
        rotation = self._rotation(list(self._window)[1:])
        if rotation or (signs.lacks_pattern and not (is_damaged or needs_start)):
            self._is_shifted |= rotation is not None or self._has_moved(line)
        if is_pipe and self._is_shifted:
            start = self._line_start(rotation or Rotation(self._layouts[0]))
            self.is_lost = start is None
            return True, start
        self.is_lost = rotation is not None or self._undamaged_lines < WINDOW
        return self.is_lost, None

    def _lose(self, is_shifted: bool, presumed: Rotation | None = None) -> bool:
        self._presumed = presumed
        self.is_lost = True
        self._is_shifted = is_shifted
        self._window.clear()
        self._lost_lines = self._undamaged_lines = 0
        self._next_search = WINDOW
        return True

    def _is_refuted(self, signs: Signs) -> bool:
        """Return whether a known piece shows that a foreign one only seemed rotated."""
        if self._presumed is None or signs.is_odd or len(self._window) < WINDOW:
            return False
        return self._usual.refutes(list(self._window), self._presumed)

    def _is_garbage(self, line: np.ndarray) -> bool:
        return is_garbage(line[self._usual.cols[:, None], self._usual.bands])

    def _may_be_rotated(self, line: np.ndarray) -> bool:
        return any(self._usual.may_be_rotated(line, layout) for layout in self._layouts)

    def _rotation(self, lines: Sequence[np.ndarray]) -> Rotation | None:
        found = (self._usual.find_rotation(lines, layout) for layout in self._layouts)
        return next(filter(None, found), None)

    def _has_moved(self, line: np.ndarray) -> bool:
        """Return whether the line's pattern has moved, unless its spectra show it to be in step."""
        pattern = self._screen.pattern
        assert pattern is not None
        unknown = Rotation(self._layouts[0])
        is_in_step = unknown.layout.is_bil and self._usual.find_line_start([line] * 3, unknown) == 0
        if not is_in_step and pattern.find_shift([line], unknown):
            return True
        pattern.note_false_alarm()
        return False

    def _line_start(self, rotation: Rotation) -> int | None:
        """Return the byte of the newest line at which a real one begins, or None if in doubt."""
        lines = list(self._window)
        start = self._usual.find_line_start(lines, rotation) if rotation.layout.is_bil else None
        if start is None and self._screen.pattern:
            start = self._screen.pattern.find_shift(lines[1:], rotation)
        if start is not None:
            return start * lines[0].itemsize + rotation.skipped_bytes
        if not (self.start_after_pause and rotation.is_known) or rotation.layout.is_bil:
            return None
        start, skipped_bytes = divmod(self.start_after_pause, lines[0].itemsize)
        begins_pixel = (start - rotation.place) % rotation.layout.bands == 0
        is_confirmed = begins_pixel and skipped_bytes == rotation.skipped_bytes
        return self.start_after_pause if is_confirmed else None


def _is_another_class(lines: Sequence[np.ndarray], rotation: Rotation, known: KnownClasses) -> bool:
    """Return whether the pixel that seems rotated is, as it stands, a class not seen so far.

    One class's peak may lie some bands from another's, and look like that one rotated.
    """
    layout = rotation.layout
    col = rotation.place // layout.col_step % layout.cols
    values = layout.joined(lines, rotation.skipped_bytes)
    turned = values[rotation.place :: layout.band_step][: layout.bands]
    change = angle_between(as_numbers(lines[0][col]), as_numbers(turned))
    return known.class_angle(lines[0], col) < change / 3
