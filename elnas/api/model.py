"""A trained model, as `elnas.fit` and `elnas.load` return it."""

import math
from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from elnas.api.display import facts_html, facts_text, wavelength_range
from elnas.api.keywords import Keywords, PathLike, Source, as_path, as_switch
from elnas.api.messages import public
from elnas.api.predictions import Prediction, as_column, as_mask
from elnas.api.runner import Runner
from elnas.api.saving import ModelArtifacts
from elnas.api.scenes import OpenScene, scene_with_options
from elnas.api.streams import Line, Receiver, Stream, stream_request
from elnas.errors import ElnasError
from elnas.pipeline.output.object_files import check_object_options, object_source
from elnas.runtime.backends.base import Backend
from elnas.runtime.backends.choice import open_onnx
from elnas.runtime.model.card import ModelCard, Precision
from elnas.runtime.objects.options import ObjectOptions
from elnas.runtime.options import EngineOptions, MapOptions
from elnas.scene.labels.legend import Legend
from elnas.scene.options import MaskOptions, ReadOptions

FAMILIES = {"nas": "EL-NAS network", "mkl": "multiple-kernel SVM"}
SHOWN_CLASSES = 20


class Model:
    """A classifier for one sensor. Get one from `elnas.fit` or `elnas.load`.

    It can be pickled and shared between threads. As a context manager it frees its GPU memory.
    """

    def __init__(self, forms: ModelArtifacts, runner: Runner) -> None:
        self._forms = forms
        self._runner = runner
        self._onnx_runner: Runner | None = None  # for an engine's probabilities

    @property
    def card(self) -> ModelCard:
        """All that the model's files say about it: bands, classes, cost and provenance."""
        return self._forms.card

    @property
    def classes(self) -> dict[int, str]:
        """Each class's name by its id, in the order of the probabilities."""
        return {item.id: item.name for item in self.card.classes}

    @property
    def radius(self) -> int:
        """How far the model looks from a pixel, in pixels."""
        return self.card.radius

    @property
    def nodata_id(self) -> int:
        """The id of a pixel without data: 0, unless that is a class."""
        return Legend(self.card.classes).nodata

    @property
    def unknown_id(self) -> int:
        """The id of a pixel that the options `unknown` or `min_confidence` reject."""
        return Legend(self.card.classes).unknown

    @overload
    def predict(
        self,
        scene: Source,
        *,
        probabilities: Literal[False] = False,
        confidence: Literal[False] = False,
        novelty: Literal[False] = False,
        **options: Any,
    ) -> np.ndarray: ...

    @overload
    def predict(
        self,
        scene: Source,
        *,
        probabilities: bool = False,
        confidence: bool = False,
        novelty: bool = False,
        **options: Any,
    ) -> Prediction: ...

    @public
    def predict(
        self,
        scene: Source,
        *,
        probabilities: bool = False,
        confidence: bool = False,
        novelty: bool = False,
        **options: Any,
    ) -> np.ndarray | Prediction:
        """Return the class id of every pixel, as `elnas infer` writes it.

        Args:
            scene: A cube of `(rows, cols, bands)`, a path or an open scene. A model of radius 0
                also takes a table of `(spectra, bands)`, or one spectrum.
            probabilities: Also return the probability of every class.
            confidence: Also return the winning class's probability.
            novelty: Also return how unlike the training pixels each pixel is.
            **options: `unknown`, `max_novelty`, `min_confidence`, `fill_bands`, `tile`, and those
                of `elnas.open`. `mask` is an array, a raster or polygons that mark the pixels to
                map, or with `invert_mask=True` those to leave out.

        Returns:
            The ids as `(rows, cols)`, or a `Prediction` if more was asked for.

        Raises:
            ElnasError: If the scene's bands or units are not the model's.
        """
        source, options = scene_with_options(scene, "scene", options)
        asked = {"probabilities": probabilities, "confidence": confidence, "novelty": novelty}
        keywords = Keywords("predict", options, [MapOptions, MaskOptions, ReadOptions, *asked])
        mask = as_mask(options)
        read = keywords.build(ReadOptions)
        wanted = [name for name, value in asked.items() if as_switch(value, name)]

        table_index: tuple[int | slice, ...] = ()
        if isinstance(source, np.ndarray) and source.ndim < 3 and read.shape is None:
            table_index = (0, 0) if source.ndim == 1 else (slice(None), 0)
            source = as_column(source, self.card)
        mapping = keywords.build(MapOptions)
        layers = self._runner_for(probabilities).map_scene(source, read, mapping, wanted, mask)
        layers = {name: layer[table_index] for name, layer in layers.items()}
        return Prediction(**layers) if wanted else layers["ids"]

    @public
    def objects(
        self,
        scene: Source,
        *,
        zones: PathLike | None = None,
        geometry: bool = False,
        **options: Any,
    ) -> list[dict[str, Any]]:
        """Return a record for each object of the scene's map, as `elnas infer --objects` writes it.

        Args:
            scene: A cube of `(rows, cols, bands)`, a path or an open scene.
            zones: A file of polygons. The records are then theirs, by the vote of their pixels.
            geometry: Give each record its outline, as GeoJSON in the scene's CRS.
            **options: `background`, `min_pixels`, `connectivity` and `reject`, and those of
                `predict`.
        """
        source, options = scene_with_options(scene, "scene", options)
        known = (ObjectOptions, MapOptions, MaskOptions, ReadOptions)
        keywords = Keywords("objects", options, [*known, "zones", "geometry"])
        joining = keywords.build(ObjectOptions)
        check_object_options(joining, True, zones is not None, is_stream=False)
        start = partial(
            object_source,
            options=joining,
            zones=None if zones is None else as_path(zones, "zones"),
            with_geometry=as_switch(geometry, "geometry"),
        )
        read = keywords.build(ReadOptions)
        mapping = keywords.build(MapOptions)
        return self._runner.find_objects(source, read, mapping, as_mask(options), start)

    @overload
    def stream(
        self,
        lines: Iterable[ArrayLike | None],
        *,
        line_numbers: Literal[False] = False,
        confidence: Literal[False] = False,
        **options: Any,
    ) -> Stream[np.ndarray]: ...

    @overload
    def stream(
        self,
        lines: Iterable[ArrayLike | None],
        *,
        line_numbers: bool = False,
        confidence: bool = False,
        **options: Any,
    ) -> Stream[Line]: ...

    @public
    def stream(
        self,
        lines: Iterable[ArrayLike | None],
        *,
        line_numbers: bool = False,
        confidence: bool = False,
        objects: Receiver | None = None,
        status: Receiver | None = None,
        header: PathLike | None = None,
        **options: Any,
    ) -> Stream[Any]:
        """Yield `(cols,)` class ids for each line of a push-broom sensor, as the lines come.

        A line's ids leave after at most `radius + batch` more lines, and equal that line of
        `predict`. The lines of a fault are nodata, and one that may begin a fault waits for up to
        three more. Each line is copied, so the camera may reuse its buffer.

        Args:
            lines: Arrays of `(cols, bands)`, all of one shape and type. `elnas.GAP` in place of a
                line marks a break in the recording, which no window spans.
            line_numbers: Yield a `Line`, which unpacks as its number and its ids.
            confidence: Yield a `Line`, which has the confidence after the ids.
            objects: A function that gets the record of each object as soon as it has passed.
            status: A function that gets a status record every `status_seconds`, in another thread.
            header: An ENVI header of the lines, if its wavelengths, scale or nodata are needed.
            **options: `batch` (32 lines by default), or `max_latency` in seconds with `line_rate`;
                `ignore_faults`; `cut_at_gaps`; and those of `objects` but `mask`.
        """
        if isinstance(lines, OpenScene):
            raise ElnasError("`lines` is a scene. Map it with predict(), or stream scene.read().")
        if hasattr(lines, "dims"):  # iterating would go along whichever axis comes first
            raise ElnasError("`lines` is an xarray. Map it with predict(), which reads its axes.")
        if isinstance(lines, str | bytes) or not np.iterable(lines):
            raise ElnasError(
                f"`lines` is an iterable of (cols, bands) arrays, and got {type(lines).__name__}."
            )
        request = stream_request(line_numbers, confidence, objects, status, header, options)
        return Stream(self, lines, request)

    @public
    def save(self, path: PathLike, *, overwrite: bool = False) -> Path:
        """Write the model, whole or not at all, and return the path.

        Args:
            path: A `.pt` file, which keeps a network for later export and adapting, or an `.onnx`
                file, which runs without torch. A kernel machine has only the second.
            overwrite: Replace an existing file, and remove the exports that were made from it.
        """
        path = as_path(path, "path")
        self._forms.save(path, as_switch(overwrite, "overwrite"))
        return path

    @public
    def export(
        self,
        path: PathLike,
        precision: Precision | None = None,
        *,
        scene: Source | None = None,
        overwrite: bool = False,
        **options: Any,
    ) -> Path:
        """Write a file to deploy, after comparing it with this model, and return the path.

        Args:
            path: An `.onnx` file, or a `.trt` engine for this machine's GPU. An engine comes with
                its `.trt.json` card and its `.onnx` file.
            precision: "fp32", "fp16" or "int8"; by default the model's own.
            scene: Real pixels to compare on, and to calibrate INT8 with. A model that was loaded
                from an ONNX file holds none, and without this is compared on synthetic pixels.
            overwrite: Replace existing files, and remove the engines that were built from them.
            **options: Those of `elnas.open`, for `scene`.
        """
        path = as_path(path, "path")
        source = None
        if scene is not None:
            source, options = scene_with_options(scene, "scene", options)
        keywords = Keywords("export", options, [ReadOptions, "precision", "scene", "overwrite"])
        if source is None and keywords.given:
            raise ElnasError(f"`{next(iter(keywords.given))}` has no effect without `scene`.")
        read = keywords.build(ReadOptions)
        self._forms.export(path, precision, source, read, as_switch(overwrite, "overwrite"))
        return path

    def backend(
        self, values: float = math.inf, probabilities: bool = False
    ) -> AbstractContextManager[Backend]:
        """Lend a back end for the length of a `with` block, to map so many stored values."""
        return self._runner_for(probabilities).backend(values)

    def close(self) -> None:
        """Free the sessions and the GPU memory that the model holds. It can still be used."""
        self._runner.close()
        if self._onnx_runner:
            self._onnx_runner.close()

    def _runner_for(self, probabilities: bool) -> Runner:
        if not (probabilities and self.card.engine):
            return self._runner
        purpose = "An engine gives no probabilities itself, so this"
        self._onnx_runner = self._onnx_runner or onnx_runner(self._forms, purpose)
        return self._onnx_runner

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._forms, self._runner)

    def __repr__(self) -> str:
        return facts_text("elnas model", self._facts())

    def _repr_html_(self) -> str:
        return facts_html("elnas model", self._facts())

    def _facts(self) -> dict[str, str]:
        card = self.card
        bands = f"{len(card.bands.used)} of {card.bands.count}"
        if card.bands.wavelengths:
            bands += f", {wavelength_range(card.bands.wavelengths)}"
        classes = [
            str(item.id) if item.name == f"class {item.id}" else f"{item.id} {item.name}"
            for item in card.classes[:SHOWN_CLASSES]
        ]
        if len(card.classes) > SHOWN_CLASSES:
            classes.append(f"and {len(card.classes) - SHOWN_CLASSES} more")
        return {
            "kind": f"{FAMILIES[card.family]}, {card.precision}, radius {card.radius}",
            "bands": bands,
            "classes": "; ".join(classes),
            "cost": f"{card.parameters:,} parameters, {card.multiply_adds:,} multiply-adds a pixel",
            "trained on": f"{card.provenance.training_pixels:,} pixels",
        }


def onnx_runner(
    forms: ModelArtifacts, purpose: str, running: EngineOptions | None = None
) -> Runner:
    """Return a runner of a model's ONNX form, or say that `purpose` needs it."""
    return Runner(partial(open_onnx, forms.graph(purpose), forms.name, running))
