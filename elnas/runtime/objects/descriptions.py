"""An object's record: its majority class, place, time and spectrum, and whether it is rejected."""

from typing import Any

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.runtime.backends.base import Backend
from elnas.runtime.clock import utc_stamps
from elnas.runtime.mapping.counts import column_names, positions
from elnas.runtime.model.card import ModelCard
from elnas.runtime.objects.finder import ARRIVAL, COL, CONFIDENCE, FIRST_BAND, ROW, Objects
from elnas.runtime.objects.options import ObjectOptions, RecordOptions, parse_rule
from elnas.scene.labels.legend import Legend
from elnas.scene.labels.names import folded

VERSION = 1
BACKGROUND_NAMES = ("background", "belt", "conveyor", "conveyor belt", "chute", "tray")
SHOWN_CLASSES = 20
SPECTRUM_DIGITS = 6  # of a spectrum's largest value

ObjectRecord = dict[str, Any]


def find_background(card: ModelCard, options: ObjectOptions) -> list[int]:
    """Return the background ids: from the options, else the card, else a class name like belt."""
    legend = Legend(card.classes)
    if options.background is not None:
        if ids := _ids_called(options.background, legend):  # a name may hold a comma, or be "none"
            return ids
        if folded(options.background) == "none":
            return []
        parts = options.background.split(",")
        return [key for part in parts for key in _class_ids(part, legend, "background")]
    if card.background is not None:
        return [card.background]
    named = [
        item for item in card.classes if folded(item.name.replace("_", " ")) in BACKGROUND_NAMES
    ]
    if len(named) > 1:
        names = " and ".join(repr(item.name) for item in named)
        ids_text = ",".join(str(item.id) for item in named)
        raise ElnasError(
            f"The classes {names} could each be what lies between objects. Name one with ",
            Option("background"),
            f", or all of them: {ids_text}.",
        )
    return [item.id for item in named]


def background_note(legend: Legend, background: list[int]) -> str:
    """Return a sentence that says what the objects are."""
    if background:
        names = " and ".join(repr(legend.entries[key].name) for key in background)
        return f"Objects are what {names} and nodata separate."
    return (
        "There is no background class, so each patch of one class is an object. If a class lies "
        "between the objects, name it with the background option."
    )


class Describer:
    """Turns a model's objects into records, and applies the reject rules.

    Attributes:
        bands: The length of the spectra that the objects must have.
    """

    def __init__(
        self, model: Backend, legend: Legend, options: RecordOptions, is_live: bool = False
    ) -> None:
        self.bands = len(model.card.bands.used) if options.spectrum else 0
        self._wavelengths = model.card.bands.wavelengths
        self._model_id = model.model_id
        self._options = options
        self._is_live = is_live
        self._ids = legend.values.tolist()
        self._names = column_names(legend)
        self._rules = []
        for text in options.reject or ():
            rule = parse_rule(text)
            if folded(rule.name) == "unknown" and not _ids_called(rule.name, legend):
                raise ElnasError(
                    "No pixel is unknown without ",
                    Option("unknown", True),
                    " or ",
                    Option("min_confidence"),
                    f", so '{text}' would have no effect. Pass one of them.",
                )
            columns = positions(legend, np.array(_class_ids(rule.name, legend, "reject")))
            self._rules.append((rule, columns))

    def __call__(self, objects: Objects, first_number: int) -> list[ObjectRecord]:
        """Return a record for each object. One without pixels (an empty zone) has no class."""
        if not len(objects):
            return []
        pixels = objects.counts.sum(1)
        divisors = np.maximum(pixels, 1)[:, None]
        means = objects.sums / divisors
        shares: list[dict[str, float]] = [{} for _ in range(len(objects))]
        owners, kinds = objects.counts.nonzero()
        parts = (objects.counts[owners, kinds] / pixels[owners]).round(6)
        for owner, kind, part in zip(owners.tolist(), kinds.tolist(), parts.tolist(), strict=True):
            shares[owner][self._names[kind]] = part
        columns = zip(
            range(first_number, first_number + len(objects)),
            objects.counts.argmax(1).tolist(),
            pixels.tolist(),
            means[:, [ROW, COL, CONFIDENCE]].round(4).tolist(),
            objects.boxes.tolist(),
            shares,
            strict=True,
        )
        records: list[ObjectRecord] = [
            {
                "object": number,
                "class": self._ids[winner],
                "name": self._names[winner],
                "pixels": size,
                "row": row,
                "col": col,
                "box": box,
                "shares": own_shares,
                "confidence": confidence,
                "version": VERSION,
                "model": self._model_id,
            }
            for number, winner, size, (row, col, confidence), box, own_shares in columns
        ]
        measures = self._measures(means, objects.boxes, pixels)
        for field, values in measures.items():
            for record, value in zip(records, values, strict=True):
                record[field] = value
        for index in np.flatnonzero(pixels == 0):
            records[index] |= dict.fromkeys(
                ["class", "name", "row", "col", "box", "confidence", *measures]
            )
        if self._rules:
            rejects = self._rejected(objects.counts, divisors[:, 0]) & (pixels > 0)
            for record, is_rejected in zip(records, rejects.tolist(), strict=True):
                record["reject"] = is_rejected
        return records

    def _measures(
        self, means: np.ndarray, boxes: np.ndarray, pixels: np.ndarray
    ) -> dict[str, list[Any]]:
        """Return the values of each field that only some records have."""
        options = self._options
        fields: dict[str, list[Any]] = {}
        if self._is_live:
            fields["time"] = utc_stamps(means[:, ARRIVAL])
        if options.line_rate:
            fields["seconds"] = (means[:, ROW] / options.line_rate).round(6).tolist()
        if across := options.pitch:
            along = options.pitch_along or across
            top, left, bottom, right = boxes.T
            metric = {
                "across_mm": (means[:, COL] + 0.5) * across,
                "along_mm": (means[:, ROW] + 0.5) * along,
                "width_mm": (right - left) * across,
                "length_mm": (bottom - top) * along,
                "area_mm2": pixels * across * along,
            }
            fields |= {name: values.round(6).tolist() for name, values in metric.items()}
        if options.spectrum:
            fields["spectrum"] = _rounded(means[:, FIRST_BAND:]).tolist()
            fields["wavelengths"] = [list(self._wavelengths or ()) or None for _ in pixels]
        return fields

    def _rejected(self, counts: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        rejected = np.zeros(len(counts), bool)
        for rule, columns in self._rules:
            excess = (counts[:, columns].sum(1) / pixels - rule.share).round(12)
            rejected |= excess > 0 if rule.is_maximum else excess < 0
        return rejected


def _rounded(spectra: np.ndarray) -> np.ndarray:
    """Round to significant digits, since the units may be counts, reflectance or radiance."""
    peaks = np.abs(spectra).max(1, keepdims=True)
    digits = np.ceil(np.log10(np.where(peaks > 0, peaks, 1)))
    scales = 10 ** np.maximum(SPECTRUM_DIGITS - digits, 0)
    return np.rint(spectra * scales) / scales


def _ids_called(text: str, legend: Legend) -> list[int]:
    """Return the ids of the classes with this name, or else with this id."""
    entries = legend.entries
    named = [key for key, item in entries.items() if folded(item.name) == folded(text)]
    return named or [key for key in entries if str(key) == text.strip()]


def _class_ids(text: str, legend: Legend, option: str) -> list[int]:
    if ids := _ids_called(text, legend):
        return ids
    classes = [f"{item.id} {item.name!r}" for item in legend.classes]
    more = ", ..." if len(classes) > SHOWN_CLASSES else ""
    raise ElnasError(
        Option(option),
        f" names {text.strip()!r}, and the model has no such class. Give a name or an id "
        f"of these: {', '.join(classes[:SHOWN_CLASSES])}{more}.",
    )
