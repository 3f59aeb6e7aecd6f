"""Judges a stream's lines before they are mapped.

The screen clears nearly all of them. The others are examined one by one, and some wait for up to
three more lines, which show whether they are a fault or just something new.
"""

from collections import deque
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from elnas.runtime.faults.camera import blank_kind, has_noise, is_copy
from elnas.runtime.faults.classes import KnownClasses
from elnas.runtime.faults.lamp import Lamp
from elnas.runtime.faults.layout import Layout
from elnas.runtime.faults.screen import Screen, Signs
from elnas.runtime.faults.slips import LOOKAHEAD, Slips
from elnas.runtime.options import Fault
from elnas.scene.schema import Bands
from elnas.scene.values.binding import Binding

RECENT_LINES = 8
LEARN_EVERY = 256  # lines, and more often at the start
FROZEN_REPEATS = 3
EXACT_LINES = 256  # for which repeats are no fault, after some from a source without noise
LIGHT_CHANGE = 0.7  # of the sampled brightness, at which the lamp is looked at


class Verdict(NamedTuple):
    """What holds for the first few of the lines that wait."""

    lines: int
    fault: Fault | None = None
    is_fill: bool = False  # they are nodata in a file too, and so need not be kept from the model
    spoils_previous: bool = False  # the fault may have begun in the line before
    next_start: int | None = None  # the byte of the first at which the next real line begins


class Watch:
    """Remembers what a stream's healthy lines are like.

    Args:
        binding: The lines' link to the model.
        bands: The model's bands.
        pipe: The order of the bytes, if the lines are cut from a pipe and can be cut anew.
        ignored: The faults not to look for.

    Attributes:
        fault: That of the last line.
        slips: Whether the lines are out of step.
    """

    def __init__(
        self, binding: Binding, bands: Bands, pipe: Layout | None, ignored: Collection[str]
    ) -> None:
        shape = binding.meta.grid.cols, binding.meta.bands
        self.fault: Fault | None = None
        self._screen = Screen(*shape, pipe)
        self.slips = Slips(self._screen, [pipe] if pipe else Layout.both(*shape))
        self._ignored = ignored
        self._recent: deque[np.ndarray] = deque(maxlen=RECENT_LINES)  # healthy lines
        self._previous = np.zeros((0, 0))
        self._previous_signs = Signs([], False, np.nan, np.nan, False, False)
        self._healthy_lines = self._next_lesson = self._exact_until = 0
        self.set_model(binding, bands)

    def set_model(self, binding: Binding, bands: Bands) -> None:
        """Judge the light by another model, or under other references."""
        self._known = KnownClasses(binding, bands)
        self._lamp = Lamp(self._known)
        self._fill_kinds = bands.fill_kinds
        self._lit_level = np.inf  # of the last line that the lamp was found to light
        self._dark_level = np.nan

    def judge(self, lines: Sequence[np.ndarray], is_last: bool) -> Verdict | None:
        """Return the verdict on the first lines, or None if it needs more. `is_last`: none come."""
        most = 1 if self.fault else max(self._next_lesson - self._healthy_lines, 1)
        count = 0
        last = self._previous_signs
        for signs in self._screen.signs(lines[:most]):
            if self.fault or self._is_suspect(signs, last):
                break
            last = signs
            count += 1
        if count:
            verdict = Verdict(count)
        elif examined := self._examine(lines, signs, is_last):
            verdict = examined
            last = signs
        else:
            return None
        if not verdict.fault:
            self._accept(lines[: verdict.lines], last)
        self._previous = lines[verdict.lines - 1]
        self._previous_signs = last
        self.fault = verdict.fault
        return verdict

    def _is_suspect(self, signs: Signs, previous: Signs) -> bool:
        return (
            signs.is_odd
            or signs.is_all_fill
            or signs.lacks_pattern
            or signs.level < LIGHT_CHANGE * self._lit_level
            or (signs.total == previous.total and self._healthy_lines >= self._exact_until)
        )

    def _examine(self, lines: Sequence[np.ndarray], signs: Signs, is_last: bool) -> Verdict | None:
        """Return the verdict on the first line alone."""
        line = lines[0]
        if signs.is_all_fill and (verdict := self._as_blank(line)):
            return verdict
        if self._may_be_frozen(line):
            are_copies = [is_copy(later, line) for later in lines[1:FROZEN_REPEATS]]
            if self.fault == "frozen" or sum(are_copies) == FROZEN_REPEATS - 1:
                return Verdict(1, "frozen")
            if all(are_copies) and not is_last:
                return None
        if self.slips.is_lost:
            is_slipped, start = self.slips.follow(line, signs)
            return Verdict(1, "slip" if is_slipped else None, next_start=start)
        if self._is_unlit(line, signs):
            return Verdict(1, "lamp")
        if "slip" in self._ignored:
            return Verdict(1)
        begins = self.slips.begins(lines[: 1 + LOOKAHEAD], signs, is_last, self._known)
        if begins is None:
            return None
        if begins:
            return Verdict(1, "slip", spoils_previous=True)
        return Verdict(1, "slip" if self._is_partly_blank(lines, signs) else None)

    def _as_blank(self, line: np.ndarray) -> Verdict | None:
        """Return the verdict on a line of one value throughout, unless that is a class."""
        kind = None if "blank" in self._ignored else blank_kind(line)
        if kind is None:
            return None
        if self._known.converted(line)[1].all():
            return Verdict(1, "blank", is_fill=not self.slips.is_lost)
        is_class = self._fill_kinds and kind not in self._fill_kinds
        return None if is_class else Verdict(1, "blank")

    def _is_partly_blank(self, lines: Sequence[np.ndarray], signs: Signs) -> bool:
        """Return whether blank lines end within the first of these lines, or begin within it."""
        if self.fault == "blank" and signs.is_unfamiliar(0):
            return True
        return signs.is_unfamiliar(-1) and len(lines) > 1 and bool(self._as_blank(lines[1]))

    def _may_be_frozen(self, line: np.ndarray) -> bool:
        """Return whether the line repeats the last one, though the source has noise."""
        if "frozen" in self._ignored or self._healthy_lines < self._exact_until:
            return False
        if not is_copy(line, self._previous):
            return False
        if self.fault == "frozen" or has_noise(list(self._recent)):
            return True
        if len(self._recent) > 2:
            self._exact_until = self._healthy_lines + EXACT_LINES
        return False

    def _is_unlit(self, line: np.ndarray, signs: Signs) -> bool:
        level = signs.level
        if "lamp" in self._ignored:
            self._lit_level = -np.inf
            return False
        if self.fault == "lamp" and abs(level - self._dark_level) < 0.05 * abs(level):
            return True
        has_changed = level < LIGHT_CHANGE * self._lit_level or signs.is_new or signs.is_all_fill
        if not (self.fault or has_changed):
            return False
        has_dropped = not self.fault and level < LIGHT_CHANGE * self._previous_signs.level
        if self._lamp.is_out(line, self._previous if has_dropped else None):
            self._dark_level = level
            return True
        self._lit_level = level
        return False

    def _accept(self, lines: Sequence[np.ndarray], last: Signs) -> None:
        """Remember healthy lines. Now and then, and from anything new, learn what is usual."""
        screen = self._screen
        screen.usual.note_healthy(len(lines), last.is_odd)
        self._recent.extend(lines)
        self._healthy_lines += len(lines)
        if last.is_odd and self.slips.is_in_doubt:
            return
        is_due = self._healthy_lines >= self._next_lesson
        if is_due or last.is_odd:
            screen.usual.learn(lines[-1], is_examined=last.is_odd)
        if is_due:
            if screen.pattern:
                screen.pattern.learn(lines[-1], self._healthy_lines)
            self._next_lesson = self._healthy_lines + min(self._healthy_lines // 2, LEARN_EVERY)
            if LIGHT_CHANGE * last.level > self._lit_level > -np.inf:
                self._lit_level = np.inf  # so that the lamp sees the better light
