"""A map in a few hundred bytes: pixels and area for each class, and how much of it is novel."""

import math
from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np

from elnas.progress import log
from elnas.records import Frozen, Record
from elnas.runtime.mapping.counts import widened
from elnas.runtime.mapping.strips import Strip
from elnas.scene.base import Grid
from elnas.scene.georeferencing import pixel_area
from elnas.scene.labels.legend import Legend

STRETCH = 32  # lines that are checked for novelty together
MAJORITY = 0.5
MAX_STRETCHES = 100


class ClassCover(Frozen):
    """How much of a map one class covers."""

    id: int
    name: str
    pixels: int
    area_m2: float | None = None


class Summary(Record):
    """The content of `MAP.json`."""

    noun: ClassVar[str] = "map summary"
    format: Literal["elnas-summary"] = "elnas-summary"
    version: Literal[1] = 1

    scene: str
    rows: int
    cols: int
    classes: tuple[ClassCover, ...]
    unknown: int
    nodata: int
    novel_share: float
    mostly_novel: bool
    novel_lines: tuple[tuple[int, int], ...]  # first and last line of stretches, from 0

    @property
    def valid(self) -> int:
        """The number of pixels with data."""
        return self.rows * self.cols - self.nodata

    def as_text(self) -> str:
        """Return the content of `MAP.json`."""
        return self.model_dump_json(exclude_none=True) + "\n"


def total_cover(summaries: Sequence[Summary]) -> tuple[ClassCover, ...]:
    """Return the sum over maps of one model. It has areas if every map with data has them."""
    has_areas = all(item.classes[0].area_m2 is not None for item in summaries if item.valid)
    return tuple(
        ClassCover(
            id=covers[0].id,
            name=covers[0].name,
            pixels=sum(cover.pixels for cover in covers),
            area_m2=sum(cover.area_m2 or 0 for cover in covers) if has_areas else None,
        )
        for covers in zip(*(item.classes for item in summaries), strict=True)
    )


class MapCounter:
    """Adds up strips in order. With `live`, it warns as soon as a novel stretch begins."""

    def __init__(self, name: str, grid: Grid, legend: Legend, live: bool = False) -> None:
        self._name = name
        self._grid = grid
        self._legend = legend
        self._live = live
        self._counts = np.zeros(len(legend.values), np.int64)
        self._areas = np.zeros(len(legend.values))
        self._lines = self._novel = 0
        self._pending: list[tuple[int, int]] = []  # each line's valid and novel pixels
        self._area = 0.0  # of a pixel
        self._area_row = -math.inf  # where that was measured
        self._stretches: list[tuple[int, int]] = []

    def add(self, strip: Strip) -> None:
        """Count the next lines of the map."""
        self._counts += strip.counts
        middle = strip.top + len(strip.ids) / 2
        if middle - self._area_row >= STRETCH:  # measuring takes longer than mapping a line
            self._area = pixel_area(self._grid, middle)
            self._area_row = middle
        if self._area:
            self._areas += strip.counts * self._area
        self._lines += len(strip.ids)
        novel = strip.novel.tolist()
        self._novel += sum(novel)
        self._pending += zip(strip.valid.tolist(), novel, strict=True)
        while len(self._pending) >= STRETCH:
            self._check_stretch()

    def set_legend(self, legend: Legend) -> None:
        """Switch to a `merged` legend."""
        if legend is self._legend:
            return
        self._legend = legend
        self._counts = widened(self._counts, legend)
        self._areas = widened(self._areas, legend)

    def finish(self) -> Summary:
        """Return the summary, and warn of a map that is mostly novel or wholly nodata."""
        if self._pending:
            self._check_stretch()
        valid = int(self._counts[:-1].sum())
        share = self._novel / max(valid, 1)
        if share > MAJORITY:
            log.warning(
                f"{self._name}: {share:.0%} of the pixels are unlike every training class. Do not "
                "trust this map; check calibration and light, or add labels from this scene."
            )
        if self._lines and not valid:
            log.warning(f"{self._name}: every pixel is nodata.")
        covers = zip(self._legend.classes, self._counts, self._areas, strict=False)
        return Summary(
            scene=self._name,
            rows=self._lines,
            cols=self._grid.cols,
            classes=tuple(
                ClassCover(
                    id=item.id,
                    name=item.name,
                    pixels=pixels,
                    area_m2=float(f"{area:.7g}") if self._areas.any() else None,
                )
                for item, pixels, area in covers
            ),
            unknown=self._counts[-2],
            nodata=self._counts[-1],
            novel_share=round(share, 4),
            mostly_novel=share > MAJORITY,
            novel_lines=tuple(self._stretches),
        )

    def _check_stretch(self) -> None:
        """Record the next stretch of lines if most of its pixels are novel."""
        first = self._lines - len(self._pending)
        lines = self._pending[:STRETCH]
        self._pending = self._pending[STRETCH:]
        valid, novel = np.sum(lines, axis=0)
        if novel <= MAJORITY * valid:
            return
        last = first + len(lines) - 1
        continues = bool(self._stretches) and self._stretches[-1][1] == first - 1
        if self._live and not continues:
            log.warning(f"{self._name}: from line {first} on, most pixels are novel.")
        if continues or len(self._stretches) == MAX_STRETCHES:
            first = self._stretches.pop()[0]
        self._stretches.append((first, last))
