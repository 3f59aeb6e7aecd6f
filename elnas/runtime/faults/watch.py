"""Judges a stream's lines before they are mapped.

A sample of each batch clears nearly all lines at once. The others are looked at one by one, and
some wait for up to three more lines, which show whether they are a fault or just something new.
"""

from collections import deque
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from elnas.runtime.faults.framing import WINDOW, LostFraming, find_rotation
from elnas.runtime.faults.lamp import Lamp
from elnas.runtime.faults.layout import Layout, as_numbers
from elnas.runtime.faults.pattern import FixedPattern
from elnas.runtime.faults.spectra import (
    UNFAMILIAR,
    Rotation,
    UsualSpectra,
    is_fill,
    is_garbage,
    is_odd,
)
from elnas.runtime.options import Fault
from elnas.scene.schema import Bands
from elnas.scene.values.binding import Binding

RECENT_LINES = 8
LOOKAHEAD = 3  # lines
LEARN_EVERY = 32  # lines, once so many have passed
PATIENCE = 8  # lines that might be slipped, before they count as something new
LIGHT_CHANGE = 0.7  # of the sampled brightness, at which the lamp is looked at
EXACT_LINES = 256  # for which repeats are no fault, after some from a source without noise
NOISY = 0.3  # the least share of a real camera's values that differ from their neighbours


class Verdict(NamedTuple):
    """What holds for the first `count` of the lines that wait."""

    count: int
    fault: Fault | None = None
    is_fill: bool = False  # they are nodata in a file too, and so need not be kept from the model
    spoils_previous: bool = False  # the fault may have begun in the line before
    next_start: int | None = None  # the byte of the first at which the next real line begins


class _Signs(NamedTuple):
    """What the samples of some lines show, with a row for each."""

    spectra: np.ndarray
    level: np.ndarray  # the brightness of the darker pixels
    is_unfamiliar: np.ndarray  # for each sampled column
    is_odd: np.ndarray
    may_be_blank: np.ndarray
    may_repeat: np.ndarray
    jumps: np.ndarray


class Watch:
    """Remembers what a stream's healthy lines are like.

    Args:
        binding: The lines' link to the model.
        bands: The model's bands.
        layout: The order of the bytes, if the lines are cut from a pipe and can be cut anew.
        ignored: The faults not to look for.

    Attributes:
        fault: That of the last line.
        lost: The search for the lines' start, during a slip.
    """

    def __init__(
        self, binding: Binding, bands: Bands, layout: Layout | None, ignored: Collection[str]
    ) -> None:
        shape = binding.meta.grid.cols, binding.meta.bands
        both = Layout(*shape, is_bil=False), Layout(*shape, is_bil=True)
        self.fault: Fault | None = None
        self.lost: LostFraming | None = None
        self._ignored = ignored
        self._layouts = [layout] if layout else both
        self._usual = UsualSpectra(*shape)
        self._pattern = FixedPattern(layout) if layout else None
        self._is_pipe = layout is not None
        sampled = self._usual.cols[:, None], self._usual.bands
        pairs = self._pattern.places if self._pattern else np.zeros(0, int)
        self._places = [np.append(order.places(*sampled), pairs) for order in both]
        self._recent: deque[np.ndarray] = deque(maxlen=RECENT_LINES)
        self._previous = np.zeros((0, 0))
        self._previous_sum = self._last_level = np.nan
        self._healthy_lines = self._next_lesson = self._next_search = 0
        self._search_wait = 1
        self._exact_until = self._doubts = 0
        self.set_model(binding, bands)

    def set_model(self, binding: Binding, bands: Bands) -> None:
        """Judge the light by another model, or under other references."""
        self._lamp = Lamp(binding, bands)
        self._fill_kinds = bands.fill_kinds
        self._lit_level = np.inf  # of the last line that the lamp was found to light
        self._dark_level = np.nan

    def judge(self, lines: Sequence[np.ndarray], is_last: bool) -> Verdict | None:
        """Return the verdict on the first lines, or None if it needs more. `is_last`: none come."""
        most = 1 if self.fault else max(min(self._healthy_lines, 4 * LEARN_EVERY), 1)
        signs = self._signs(lines[:most])
        is_suspect = signs.is_odd | signs.may_be_blank | signs.jumps
        is_suspect |= signs.level < LIGHT_CHANGE * self._lit_level
        if self._healthy_lines >= self._exact_until:
            is_suspect |= signs.may_repeat
        count = int(is_suspect.argmax()) if is_suspect.any() else len(is_suspect)
        verdict: Verdict | None = Verdict(count)
        if self.fault or not count:
            verdict = self._examine(lines, signs, is_last)
        if verdict is None:
            return None
        last = verdict.count - 1
        if not verdict.fault:
            self._accept(lines[: verdict.count], signs.level[last], is_new=bool(signs.is_odd[last]))
        self._previous = lines[last]
        self._previous_sum = signs.spectra[last].sum()
        self.fault = verdict.fault
        return verdict

    def _signs(self, lines: Sequence[np.ndarray]) -> _Signs:
        samples = as_numbers(
            np.array(
                [line.ravel("K").take(self._places[line.flags.f_contiguous]) for line in lines]
            )
        )
        shape = len(lines), len(self._usual.cols), len(self._usual.bands)
        spectra = samples[:, : shape[1] * shape[2]].reshape(shape)
        fill = is_fill(spectra)
        distances = np.where(fill, 0, self._usual.distances(spectra))
        sums = spectra.sum((1, 2))
        may_repeat = sums == np.concatenate([[self._previous_sum], sums[:-1]])
        levels = np.where(fill, np.inf, spectra @ self._usual.live)
        levels.sort()
        jumps = np.zeros(len(lines), bool)
        if self._pattern and self._pattern.is_plain and self._healthy_lines >= self._next_search:
            jumps = self._pattern.is_lost_in(samples[:, shape[1] * shape[2] :])
        level = levels[:, shape[1] // 5]
        is_unfamiliar = distances > UNFAMILIAR
        odd = is_odd(distances)
        return _Signs(spectra, level, is_unfamiliar, odd, fill.all(1), may_repeat, jumps)

    def _examine(self, lines: Sequence[np.ndarray], signs: _Signs, is_last: bool) -> Verdict | None:
        """Return the verdict on the first line alone."""
        line = lines[0]
        if signs.may_be_blank[0] and (verdict := self._as_blank(line)):
            return verdict
        if signs.may_repeat[0] and self._may_be_frozen(line):
            is_copy = [_is_copy(later, line) for later in lines[1:LOOKAHEAD]]
            if self.fault == "frozen" or (len(is_copy) == LOOKAHEAD - 1 and all(is_copy)):
                return Verdict(1, "frozen")
            if all(is_copy) and not is_last:
                return None
        if self.lost:
            return self._while_lost(line, signs)
        if self._is_unlit(line, signs):
            return Verdict(1, "lamp")
        if "slip" in self._ignored:
            return Verdict(1)
        if is_garbage(self._usual.sample(line)):
            return self._lose(line, is_shifted=False)
        if not (signs.is_odd[0] or signs.jumps[0]):
            return Verdict(1)
        return self._as_slip(lines, signs, is_last)

    def _as_blank(self, line: np.ndarray) -> Verdict | None:
        """Return the verdict on a line of one value throughout, unless that is a class."""
        numbers = as_numbers(line)
        if "blank" in self._ignored or numbers.min() < numbers.max():
            return None
        kind = "zero" if numbers[0, 0] == 0 else "flat"
        if self._fill_kinds and kind not in self._fill_kinds:
            return None
        is_nodata = bool(self._fill_kinds) and (kind == "zero" or np.isnan(line[0, 0]))
        return Verdict(1, "blank", is_fill=is_nodata and not self.lost)

    def _may_be_frozen(self, line: np.ndarray) -> bool:
        """Return whether the line repeats the last one, though the source has noise."""
        if "frozen" in self._ignored or not _is_copy(line, self._previous):
            return False
        if self.fault == "frozen":
            return True
        changes = [np.mean(first != second) for first, second in pairwise(self._recent)]
        changes = [change for change in changes if change]
        is_noisy = len(changes) >= 2 and min(*changes, np.mean(line[1:] != line[:-1])) > NOISY
        if not is_noisy and len(self._recent) > 2:
            self._exact_until = self._healthy_lines + EXACT_LINES
        return bool(is_noisy)

    def _is_unlit(self, line: np.ndarray, signs: _Signs) -> bool:
        level = signs.level[0]
        if "lamp" in self._ignored:
            self._lit_level = -np.inf
            return False
        if self.fault == "lamp" and abs(level - self._dark_level) < 0.05 * abs(level):
            return True
        has_changed = level < LIGHT_CHANGE * self._lit_level or signs.is_unfamiliar[0].mean() > 0.5
        if not (has_changed or self.fault or signs.may_be_blank[0]):
            return False
        has_dropped = self._recent and not self.fault and level < LIGHT_CHANGE * self._last_level
        if self._lamp.is_out(line, self._recent[-1] if has_dropped else None):
            self._dark_level = level
            return True
        self._lit_level = level
        return False

    def _as_slip(self, lines: Sequence[np.ndarray], signs: _Signs, is_last: bool) -> Verdict | None:
        """Judge an odd line by those after it, since a slip leaves part of its own line in step."""
        line = lines[0]
        later = lines[1 : 1 + LOOKAHEAD]
        if not later:
            return Verdict(1) if is_last else None
        spectra = as_numbers(self._usual.sample(later[0]))
        distances = np.where(is_fill(spectra), 0, self._usual.distances(spectra))
        could_be = (self._usual.may_be_rotated(later[0], order) for order in self._layouts)
        if is_odd(distances) and any(could_be):
            if len(later) < LOOKAHEAD and not is_last:
                return None
            window = later if len(later) > 1 else lines
            if find_rotation(self._usual, window, self._layouts):
                return self._lose(line, is_shifted=True)
            self._doubts += 1
        else:
            self._doubts = 0
        if signs.jumps[0]:
            if self._has_moved(later[0]):
                return self._lose(line, is_shifted=True)
            is_again = self._healthy_lines <= self._next_search + 1
            self._search_wait = min(2 * self._search_wait, LEARN_EVERY) if is_again else 1
            self._next_search = self._healthy_lines + self._search_wait
        begins_fault = is_garbage(self._usual.sample(later[0])) or self._as_blank(later[0])
        if (begins_fault and signs.is_unfamiliar[0, -1]) or (
            self.fault == "blank" and signs.is_unfamiliar[0, 0]
        ):
            return Verdict(1, "slip")
        return Verdict(1)

    def _has_moved(self, line: np.ndarray) -> bool:
        """Return whether the line's pattern has moved, unless its spectra show it to be in step."""
        layout = self._layouts[0]
        if layout.is_bil and self._usual.find_line_start([line] * 3, Rotation(layout)) == 0:
            return False
        return bool(self._pattern and self._pattern.find_shift([line], Rotation(layout)))

    def _lose(self, line: np.ndarray, is_shifted: bool) -> Verdict:
        self.lost = LostFraming(self._usual, self._pattern, self._layouts, is_shifted)
        self.lost.add(line, is_damaged=not is_shifted)
        return Verdict(1, "slip", spoils_previous=True)

    def _while_lost(self, line: np.ndarray, signs: _Signs) -> Verdict:
        lost = self.lost
        assert lost is not None
        needs_start = self._is_pipe and lost.is_shifted
        is_damaged = not needs_start and is_garbage(self._usual.sample(line))
        is_healthy = not (needs_start or is_damaged or signs.is_odd[0])
        if lost.add(line, is_damaged) and not is_healthy:
            rotation = lost.rotation()
            lost.is_shifted |= rotation is not None
            if not (self._is_pipe and lost.is_shifted):
                is_healthy = rotation is None and lost.undamaged_lines > WINDOW
            elif (start := lost.line_start(rotation)) is not None:
                self.lost = None
                return Verdict(1, "slip", next_start=start)
        if not is_healthy:
            return Verdict(1, "slip")
        self.lost = None
        return Verdict(1)

    def _accept(self, lines: Sequence[np.ndarray], level: float, is_new: bool) -> None:
        """Remember healthy lines. Now and then, and from anything new, learn what is usual."""
        self._usual.note_healthy(len(lines), is_new)
        self._recent.extend(lines)
        self._last_level = level
        self._healthy_lines += len(lines)
        if is_new and 0 < self._doubts < PATIENCE:
            return
        is_due = self._healthy_lines >= self._next_lesson
        if is_due or is_new:
            self._usual.learn(lines[-1])
        if is_due:
            if self._pattern:
                self._pattern.learn(lines[-1], self._healthy_lines)
            self._next_lesson = self._healthy_lines + min(self._healthy_lines // 4, LEARN_EVERY)
            if LIGHT_CHANGE * level > self._lit_level > -np.inf:
                self._lit_level = np.inf


def _is_copy(line: np.ndarray, other: np.ndarray) -> bool:
    return np.array_equal(line, other, equal_nan=line.dtype.kind == "f")
