"""Masks with one colour per class, as annotation tools export them."""

from collections.abc import Mapping

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.scene.base import Scene
from elnas.scene.class_tables import Color
from elnas.scene.labels.raster.id_raster import UNLABELLED
from elnas.scene.labels.raster.stripwise import count_ids

BLACK = 0x000000
VOID = 0xE0E0C0  # PASCAL VOC's colour for outlines and pixels to ignore
MAX_COLORS = 64  # without names; more are a photograph, or edges that were smoothed
STRAY_SHARE = 0.001  # of the pixels; an unnamed colour this rare may be a smoothed edge


def decode_colors(
    mask: Scene, packed: np.ndarray, legend: Mapping[int, Color]
) -> tuple[dict[int, int], dict[int, Color]]:
    """Return the id for each of a mask's colours, and the colours of the classes.

    `packed` holds the mask's colours as 0xRRGGBB, and `legend` each id's colour. Without a legend,
    the colours are numbered, and greys keep their value.
    """
    counts = count_ids(packed)
    ids = {BLACK: 0, VOID: UNLABELLED}
    if legend:
        ids |= {int.from_bytes(bytes(color), "big"): key for key, color in legend.items()}
        if unknown := sorted(counts.keys() - ids.keys(), key=counts.__getitem__, reverse=True):
            raise ElnasError(
                f"{mask.path} has {len(unknown)} colours that no class has, most often "
                f"#{unknown[0]:06x} in {counts[unknown[0]]:,} pixels. Add them to its table or ",
                Option("class_names"),
                ", or save the mask without smoothing.",
            )
        return ids, dict(legend)
    if all(color % 0x010101 == 0 for color in counts):
        return {color: color // 0x010101 for color in counts}, {}
    drawn = [color for color in counts if color not in ids]
    strays = [color for color in drawn if counts[color] < STRAY_SHARE * sum(counts.values())]
    if len(drawn) > MAX_COLORS or len(strays) > max(len(drawn) / 2, 8):
        raise ElnasError(
            f"{mask.path} has {len(drawn):,} colours, so it is a picture or has smoothed edges. "
            "Save the mask as a PNG with one colour for each class."
        )
    ids |= {color: key for key, color in enumerate(drawn, 1)}
    return ids, {ids[color]: (color >> 16, color >> 8 & 255, color & 255) for color in drawn}
