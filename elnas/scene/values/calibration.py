"""Dark and white references, per column and band, and dead detector elements."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.scene.base import Metadata
from elnas.scene.opening import open_scene
from elnas.scene.options import REFERENCES, ReadOptions

DEAD_SHARE = 0.1  # of the response of the elements around it, below which an element is dead
NEIGHBOURS = 15  # columns that an element's response is compared with
STRIP_BYTES = 32 << 20


@dataclass(frozen=True)
class Calibration:
    """Reflectance is `stored * gain + offset`; the arrays are `[cols, bands]`."""

    gain: np.ndarray
    offset: np.ndarray
    dead: np.ndarray
    exposure_ratio: float = 1.0

    @property
    def dead_bands(self) -> frozenset[int]:
        """Bands in which most of the detector does not respond."""
        return frozenset(np.flatnonzero(self.dead.mean(0) > 0.5).tolist())


def read_calibration(meta: Metadata, options: ReadOptions) -> Calibration | None:
    """Return the calibration from the options' references, or None if they name none."""
    if options.dark is None or options.white is None:
        return None
    dark, _ = _read_reference(options.dark, meta, options)
    white, white_exposure = _read_reference(options.white, meta, options)
    white_dark = (
        _read_reference(options.white_dark, meta, options)[0] if options.white_dark else dark
    )
    declared_ratio = meta.exposure / white_exposure if meta.exposure and white_exposure else 1.0
    exposure_ratio = options.exposure_ratio or declared_ratio
    response = np.nan_to_num(white - white_dark, nan=0, posinf=0, neginf=0)
    dead = _dead_elements(response)
    if dead.mean() > 0.5:
        raise ElnasError(
            f"{options.white} is no brighter than {options.dark} in {dead.mean():.0%} of the "
            "detector. Are ",
            *REFERENCES,
            " swapped?",
        )
    if options.saturation is not None:
        clipped = ~dead & (white >= options.saturation)
        clipped[:, [band for band in options.dropped_in(meta) if band < meta.bands]] = False
        if clipped.mean(0).max() > 0.1:
            raise ElnasError(
                f"{options.white} is saturated in band {clipped.mean(0).argmax() + 1}. Record it "
                "with a shorter exposure and give ",
                Option("exposure_ratio"),
                ", or use ",
                Option("drop_bands"),
                ".",
            )
        dead |= clipped
    gain = ~dead * options.panel / exposure_ratio / np.where(dead, 1, response)
    offset = -np.nan_to_num(dark, nan=0, posinf=0, neginf=0) * gain
    return Calibration(gain.astype(np.float32), offset.astype(np.float32), dead, exposure_ratio)


def _dead_elements(response: np.ndarray) -> np.ndarray:
    """Return which elements respond far less than the median of the columns around them."""
    dead = response <= 0
    cols, bands = np.nonzero(~dead & (response < DEAD_SHARE * response.max(0)))  # only these can
    padded = np.pad(response, ((NEIGHBOURS // 2,) * 2, (0, 0)), "reflect")
    typical = np.median(padded[cols[:, None] + np.arange(NEIGHBOURS), bands[:, None]], axis=1)
    dead[cols, bands] = response[cols, bands] < DEAD_SHARE * typical
    return dead


def _read_reference(
    path: Path, meta: Metadata, options: ReadOptions
) -> tuple[np.ndarray, float | None]:
    """Return a capture's mean line, `[cols, bands]`, and the exposure that it declares."""
    with open_scene(path, ReadOptions(layout=options.layout), bands=meta.bands) as capture:
        rows, cols, bands = capture.shape
        if (cols, bands) != (meta.grid.cols, meta.bands):
            raise ElnasError(
                f"The reference {path} has {cols} columns and {bands} bands, but {meta.files[0]} "
                f"has {meta.grid.cols} and {meta.bands}. Record both with the same binning."
            )
        step = max(1, STRIP_BYTES // (8 * cols * bands))
        strips = (capture.read(slice(top, top + step)) for top in range(0, rows, step))
        total = sum(strip.sum(0, dtype=np.float64) for strip in strips)
        return np.divide(total, rows), capture.meta.exposure
