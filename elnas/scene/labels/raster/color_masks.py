"""Masks with one colour per class, as annotation tools export them."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.scene.base import Scene
from elnas.scene.labels.raster.id_raster import UNLABELLED
from elnas.scene.labels.raster.stripwise import count_ids
from elnas.scene.tables import Color

LABEL_MAP = "labelmap.txt"
BLACK = 0x000000
VOID = 0xE0E0C0  # PASCAL VOC's colour for outlines and pixels to ignore
MAX_COLORS = 64  # without names; more are a photograph, or edges that were smoothed
STRAY_SHARE = 0.001  # of the pixels; an unnamed colour this rare may be a smoothed edge


def find_label_map(mask: Path) -> Path | None:
    """Return the `labelmap.txt` beside a mask, or beside its folder as CVAT puts it."""
    places = [mask.parent]
    if mask.absolute().parent.name == "SegmentationClass":
        places.append(mask.absolute().parent.parent)
    return next((place / LABEL_MAP for place in places if (place / LABEL_MAP).is_file()), None)


def read_label_map(path: Path) -> tuple[dict[int, str], dict[int, Color]]:
    """Return the names and colours of lines such as `leaf:40,200,60::`. Black has the id 0."""
    names: dict[int, str] = {}
    colors: dict[int, Color] = {}
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        match = re.fullmatch(r"(.+?):\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*(:.*)?", line.strip())
        color = (int(match[2]), int(match[3]), int(match[4])) if match else None
        if match is None or color is None or max(color) > 255 or color in colors.values():
            raise ElnasError(
                f"{path}, line {number}: expected a name and a colour of its own, as in "
                f"'leaf:40,200,60::', and found '{line[:60]}'."
            )
        is_background = color == (0, 0, 0) or match[1].strip().lower() == "background"
        key = 0 if is_background and 0 not in names else max(names, default=0) + 1
        names[key] = match[1].strip()
        colors[key] = color
    return names, colors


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
                f"#{unknown[0]:06x} in {counts[unknown[0]]:,} pixels. Add them to {LABEL_MAP} or ",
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
