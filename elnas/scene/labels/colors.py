"""Colours for classes whose labels have none."""

import colorsys
import math
import re
from collections.abc import Mapping

from elnas.scene.class_tables import Color
from elnas.scene.labels.names import folded

EXPECTED = {  # the words of a class's name, and the colour that a reader expects of it
    "water lake river sea ocean pond flood flooded": (30, 100, 220),
    "tree forest wood woodland conifer coniferous deciduous canopy": (20, 110, 45),
    "grass grassland meadow pasture lawn vegetation plant leaf leaves crop": (115, 195, 75),
    "shrub shrubland scrub bush": (130, 145, 55),
    "wetland marsh swamp": (60, 165, 160),
    "soil dirt earth mud bare fallow": (150, 100, 50),
    "sand beach desert": (230, 205, 140),
    "road asphalt pavement street concrete rock gravel": (125, 125, 130),
    "building roof urban impervious built": (205, 55, 45),
    "snow ice": (200, 235, 245),
    "cloud": (225, 225, 230),
    "shadow": (40, 40, 55),
}
BY_WORD = {word: color for words, color in EXPECTED.items() for word in words.split()}
BACKGROUND_COLOR = (70, 70, 70)
NEGATIONS = {"no", "non", "not"}
SHADES = (0, 0.4, -0.4, 0.7)  # towards white or black, for classes of one kind
MIN_DISTANCE = 45  # between two classes' colours, in RGB
MAX_TRIES = 40


def choose_colors(
    names: Mapping[int, str], given: Mapping[int, Color], background: int | None = None
) -> dict[int, Color]:
    """Return a colour for each id: the given one, else one that suits its name, else any other.

    The background is dark grey, unless its name suggests a colour, as `soil` does.
    """
    colors = {key: given[key] for key in names if key in given}
    if background is not None and background in names and not _expected(names[background]):
        colors.setdefault(background, BACKGROUND_COLOR)
    for key, name in names.items():
        if key not in colors and (expected := _expected(name)):
            shades = [_shade(expected, amount) for amount in SHADES]
            if free := [shade for shade in shades if _is_free(shade, colors)]:
                colors[key] = free[0]
    reserved = dict(colors)
    for key in names.keys() - colors.keys():
        tries = [default_color(key + step * len(names)) for step in range(MAX_TRIES)]
        colors[key] = next((color for color in tries if _is_free(color, reserved)), tries[0])
        if colors[key] != tries[0]:
            reserved[key] = colors[key]
    return colors


def default_color(class_id: int) -> Color:
    """Return a colour for a class. Hues lie a golden angle apart, so that near ids differ most."""
    shade = ((0.75, 0.9), (0.45, 0.95), (0.85, 0.62))[class_id % 3]
    red, green, blue = colorsys.hsv_to_rgb(class_id * 0.381966 % 1, *shade)
    return round(255 * red), round(255 * green), round(255 * blue)


def _expected(name: str) -> Color | None:
    """Return the colour of the name's last word that has one: `tree shadow` is a shadow."""
    words = re.findall(r"[a-z]+", folded(name))
    if NEGATIONS & set(words):
        return None
    found = (BY_WORD.get(word) or BY_WORD.get(word.removesuffix("s")) for word in reversed(words))
    return next(filter(None, found), None)


def _shade(color: Color, amount: float) -> Color:
    target = 255 if amount > 0 else 0
    red, green, blue = (round(value + abs(amount) * (target - value)) for value in color)
    return red, green, blue


def _is_free(color: Color, taken: Mapping[int, Color]) -> bool:
    return all(math.dist(color, other) >= MIN_DISTANCE for other in taken.values())
