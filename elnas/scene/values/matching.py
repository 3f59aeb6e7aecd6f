"""Matches a scene's bands and calibration to a model's."""

from collections.abc import Sequence

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.scene.band_names import band_keys, only_count
from elnas.scene.base import Metadata
from elnas.scene.options import REFERENCES, ReadOptions
from elnas.scene.schema import Bands

WAVELENGTH_TOLERANCE = 0.3  # of the usual distance between bands


def match_bands(bands: Bands, meta: Metadata, options: ReadOptions) -> list[int]:
    """Return the scene's index of each band that the model uses, or refuse the scene."""
    source = meta.files[0]
    check_calibration(bands, meta, options)
    if bands.wavelengths is None or meta.wavelengths is None:
        return _match_by_name(bands, meta) or _match_by_count(bands, meta)
    wanted = np.array(bands.wavelengths)
    present = meta.wavelengths
    spacings = [usual_spacing(wanted), usual_spacing(present)]
    if bands.selection:  # chosen bands lie far apart, and a band's neighbour must not match it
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
            f"{lacking[0]:.1f} nm. Pass ",
            Option("resample", True),
            " to compute them from the bands that it has.",
        )
    return nearest.tolist()


def missing_band_advice(ranges: str, can_fill: bool) -> list[str | Option]:
    """Return the next step for a scene that lacks these bands of the model, as message parts."""
    drop = Option("drop_bands", ranges)
    if not can_fill:
        return ["Train with ", drop, "."]
    fill = Option("fill_bands", True)
    return ["Pass ", fill, " to interpolate them from the others, or train with ", drop, "."]


def usual_spacing(wavelengths: np.ndarray | None) -> float | None:
    """Return the median distance between neighbouring bands, if there are two that differ."""
    if wavelengths is None or len(distinct := np.unique(wavelengths)) < 2:
        return None
    return float(np.median(np.diff(distinct)))


def unchecked_note(bands: Bands, meta: Metadata) -> str | None:
    """Return a note if the scene's bands cannot be checked against the model's."""
    if (bands.wavelengths and meta.wavelengths is not None) or _match_by_name(bands, meta):
        return None
    if bands.wavelengths:
        lack = "it has no wavelengths to check against the model's"
    elif bands.names and not only_count(bands.names):
        lack = f"no band is called as the model's are ({_listed(bands.names)})"
    else:
        return None
    return f"{lack}, so its bands are taken to be the same"


def _match_by_name(bands: Bands, meta: Metadata) -> list[int] | None:
    """Return the bands of the model's names, or None where the two sides are not named alike."""
    if not (bands.names and meta.band_names):
        return None
    wanted = band_keys(bands.names)
    present = {key: index for index, key in enumerate(band_keys(meta.band_names))}
    if only_count(bands.names) or only_count(meta.band_names):
        if present.keys() != set(wanted):
            return None
    elif present.keys().isdisjoint(wanted):
        return None
    if lacking := [bands.names[band] for band in bands.used if wanted[band] not in present]:
        raise ElnasError(
            f"{meta.files[0]} has the bands {_listed(meta.band_names)}, and the model also needs "
            f"{_listed(lacking)}. Add those, or rename them if they are there."
        )
    return [present[wanted[band]] for band in bands.used]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:16]) + (" and more" if len(names) > 16 else "")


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
            "with ",
            *REFERENCES,
            ".",
        )
    if options.white is not None and not bands.calibrated:
        step: list[str | Option] = ["Leave out ", *REFERENCES]
        if meta.references:
            step = ["Give that file, not its folder"]
        raise ElnasError(
            f"The model is trained on values as stored, and {source} would be calibrated. ",
            *step,
            ", or train with the references.",
        )
