"""Connected components of runs: stretches of equal pixels along a line.

A pixel's position counts along the lines, with one unused position after each line, so that runs
of different lines never meet end to end. A belt has far fewer runs than pixels.
"""

import numpy as np

Pairs = tuple[np.ndarray, np.ndarray]  # indices of runs or other nodes, which are joined one to one


def run_starts(*layers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat index and the length of each run in which none of the 2-D layers changes."""
    begins = np.zeros(layers[0].shape, bool)
    begins[:, 0] = True
    for layer in layers:
        begins[:, 1:] |= layer[:, 1:] != layer[:, :-1]
    starts = np.flatnonzero(begins)
    return starts, np.append(starts[1:], begins.size) - starts


def touching(starts: np.ndarray, stops: np.ndarray, cols: int, connectivity: int) -> Pairs:
    """Return the pairs of runs that touch, the earlier one first.

    Args:
        starts: Each run's first position, ascending.
        stops: The position after each run's last.
        cols: The pixels in a line.
        connectivity: 4, or 8 if runs also touch at their corners.
    """
    corner = int(connectivity == 8)
    first_above = stops.searchsorted(starts - (cols + 1 + corner), "right")
    counts = starts.searchsorted(stops - (cols + 1 - corner)) - first_above
    lower = np.arange(len(starts)).repeat(counts)
    upper = np.arange(len(lower)) + (first_above + counts - counts.cumsum()).repeat(counts)
    left = np.flatnonzero(stops[:-1] == starts[1:])
    return np.concatenate([upper, left]), np.concatenate([lower, left + 1])


def components(count: int, pairs: Pairs) -> tuple[int, np.ndarray]:
    """Return the number of connected components, and each node's label in order of appearance.

    Each round links every tree to its lowest neighbour and then flattens the trees. SciPy's
    `connected_components` spends longer validating its input than this takes for a batch of lines.
    """
    nodes = np.arange(count)
    parents = nodes.copy()
    first, second = pairs
    while len(first):
        np.minimum.at(parents, np.maximum(first, second), np.minimum(first, second))
        while ((grandparents := parents[parents]) != parents).any():
            parents = grandparents
        first = parents[first]
        second = parents[second]
        is_open = first != second
        first = first[is_open]
        second = second[is_open]
    is_root = parents == nodes
    return int(is_root.sum()), is_root.cumsum()[parents] - 1
