"""From strips of a map to the records of its objects."""

from typing import Any

from elnas.progress import log
from elnas.runtime.mapping.strips import Strip
from elnas.runtime.model.card import ModelCard
from elnas.runtime.objects.descriptions import (
    Describer,
    ObjectRecord,
    background_note,
    find_background,
)
from elnas.runtime.objects.finder import ObjectFinder, Objects
from elnas.runtime.objects.options import ObjectOptions
from elnas.runtime.objects.outlines import outlines
from elnas.scene.labels.legend import Legend


class ObjectTracker:
    """Numbers and describes the objects of one map, each as soon as it has passed.

    Args:
        card: The model, whose background lies between the objects.
        legend: The values of the map.
        options: What the objects are, and which are rejected.
        transform: If given, each record gets a "geometry" in the coordinates that it leads to.
    """

    def __init__(
        self, card: ModelCard, legend: Legend, options: ObjectOptions, transform: Any = None
    ) -> None:
        self.options = options
        self.count = 0
        self._transform = transform
        background = find_background(card, options)
        self._describe = Describer(legend, options)
        self._finder = ObjectFinder(legend, background, options, transform is not None)
        log.info(background_note(legend, background))

    def add(self, strip: Strip) -> list[ObjectRecord]:
        """Take in the next lines with their confidence, and return the objects that have passed."""
        passed = self._finder.add(strip.ids, strip.scores["confidence"])
        return [record for objects in passed for record in self._records(objects)]

    def end(self) -> list[ObjectRecord]:
        """Return the objects that reach the last line."""
        return self._records(self._finder.end())

    def check_model(self, card: ModelCard, legend: Legend) -> None:
        """Refuse a model that lacks a class which the options name."""
        find_background(card, self.options)
        Describer(legend, self.options)

    def set_model(self, card: ModelCard, legend: Legend) -> None:
        """Go on with another model, under a `merged` legend. Open objects stay open."""
        self._describe = Describer(legend, self.options)
        self._finder.set_classes(legend, find_background(card, self.options))

    def _records(self, objects: Objects) -> list[ObjectRecord]:
        records = self._describe(objects, self.count + 1)
        self.count += len(records)
        if self._transform is not None:
            shapes = outlines(objects, self._transform, self.options.connectivity)
            for record, geometry in zip(records, shapes, strict=True):
                record["geometry"] = geometry
        return records
