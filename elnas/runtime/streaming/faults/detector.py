"""Checks a stream's lines for faults before they are mapped.

A sample of a few hundred values clears nearly every line. The rest are examined one by one, and
some wait for up to three more lines, which tell a fault from something new in the scene.
"""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from elnas.runtime.options import Fault
from elnas.runtime.streaming.faults.baseline_stats import OUTLIER, BaselineStats
from elnas.runtime.streaming.faults.camera import has_noise, is_copy, is_random_at_an_end
from elnas.runtime.streaming.faults.lamp import LampCheck
from elnas.runtime.streaming.faults.layout import Layout, as_numbers
from elnas.runtime.streaming.faults.slips import CONFIRMING_LINES, SlipDetector
from elnas.runtime.streaming.reload import BoundModel
from elnas.scene.lines import LineReader
from elnas.scene.values.conversion import convert_lines

RECENT_LINES = 8
UPDATE_EVERY = 256  # lines between updates of the baseline; fewer at the start
FROZEN_REPEATS = 3


class Diagnosis(NamedTuple):
    """The result for the first `lines` of the pending lines."""

    lines: int
    fault: Fault | None = None
    is_fill: bool = False  # they would be nodata in a file too, so the model may read them
    taints_previous: bool = False  # the fault may have begun in the line before
    next_start: int | None = None  # the byte of the first line at which the next real one begins


class LineStats(NamedTuple):
    """Statistics of one line's sample."""

    has_outlier: bool = False
    is_flat: bool = False  # in every pixel
    is_dim: bool = False
    total: float = np.nan  # the sum of its values, as a quick test for a repeated line


class _NeedMoreLines(Exception):
    """A check depends on lines that have not arrived yet."""


class _Pending(NamedTuple):
    """The lines that wait for a diagnosis."""

    lines: Sequence[np.ndarray]
    is_last: bool  # no more will come for now

    def has(self, count: int) -> bool:
        """Return whether there are this many lines. If they may still come, raise to wait."""
        if len(self.lines) < count and not self.is_last:
            raise _NeedMoreLines
        return len(self.lines) >= count


class FaultDetector:
    """Learns what a stream's healthy lines look like, and diagnoses the others.

    With a `reader`, the lines are cut from a pipe, and a slip can be reframed.

    Attributes:
        fault: The last line's fault.
        dim_lines: How many lines were mapped though they are darker than every class.
        is_in_shadow: Whether some of the last few lines were dim, after others that were not.
    """

    def __init__(
        self, model: BoundModel, reader: LineReader | None, ignored: Collection[str]
    ) -> None:
        shape = model.binding.meta.grid.cols, model.binding.meta.bands
        self.fault: Fault | None = None
        self.dim_lines = 0
        self.is_in_shadow = False
        self._layouts = [Layout(*shape, is_bil) for is_bil in (False, True)]
        self._reader = reader
        self._pipe = self._layouts[reader.is_bil] if reader else None
        self._ignored = ignored
        self._recent: deque[np.ndarray] = deque(maxlen=RECENT_LINES)  # healthy lines
        self._shadow_end = 0  # counted in healthy lines
        self._previous = np.zeros((0, 0))
        self._previous_stats = LineStats()
        self._used = np.empty(0, int)
        self.set_model(model)

    def set_model(self, model: BoundModel) -> None:
        """Switch to another model or other references."""
        self._recipe = recipe = model.binding.recipe
        if not np.array_equal(recipe.bands, self._used):
            self._used = recipe.bands
            self._baseline = BaselineStats(self._layouts[0].cols, recipe.bands)
            self._healthy_lines = self._next_update = 0
        sampled = self._baseline.cols[:, None], self._baseline.bands
        self._places = [layout.places(*sampled) for layout in self._layouts]
        layouts = [self._pipe] if self._pipe else self._layouts
        self.slips = SlipDetector(self._baseline, layouts, recipe, model.mapper.card.bands)
        self._lamp = LampCheck(model.mapper.backend, recipe, self._baseline)

    def diagnose(self, lines: Sequence[np.ndarray], is_last: bool) -> Diagnosis | None:
        """Diagnose the first lines, or return None to wait for more. `is_last` forbids waiting."""
        count = 0
        last = self._previous_stats
        for stats in self._stats(lines[: max(self._next_update - self._healthy_lines, 1)]):
            if self.slips.framing or any(stats[:3]) or stats.total == last.total:
                break
            last = stats
            count += 1
        try:
            found = Diagnosis(count) if count else self._examine(_Pending(lines, is_last), stats)
        except _NeedMoreLines:
            return None
        self._previous = lines[found.lines - 1]
        self._previous_stats = last if count else stats
        self.fault = found.fault
        if not found.fault:
            self._accept(lines[: found.lines], self._previous_stats)
        return found

    def _stats(self, lines: Sequence[np.ndarray]) -> Iterator[LineStats]:
        """Return the statistics of each contiguous `[cols, bands]` line."""
        taken = [line.ravel("K").take(self._places[line.flags.f_contiguous]) for line in lines]
        samples = as_numbers(np.array(taken))
        distances = self._baseline.distances(samples)
        columns: tuple[Any, ...] = (
            distances.max(1) > OUTLIER,
            (distances == OUTLIER).all(1),  # only flat spectra get exactly that distance
            self._lamp.are_dim(samples),
            samples.sum((1, 2)),
        )
        return map(LineStats, *(column.tolist() for column in columns))

    def _examine(self, pending: _Pending, stats: LineStats) -> Diagnosis:
        """Diagnose the first line alone."""
        if stats.is_flat and self._is_blank(pending.lines[0]):
            return Diagnosis(1, "blank", is_fill=self.fault != "slip")
        if "frozen" not in self._ignored and self._is_frozen(pending, stats):
            return Diagnosis(1, "frozen")
        if "slip" not in self._ignored and self._has_slipped(pending, stats):
            start = self.slips.reframe(self._reader.start_after_pause()) if self._reader else None
            return Diagnosis(1, "slip", taints_previous=self.fault != "slip", next_start=start)
        if "lamp" not in self._ignored and stats.is_dim and self._is_unlit(pending):
            return Diagnosis(1, "lamp")
        return Diagnosis(1)

    def _is_blank(self, line: np.ndarray) -> bool:
        """Return whether a line has one value throughout, and would be nodata in a file."""
        if "blank" in self._ignored or np.ptp(as_numbers(line)):
            return False
        return bool(convert_lines(self._recipe, [line])[1].all())

    def _is_frozen(self, pending: _Pending, stats: LineStats) -> bool:
        """Return whether a noisy camera repeats its last line exactly, several times."""
        if stats.total != self._previous_stats.total:
            return False
        if not (self.fault == "frozen" or has_noise(list(self._recent))):
            return False
        repeats = 1 if self.fault == "frozen" else FROZEN_REPEATS
        are_copies = all(is_copy(line, self._previous) for line in pending.lines[:repeats])
        return are_copies and pending.has(repeats)

    def _has_slipped(self, pending: _Pending, stats: LineStats) -> bool:
        """A new slip is confirmed on the next lines, since part of its own line is in step."""
        line = pending.lines[0]
        if self.slips.shows_in(line):
            return True
        if not stats.has_outlier:
            return False
        later = pending.lines[1 : 1 + CONFIRMING_LINES]
        framings = self.slips.candidates(later[0]) if pending.has(2) else []
        if framings and pending.has(1 + CONFIRMING_LINES) and self.slips.confirm(framings, later):
            return True
        layout = self._pipe or self._layouts[line.flags.f_contiguous]
        return is_random_at_an_end(line, layout) or self._is_cut_by_blank(pending.lines[:2])

    def _is_cut_by_blank(self, lines: Sequence[np.ndarray]) -> bool:
        """Return whether a run of blank bytes begins or ends inside a pixel of the first line."""
        line = lines[0]
        for blank, end in ((self._previous, 0), (lines[-1], -1)):
            is_cut = blank.size and line[end, end] == blank[0, 0] != line[end, -1 - end]
            if is_cut and self._baseline.has_outlier(line[[end]]) and self._is_blank(blank):
                return True
        return False

    def _is_unlit(self, pending: _Pending) -> bool:
        """Return whether a dim line is too dark to map. Its noise shows next to another dim one."""
        if self._previous_stats.is_dim and not self._previous_stats.is_flat:
            return self._lamp.is_out(pending.lines[0], self._previous)
        if not pending.has(2):
            return False
        following = next(self._stats(pending.lines[1:2]))
        return following.is_dim and not following.is_flat and self._lamp.is_out(*pending.lines[:2])

    def _accept(self, lines: Sequence[np.ndarray], last: LineStats) -> None:
        """Record healthy lines. Update the baseline at intervals, and on anything new."""
        self._recent.extend(lines)
        self._healthy_lines += len(lines)
        is_due = self._healthy_lines >= self._next_update
        is_update = not self.slips.is_suspect(lines[-1]) if last.has_outlier else is_due
        if is_update:
            self._baseline.update(lines[-1])
        if last.is_dim:
            self.dim_lines += 1
            self._shadow_end = self._healthy_lines + RECENT_LINES
        else:
            self._lamp.add_lit(lines, is_update)
        self.is_in_shadow = self.dim_lines < self._healthy_lines < self._shadow_end
        if is_due:
            self._next_update = self._healthy_lines + min(self._healthy_lines // 2, UPDATE_EVERY)
