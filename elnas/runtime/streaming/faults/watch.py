"""Judges a stream's lines before they are mapped.

A sample of a few hundred values clears nearly all of them. The others are examined one by one, and
some wait for up to three more lines, which show whether they are a fault or just something new.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from elnas.runtime.options import Fault
from elnas.runtime.streaming.faults.baseline_stats import UNUSUAL, UsualSpectra
from elnas.runtime.streaming.faults.camera import has_noise, is_copy, is_random_at_an_end
from elnas.runtime.streaming.faults.lamp import Lamp
from elnas.runtime.streaming.faults.layout import Layout, as_numbers
from elnas.runtime.streaming.faults.slips import CONFIRMING_LINES, Slips
from elnas.runtime.streaming.reload import BoundModel
from elnas.scene.values.conversion import convert_lines

RECENT_LINES = 8
LEARN_EVERY = 256  # lines, and more often at the start
FROZEN_REPEATS = 3


class Verdict(NamedTuple):
    """What holds for the first few of the lines that wait."""

    lines: int
    fault: Fault | None = None
    is_fill: bool = False  # they are nodata in a file too, and so need not be kept from the model
    spoils_previous: bool = False  # the fault may have begun in the line before
    next_start: int | None = None  # the byte of the first at which the next real line begins


class LineStats(NamedTuple):
    """What the sample of one line shows."""

    is_odd: bool = False  # it has an unusual pixel
    is_flat: bool = False  # throughout
    is_dim: bool = False
    total: float = np.nan  # of its values, which a repeated line repeats


# From the lines that wait, the first one's signs, and whether no more come. None: it needs more.
Check = Callable[[Sequence[np.ndarray], LineStats, bool], bool | None]


class Watch:
    """Remembers what a stream's healthy lines are like.

    Args:
        model: What maps the lines.
        pipe: The order of the bytes, if the lines are cut from a pipe and can be cut anew.
        ignored: The faults not to look for.

    Attributes:
        fault: That of the last line.
        dim_lines: How many lines were mapped though they are darker than every class.
        is_in_shadow: Whether some of the last few lines were dim, after others that were not.
        start_after_pause: The byte of a line at which the camera went on after a recent pause.
    """

    def __init__(self, model: BoundModel, pipe: Layout | None, ignored: Collection[str]) -> None:
        shape = model.binding.meta.grid.cols, model.binding.meta.bands
        self.fault: Fault | None = None
        self.dim_lines = 0
        self.is_in_shadow = False
        self.start_after_pause: int | None = None
        self._orders = [Layout(*shape, is_bil) for is_bil in (False, True)]
        self._pipe = pipe
        self._ignored = ignored
        self._recent: deque[np.ndarray] = deque(maxlen=RECENT_LINES)  # healthy lines
        self._shadow_end = 0  # counted in healthy lines
        self._previous = np.zeros((0, 0))
        self._previous_signs = LineStats()
        self._used = np.empty(0, int)
        self.set_model(model)

    def set_model(self, model: BoundModel) -> None:
        """Judge by another model, or under other references."""
        self._recipe = recipe = model.binding.recipe
        if not np.array_equal(recipe.bands, self._used):
            self._used = recipe.bands
            self._usual = UsualSpectra(self._orders[0].cols, recipe.bands)
            self._healthy_lines = self._next_lesson = 0
        sampled = self._usual.cols[:, None], self._usual.bands
        self._places = [layout.places(*sampled) for layout in self._orders]
        layouts = [self._pipe] if self._pipe else self._orders
        self.slips = Slips(self._usual, layouts, recipe, model.mapper.card.bands)
        self._lamp = Lamp(model.mapper, recipe, self._usual)

    def judge(self, lines: Sequence[np.ndarray], is_last: bool) -> Verdict | None:
        """Return the verdict on the first lines, or None if it needs more. `is_last`: none come."""
        count = 0
        last = self._previous_signs
        for signs in self._signs(lines[: max(self._next_lesson - self._healthy_lines, 1)]):
            if self.slips.reading or any(signs[:3]) or signs.total == last.total:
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

    def _signs(self, lines: Sequence[np.ndarray]) -> Iterator[LineStats]:
        """Return the signs of each contiguous `[cols, bands]` line."""
        taken = [line.ravel("K").take(self._places[line.flags.f_contiguous]) for line in lines]
        samples = as_numbers(np.array(taken))
        distances = self._usual.distances(samples)
        columns: tuple[Any, ...] = (
            distances.max(1) > UNUSUAL,
            (distances == UNUSUAL).all(1),  # as only flat spectra have
            self._lamp.are_dim(samples),
            samples.sum((1, 2)),
        )
        return map(LineStats, *(column.tolist() for column in columns))

    def _examine(
        self, lines: Sequence[np.ndarray], signs: LineStats, is_last: bool
    ) -> Verdict | None:
        """Return the verdict on the first line alone, or None if that takes more lines."""
        line = lines[0]
        if signs.is_flat and self._is_blank(line):
            return Verdict(1, "blank", is_fill=self.fault != "slip")
        checks: dict[Fault, Check] = {
            "frozen": self._is_frozen,
            "slip": self._has_slipped,
            "lamp": self._is_unlit,
        }
        was_in_step = self.fault != "slip"
        for fault, check in checks.items():
            found = fault not in self._ignored and check(lines, signs, is_last)
            if found is None:
                return None
            if found and fault == "slip":
                return Verdict(
                    1, "slip", spoils_previous=was_in_step, next_start=self._next_start()
                )
            if found:
                return Verdict(1, fault)
        return Verdict(1)

    def _next_start(self) -> int | None:
        """Return the byte at which to cut a pipe's lines anew, which ends the slip."""
        if not (self._pipe and self.slips.reading):
            return None
        start = self.slips.line_start(self.start_after_pause)
        if start is not None:
            self.slips.reading = None
        return start

    def _is_blank(self, line: np.ndarray) -> bool:
        """Return whether a line has one value throughout, and a file's map has nodata for it."""
        if "blank" in self._ignored or np.ptp(as_numbers(line)):
            return False
        return bool(convert_lines(self._recipe, [line])[1].all())

    def _is_frozen(
        self, lines: Sequence[np.ndarray], signs: LineStats, is_last: bool
    ) -> bool | None:
        """Return whether a camera with noise repeats its last line exactly, several times."""
        if signs.total != self._previous_signs.total:
            return False
        if not (self.fault == "frozen" or has_noise(list(self._recent))):
            return False
        repeats = 1 if self.fault == "frozen" else FROZEN_REPEATS
        if not all(is_copy(line, self._previous) for line in lines[:repeats]):
            return False
        return len(lines) >= repeats or (False if is_last else None)

    def _has_slipped(
        self, lines: Sequence[np.ndarray], signs: LineStats, is_last: bool
    ) -> bool | None:
        line = lines[0]
        if self.slips.shows_in(line):
            return True
        if not signs.is_odd:
            return False
        begins = self.slips.begins(lines[1 : 1 + CONFIRMING_LINES], is_last)
        if begins is not False:
            return begins
        layout = self._pipe or self._orders[line.flags.f_contiguous]
        return is_random_at_an_end(line, layout) or self._is_cut_by_blank(lines)

    def _is_cut_by_blank(self, lines: Sequence[np.ndarray]) -> bool:
        """Return whether blank lines begin or end within the first one, in the midst of a pixel."""
        line = lines[0]
        for blank, end in ((self._previous, 0), (lines[-1] if len(lines) == 1 else lines[1], -1)):
            is_cut = blank.size and line[end, end] == blank[0, 0] != line[end, -1 - end]
            if is_cut and self._usual.of_line(line[[end]])[0] > UNUSUAL and self._is_blank(blank):
                return True
        return False

    def _is_unlit(
        self, lines: Sequence[np.ndarray], signs: LineStats, is_last: bool
    ) -> bool | None:
        if not signs.is_dim:
            return False
        if self._previous_signs.is_dim and not self._previous_signs.is_flat:
            return self._lamp.is_out(lines[0], self._previous)
        if len(lines) < 2:
            return False if is_last else None
        following = next(self._signs(lines[1:2]))
        return following.is_dim and not following.is_flat and self._lamp.is_out(*lines[:2])

    def _accept(self, lines: Sequence[np.ndarray], last: LineStats) -> None:
        """Remember healthy lines. Now and then, and from anything new, learn what is usual."""
        self._recent.extend(lines)
        self._healthy_lines += len(lines)
        is_due = self._healthy_lines >= self._next_lesson
        is_lesson = not self.slips.is_suspect(lines[-1]) if last.is_odd else is_due
        if is_lesson:
            self._usual.learn(lines[-1])
        if last.is_dim:
            self.dim_lines += 1
            self._shadow_end = self._healthy_lines + RECENT_LINES
        else:
            self._lamp.note_lit(lines, is_lesson)
        self.is_in_shadow = self.dim_lines < self._healthy_lines < self._shadow_end
        if is_due:
            self._next_lesson = self._healthy_lines + min(self._healthy_lines // 2, LEARN_EVERY)
