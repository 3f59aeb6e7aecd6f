"""From strips of a map to the records of its objects."""

from typing import Any

from elnas.errors import ElnasError, Option
from elnas.progress import log
from elnas.runtime.backends.base import Backend
from elnas.runtime.mapping.strips import Strip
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
    With `is_live`, the strips are a stream's, and each record gets a "time".
    """

    def __init__(
        self,
        model: Backend,
        legend: Legend,
        options: ObjectOptions,
        transform: Any = None,
        is_live: bool = False,
    ) -> None:
        self.options = options
        self.count = 0
        self._transform = transform
        self._is_live = is_live
        self._bands = model.card.bands
        background = find_background(model.card, options)
        self._describe = Describer(model, legend, options, is_live)
        keeps_runs = transform is not None
        self._finder = ObjectFinder(legend, background, options, keeps_runs, self._describe.bands)
        log.info(background_note(legend, background))

    def add(self, strip: Strip) -> list[ObjectRecord]:
        """Add a strip that has its confidence, and return the objects that it completes."""
        return [record for objects in self._finder.add(strip) for record in self._records(objects)]

    def end(self) -> list[ObjectRecord]:
        """Return the objects that reach the last line."""
        return self._records(self._finder.end())

    def check_model(self, model: Backend, legend: Legend) -> None:
        """Raise if a model lacks a class that the options name, or would change the spectra."""
        find_background(model.card, self.options)
        Describer(model, legend, self.options)
        old = self._bands
        new = model.card.bands
        if self.options.spectrum and (new.wavelengths or new.used) != (old.wavelengths or old.used):
            raise ElnasError(
                "It reads other bands, so ",
                Option("spectrum", True),
                " would change its meaning. Restart the stream and its receiver to use it.",
            )

    def set_model(self, model: Backend, legend: Legend) -> None:
        """Switch to another model, under a `merged` legend. Open objects stay open."""
        self._describe = Describer(model, legend, self.options, self._is_live)
        self._finder.set_classes(legend, find_background(model.card, self.options))

    def _records(self, objects: Objects) -> list[ObjectRecord]:
        records = self._describe(objects, self.count + 1)
        self.count += len(records)
        if self._transform is not None:
            shapes = outlines(objects, self._transform, self.options.connectivity)
            for record, geometry in zip(records, shapes, strict=True):
                record["geometry"] = geometry
        return records
