"""Chooses how much the report's map downsamples each scene, and where it places it."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

MAX_PIXELS = 1_500_000  # of all scenes together
MAX_SIDE = 16_000  # of one image; browsers cannot draw much longer ones
VIEW_ASPECT = 1.6  # the usual width of the map's frame, over its height
THIN = 7  # a scene that is this many times thinner than the frame is cut into pieces
MAX_PIECES = 60
GAP = 0.03  # between panels, as a share of the side of a square that holds them all

Shape = tuple[int, int]


class Panel(NamedTuple):
    """A scene, or a piece of a long one, at its place on the map. The unit is a scene's pixel."""

    scene: int
    top: int
    left: int
    rows: int
    cols: int
    x: int = 0
    y: int = 0


def reductions(shapes: Sequence[Shape]) -> list[Shape]:
    """Return the row and column steps with which each scene is subsampled.

    The scenes share `MAX_PIXELS` equally, and a small one passes on what it does not need.
    """
    steps: dict[int, Shape] = {}
    budget = MAX_PIXELS
    for number in sorted(range(len(shapes)), key=lambda number: math.prod(shapes[number])):
        rows, cols = shapes[number]
        row_step, col_step = _steps(rows, cols, budget // (len(shapes) - len(steps)))
        budget -= math.ceil(rows / row_step) * math.ceil(cols / col_step)
        steps[number] = row_step, col_step
    return [steps[number] for number in range(len(shapes))]


def arrange(shapes: Sequence[Shape]) -> list[Panel]:
    """Lay the scenes out in rows, at the row width that fills the frame best."""
    pieces = [
        piece for scene, shape in enumerate(shapes) for piece in _pieces(scene, shape, len(shapes))
    ]
    gap = math.ceil(GAP * math.sqrt(sum(piece.rows * piece.cols for piece in pieces)))
    widths = accumulate(piece.cols + gap for piece in pieces)
    return min((_wrap(pieces, width, gap) for width in widths), key=_frame_height)


def _steps(rows: int, cols: int, budget: int) -> Shape:
    """Return the smallest steps, equal if possible, that leave at most `budget` pixels."""
    step = 1
    while True:
        row_step = max(step, math.ceil(rows / MAX_SIDE))
        col_step = max(step, math.ceil(cols / MAX_SIDE))
        if math.ceil(rows / row_step) * math.ceil(cols / col_step) <= budget:
            return row_step, col_step
        step += 1


def _pieces(scene: int, shape: Shape, scene_count: int) -> list[Panel]:
    """Return one panel, or several of equal length for a long scene such as a conveyor's."""
    rows, cols = shape
    tallness = VIEW_ASPECT * rows / cols
    thinness = max(tallness, 1 / tallness) / scene_count
    if thinness < THIN:
        return [Panel(scene, 0, 0, rows, cols)]
    count = min(round(math.sqrt(thinness)), max(MAX_PIECES // scene_count, 1))
    length = math.ceil(max(shape) / count)
    starts = range(0, max(shape), length)
    if rows > cols:
        return [Panel(scene, top, 0, min(length, rows - top), cols) for top in starts]
    return [Panel(scene, 0, left, rows, min(length, cols - left)) for left in starts]


def _wrap(pieces: Sequence[Panel], width: int, gap: int) -> list[Panel]:
    placed = []
    x = y = next_y = 0
    for piece in pieces:
        if x and x + piece.cols > width:
            x = 0
            y = next_y
        placed.append(piece._replace(x=x, y=y))
        x += piece.cols + gap
        next_y = max(next_y, y + piece.rows + gap)
    return placed


def _frame_height(panels: Sequence[Panel]) -> float:
    """Return the height of the smallest frame that holds the panels."""
    width = max(panel.x + panel.cols for panel in panels)
    return max(width / VIEW_ASPECT, *(panel.y + panel.rows for panel in panels))
