"""Rectangles of pixels."""

from typing import NamedTuple


class Box(NamedTuple):
    """The pixels `[top:bottom, left:right]` of some grid. They may lie outside it."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def at(cls, corner: tuple[int, int], shape: tuple[int, int]) -> "Box":
        """Return the box of this shape whose first pixel is `corner`."""
        return cls(*corner, corner[0] + shape[0], corner[1] + shape[1])

    @classmethod
    def around(cls, boxes: "list[Box]") -> "Box":
        """Return the smallest box that holds all of these."""
        tops, lefts, bottoms, rights = zip(*boxes, strict=True)
        return cls(min(tops), min(lefts), max(bottoms), max(rights))

    @property
    def shape(self) -> tuple[int, int]:
        return max(self.bottom - self.top, 0), max(self.right - self.left, 0)

    @property
    def pixels(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def __and__(self, other: "Box") -> "Box":
        """Return the intersection, which may have no pixels."""
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def grown(self, margin: int) -> "Box":
        """Return the box with a margin on every side."""
        return Box(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)

    def relative_to(self, other: "Box") -> "Box":
        """Return the box as counted from the other's first pixel."""
        return Box.at((self.top - other.top, self.left - other.left), self.shape)
