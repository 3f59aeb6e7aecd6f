"""The inputs of a fit: scenes with their labels, and how many pixels and bands to use."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pydantic import ConfigDict, Field, model_validator

from elnas.errors import ElnasError, Option
from elnas.pipeline.mapping import SourceField
from elnas.pipeline.output.claims import files_of
from elnas.records import Frozen
from elnas.scene.labels.reading import label_files
from elnas.scene.labels.spectrum_labels import is_spectra
from elnas.scene.opening import SceneSource, locate
from elnas.scene.options import LabelOptions, ReadOptions, SensorOptions
from elnas.scene.schema import MAX_CHOSEN_BANDS
from elnas.scene.tables import Entry, is_list, read_scene_list

BAND_LIMITS = {"max_bands", "band_ranges", "band_step"}  # of `SampleOptions`; a genotype keeps them


@lru_cache(maxsize=2)  # a run asks for its scenes many times
def _rows_of_list(path: Path, labels: Path | None, version: object) -> list[Entry]:
    return read_scene_list(path, labels)


class SceneEntry(NamedTuple):
    """One scene with its labels. A role or a split, if given, says what its pixels are for."""

    scene: SceneSource
    labels: SceneSource
    read: ReadOptions
    role: int | None = None
    split: SceneSource | None = None

    @property
    def has_roles(self) -> bool:
        return self.role is not None or self.split is not None


class Sources(Frozen):
    """A scene with its labels and perhaps a split, or a CSV list of such.

    The scene, the labels and the split are each a path, an array or an open scene.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    scene: SourceField = Field(
        description="A cube, FILE:NAME for a variable, a CSV list, or a file of spectra."
    )
    labels: SourceField | None = Field(
        None, description="A raster or mask of classes, polygons, or a CSV of points."
    )
    split: SourceField | None = Field(
        None, description="Roles on the scene's grid: 1 train, 2 validation, 3 test."
    )
    read: ReadOptions = ReadOptions()
    meaning: LabelOptions = LabelOptions()
    sensor: SensorOptions = SensorOptions()

    def entries(self) -> list[SceneEntry]:
        """Return the one scene, or the rows of the list."""
        read = self.read
        if self.sensor.resample_to:
            read = read.model_copy(update={"resample": True})
        if not (isinstance(self.scene, Path) and is_list(self.scene)):
            labels = self.labels
            if is_spectra(self.scene) and (labels is None or self._class_table()):
                labels = self.scene
            if labels is None:
                raise ElnasError("Give the labels after the scene, or a CSV list of both.")
            return [SceneEntry(self.scene, labels, read, split=self.split)]
        if self.split is not None or not (self.labels is None or isinstance(self.labels, Path)):
            raise ElnasError(f"{self.scene} is a list: labels and splits go into its columns.")
        entries = []
        status = locate(self.scene)[0].stat()
        version = Path.cwd(), status.st_ino, status.st_size, status.st_ctime_ns
        for row in _rows_of_list(self.scene, self.labels, version):
            own = row.read_options(read)
            entries.append(SceneEntry(row.scene, row.labels, own, row.role, row.split))
        return entries

    def label_options(self) -> LabelOptions:
        """Return `meaning`, in which a CSV that follows a library is joined to its spectra."""
        return self.meaning.model_copy(update={"join": self._class_table() or self.meaning.join})

    def files(self) -> list[Path]:
        """Return every file that reading the scenes and labels may touch."""
        files = files_of(self.scene, *self.label_options().files, self.sensor.resample_to)
        for entry in self.entries():
            files += label_files(entry.labels)
            files += files_of(entry.scene, entry.split, *entry.read.references)
        return files

    def _class_table(self) -> Path | None:
        labels = self.labels
        if isinstance(labels, Path) and is_list(labels) and is_spectra(self.scene):
            return labels
        return None


class SampleOptions(Frozen):
    """How many of the labelled pixels train, and how many of their bands."""

    model_config = ConfigDict(title="Training")

    max_per_class: int = Field(
        1000, ge=1, description="The most pixels of a class that train; more are thinned at random."
    )
    max_bands: int | None = Field(
        None,
        ge=1,
        le=MAX_CHOSEN_BANDS,
        description="Choose at most this many bands; the camera then need not read the others.",
    )
    band_ranges: int | None = Field(
        None,
        ge=1,
        le=MAX_CHOSEN_BANDS,
        description="Keep the chosen bands in at most this many runs, as regions of interest need.",
    )
    band_step: int = Field(
        1,
        ge=1,
        le=MAX_CHOSEN_BANDS,
        description="Make each run's offset and height a multiple of this; a Specim FX17 needs 2.",
    )

    @model_validator(mode="after")
    def _ranges_need_a_count(self) -> "SampleOptions":
        if self.band_ranges and not self.max_bands:
            raise ElnasError(Option("band_ranges"), " needs ", Option("max_bands"), ".")
        if self.band_step > (self.max_bands or 1):
            raise ElnasError(
                Option("band_step"), " needs ", Option("max_bands"), " of at least that many."
            )
        return self
