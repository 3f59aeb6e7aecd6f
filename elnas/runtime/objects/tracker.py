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
    """Numbers and describes one map's objects, each as soon as it is complete.

    With a `transform`, each record also gets a "geometry" in that transform's coordinates.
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
        """Add a strip that has its confidence, and return the objects that it completes."""
        passed = self._finder.add(strip.ids, strip.scores["confidence"])
        return [record for objects in passed for record in self._records(objects)]

    def end(self) -> list[ObjectRecord]:
        """Return the objects that reach the last line."""
        return self._records(self._finder.end())

    def check_model(self, card: ModelCard, legend: Legend) -> None:
        """Raise if a model lacks a class that the options name."""
        find_background(card, self.options)
        Describer(legend, self.options)

    def set_model(self, card: ModelCard, legend: Legend) -> None:
        """Switch to another model, under a `merged` legend. Open objects stay open."""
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
