"""Synthetic belts of the toy model's three materials, of which the first is the belt."""

import json
from pathlib import Path

import numpy as np

from tests.toys import IDS

SPECTRA = np.random.default_rng(0).uniform(1000, 4000, (len(IDS), 12))  # those of `toy_scene`


def piece_kinds(rows, cols, seed=0):
    """Each pixel's material: 0 for the belt, and rectangles of 1 and 2 that may touch."""
    rng = np.random.default_rng(seed)
    kinds = np.zeros((rows, cols), int)
    for _ in range(rows * cols // 150):
        top, left = rng.integers(-4, (rows, cols))
        height, width = rng.integers(5, 10, 2)
        kinds[max(top, 0) : top + height, max(left, 0) : left + width] = rng.integers(1, 3)
    return kinds


def belt(kinds, noise=30, seed=0, spectra=SPECTRA):
    """The uint16 cube of a map of materials."""
    values = spectra[kinds]
    return (values + np.random.default_rng(seed).normal(0, noise, values.shape)).astype(np.uint16)


def records_of(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]
