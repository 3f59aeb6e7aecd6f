"""Whether a scene is one that a model can read, and which of its bands to take."""

import numpy as np

from elnas.errors import ElnasError
from elnas.scene.base import Metadata
from elnas.scene.options import ReadOptions
from elnas.scene.schema import Bands

WAVELENGTH_TOLERANCE = 0.3  # of the usual distance between bands


def match_bands(bands: Bands, meta: Metadata, options: ReadOptions) -> list[int]:
    """Return the scene's index of each band that the model uses, or refuse the scene."""
    source = meta.files[0]
    check_calibration(bands, meta, options)
    if bands.wavelengths is None or meta.wavelengths is None:
        return _match_by_count(bands, meta)
    wanted = np.array(bands.wavelengths)
    present = meta.wavelengths
    spacings = [usual_spacing(wanted), usual_spacing(present)]
    if bands.selection:  # chosen bands lie far apart, and a band's neighbour must not pass for it
        spacings.append(bands.selection.spacing)
    tolerance = min(WAVELENGTH_TOLERANCE * min(filter(None, spacings), default=10), 10) + 1e-3
    if meta.bands == bands.count and (abs(present[list(bands.used)] - wanted) <= tolerance).all():
        return list(bands.used)
    nearest = np.abs(wanted[:, None] - present).argmin(1)
    if len(lacking := wanted[np.abs(present[nearest] - wanted) > tolerance]):
        raise ElnasError(
            f"{source} has {meta.bands} bands from {present.min():.1f} to {present.max():.1f} nm. "
            f"The model uses {len(wanted)} of {bands.count} from {wanted.min():.1f} to "
            f"{wanted.max():.1f} nm, and the scene lacks {len(lacking)} of them, the first at "
            f"{lacking[0]:.1f} nm. Pass --resample to compute them from the bands that it has."
        )
    return nearest.tolist()


def usual_spacing(wavelengths: np.ndarray | None) -> float | None:
    """Return the median distance between neighbouring bands, if there are two that differ."""
    if wavelengths is None or len(distinct := np.unique(wavelengths)) < 2:
        return None
    return float(np.median(np.diff(distinct)))


def _match_by_count(bands: Bands, meta: Metadata) -> list[int]:
    """Return the used bands of a scene with all bands, or with only the chosen ones in order."""
    if meta.bands == bands.count:
        return list(bands.used)
    if meta.bands in bands.counts:
        return list(range(meta.bands))
    chosen = f", of which it chose {len(bands.used)}" if bands.selection else ""
    raise ElnasError(
        f"{meta.files[0]} has {meta.bands} bands, and the model is trained on {bands.count}"
        f"{chosen}. Without wavelengths on both sides, the bands cannot be matched."
    )


def check_calibration(bands: Bands, meta: Metadata, options: ReadOptions) -> None:
    """Refuse a scene that is calibrated where the model's training was not, or the reverse."""
    source = meta.files[0]
    if bands.calibrated and options.white is None:
        raise ElnasError(
            f"The model is trained on calibrated values, and {source} is raw. Give its references "
            "with --dark and --white."
        )
    if options.white is not None and not bands.calibrated:
        step = (
            "Give that file, not its folder" if meta.references else "Leave out --dark and --white"
        )
        raise ElnasError(
            f"The model is trained on values as stored, and {source} would be calibrated. "
            f"{step}, or train with the references."
        )
