"""The names of bands, such as `B8A`, `red` and `Band_420`, and how two lists of them match."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from elnas.scene.base import spectral_fields

MIN_NM = 200  # smaller numbers without a unit are band indices
COMMON_NAMES = (  # STAC's, by wavelength
    *("coastal", "blue", "green", "yellow", "red", "rededge", "rededge1", "rededge2", "rededge3"),
    *("nir", "nir08", "nir09", "cirrus", "swir1", "swir16", "swir2", "swir22"),
    *("lwir", "lwir11", "lwir12"),
)


def common_name_rank(name: str) -> int | None:
    """Return the rank of a name such as `Red edge` among the common ones, or None."""
    plain = re.sub(r"[\W_]", "", name.lower())
    return COMMON_NAMES.index(plain) if plain in COMMON_NAMES else None


def named_fields(names: Sequence[str], count: int) -> dict[str, Any]:
    """Return `Metadata`'s `band_names`, if each of `count` bands has a distinct name."""
    keys = band_keys(names)
    if len(keys) != count or count < 2 or not all(keys) or len(set(keys)) < count:
        return {}
    return {"band_names": tuple(name.strip() for name in names)}


def wavelengths_in_names(names: Sequence[str]) -> dict[str, Any]:
    """Return `Metadata`'s `wavelengths`, if the names are such as Wyvern's `Band_420`."""
    matches = [re.fullmatch(r"[A-Za-z]+[ _-]?(\d+(?:\.\d+)?)", name.strip()) for name in names]
    numbers = np.array([float(match[1]) for match in matches if match])
    if len(numbers) < max(len(names), 2) or numbers.min() <= MIN_NM:
        return {}
    return {} if (np.diff(numbers) == 1).all() else spectral_fields(numbers, (), "nm")


def band_keys(names: Sequence[str]) -> list[str]:
    """Return the names without case, padding and shared words: `SR_B02` and `b2` become `2`."""
    words = [re.findall(r"[^\W_]+", name.lower()) for name in names]
    shared = set.intersection(*map(set, words)) if len(words) > 1 else set()
    keys = ["".join(w for w in own if w not in shared) for own in words]
    parts = [re.fullmatch(r"(\D*)(\d.*)", key) for key in keys]
    if all(parts) and len({part[1] for part in parts if part}) == 1:
        keys = [part[2] for part in parts if part]
    return [re.sub(r"(?<!\d)0+(?=\d)", "", key) for key in keys]


def only_count(names: Sequence[str]) -> bool:
    """Return whether the names are a tool's `Band 1`, `Band 2` and so on. `B1` is a real name."""
    if all(re.fullmatch(r"B\d+", name) for name in names):
        return False
    keys = band_keys(names)
    return any(keys == [str(first + index) for index in range(len(keys))] for first in (0, 1))
