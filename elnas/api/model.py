"""`elnas.Model` and `elnas.load`."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args, overload

import numpy as np
from numpy.typing import ArrayLike

from elnas.api.arguments import (
    LabelledArray,
    PathLike,
    Source,
    as_path,
    public,
)
from elnas.api.backend_pool import BackendPool
from elnas.api.display import PrintsFacts, wavelength_range
from elnas.api.predictions import Prediction, as_column, gather_layers
from elnas.api.scenes import OpenScene, as_masking, scene_with_options
from elnas.api.streams import Callback, Line, Stream, StreamOptions, StreamRun
from elnas.closing import Closing
from elnas.errors import ElnasError, Option, refuse_unused
from elnas.files import write_atomic
from elnas.pipeline.engines import ModelArtifacts, model_suffix, open_backend, read_model
from elnas.pipeline.export import export_model
from elnas.pipeline.mapping import MaskOptions, SceneMap, open_map
from elnas.pipeline.output.claims import claim_outputs, files_of
from elnas.pipeline.output.map_files import OutputOptions, map_scene
from elnas.pipeline.output.object_files import check_object_options, object_source
from elnas.registry import FAMILIES
from elnas.runtime.backends.base import Backend
from elnas.runtime.backends.choice import open_onnx
from elnas.runtime.mapper import Mapper
from elnas.runtime.mapping.summary import Summary
from elnas.runtime.model.card import ModelCard, Precision
from elnas.runtime.objects.options import ObjectOptions
from elnas.runtime.options import EngineOptions, MapOptions
from elnas.scene.base import Scene
from elnas.scene.labels.legend import Legend
from elnas.scene.opening import SceneSource, count_values
from elnas.scene.options import ReadOptions

SHOWN_CLASSES = 20


class Model(PrintsFacts, Closing):
    """A classifier for one sensor. Get one from `elnas.fit` or `elnas.load`.

    It can be pickled and shared between threads. As a context manager it frees its GPU memory.
    """

    def __init__(
        self,
        artifacts: ModelArtifacts,
        running: EngineOptions | None = None,
        file: Path | None = None,
    ) -> None:
        """Run the `file` if there is one, and else the ONNX bytes of `artifacts`."""
        self._artifacts = artifacts
        self._running = running
        self._file = file
        opener = partial(open_backend, file) if file else partial(_open_graph, artifacts)
        self._backends = self._probability_backends = BackendPool(partial(opener, running))
        if artifacts.card.engine:
            self._probability_backends = BackendPool(partial(_open_graph, artifacts, None))

    @property
    def card(self) -> ModelCard:
        """All that the model's files say about it: bands, classes, cost and provenance."""
        return self._artifacts.card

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
        output: PathLike,
        probabilities: bool = False,
        confidence: bool = False,
        novelty: bool = False,
        png: bool = False,
        overwrite: bool = False,
        **options: Any,
    ) -> Summary: ...

    @overload
    def predict(self, scene: LabelledArray, *, output: None = None, **options: Any) -> Any: ...

    @overload
    def predict(
        self,
        scene: Source,
        *,
        output: None = None,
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
        output: None = None,
        probabilities: bool = False,
        confidence: bool = False,
        novelty: bool = False,
        **options: Any,
    ) -> Prediction: ...

    @public(MapOptions, MaskOptions, ReadOptions)
    def predict(
        self,
        scene: Source | LabelledArray,
        *,
        output: PathLike | None = None,
        probabilities: bool = False,
        confidence: bool = False,
        novelty: bool = False,
        png: bool = False,
        overwrite: bool = False,
        **options: Any,
    ) -> Any:
        """Return the class id of every pixel, or write the map as `elnas infer` does.

        Args:
            scene: A cube of `(rows, cols, bands)`, a path, an xarray or an open scene. A model of
                radius 0 also takes a table of `(spectra, bands)`, or one spectrum.
            output: The map's file, whose suffix names the format. The summary and the layers below
                are written beside it, and memory does not grow with the scene.
            probabilities: Also return the probability of every class.
            confidence: Also return the winning class's probability.
            novelty: Also return how unlike the training pixels each pixel is.
            png: With `output`, also write the map as a PNG.
            overwrite: With `output`, replace existing files.
            **options: `unknown`, `max_novelty`, `min_confidence`, `fill_bands`, `tile`, and those
                of `elnas.open`. `mask` is an array, a raster or polygons that mark the pixels to
                map, or with `invert_mask=True` those to leave out.

        Returns:
            The ids as `(rows, cols)`, or a `Prediction` if more was asked for. An xarray gives
            xarrays with its coordinates. With `output`, only the summary that `MAP.json` holds.

        Raises:
            ElnasError: If the scene's bands or units are not the model's, or if an output exists
                or is an input.
        """
        source, options = scene_with_options(scene, "scene", options, lazy=output is not None)
        asked = {"probabilities": probabilities, "confidence": confidence, "novelty": novelty}
        wanted = [name for name, is_asked in asked.items() if is_asked]
        table_index: tuple[int | slice, ...] = ()
        if isinstance(source, np.ndarray) and source.ndim < 3 and "shape" not in options:
            table_index = (0, 0) if source.ndim == 1 else (slice(None), 0)
            source = as_column(source, self.card)
        if output is not None:
            outputs = OutputOptions.from_options(asked | {"png": png})
            path = as_path(output, "output")
            return self._write_map(source, path, outputs, options, _file_of(scene), overwrite)
        for_files = {"png": png, "overwrite": overwrite}
        refuse_unused(filter(for_files.get, for_files), "without ", Option("output"))
        with self._map(source, options, wanted) as (mapper, mapped):
            layers = {name: layer[table_index] for name, layer in gather_layers(mapped).items()}
        if isinstance(scene, LabelledArray) and "shape" not in options:
            from elnas.api.labelled_maps import label_layers  # it loads the netCDF conventions

            opened = source if isinstance(source, Scene) else mapped.scene
            layers = label_layers(layers, scene, opened, mapper.legend)
        return Prediction(**layers) if wanted else layers["ids"]

    @public(ObjectOptions, MapOptions, MaskOptions, ReadOptions)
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
            **options: `background`, `min_pixels`, `connectivity`, `reject`, `pitch`, `pitch_along`,
                `line_rate` and `spectrum`, and those of `predict`.
        """
        source, options = scene_with_options(scene, "scene", options)
        joining = ObjectOptions.from_options(options)
        check_object_options(joining, True, zones is not None, is_stream=False)
        zones = None if zones is None else as_path(zones, "zones")
        with self._map(source, options, ["confidence"]) as (mapper, mapped):
            finder = object_source(mapper, mapped.scene.grid, joining, zones, geometry)
            records = [record for strip in mapped.strips for record in finder.add(strip)]
            return records + finder.end()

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

    @public(StreamOptions)
    def stream(
        self,
        lines: Iterable[ArrayLike | None],
        *,
        line_numbers: bool = False,
        confidence: bool = False,
        objects: Callback | None = None,
        status: Callback | None = None,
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
                `ignore_faults`; `cut_at_gaps`; `mqtt`, a broker's URL, with `mqtt_ca` and
                `mqtt_expiry`; and those of `objects` but `mask`.
        """
        if isinstance(lines, OpenScene):
            raise ElnasError("`lines` is a scene. Map it with predict(), or stream scene.read().")
        if hasattr(lines, "dims"):  # iterating would go along whichever axis comes first
            raise ElnasError("`lines` is an xarray. Map it with predict(), which reads its axes.")
        if isinstance(lines, str | bytes) or not np.iterable(lines):
            raise ElnasError(
                f"`lines` must be an iterable of (cols, bands) arrays; got {type(lines).__name__}."
            )
        header = None if header is None else as_path(header, "header")
        settings = StreamOptions.from_options(options)
        run = StreamRun(self, settings, header, line_numbers, confidence, objects, status)
        return Stream(run, lines)

    @public()
    def save(self, path: PathLike, *, overwrite: bool = False) -> Path:
        """Write the model atomically, and return the path.

        Args:
            path: A `.pt` file, which keeps a network for later export and adapting, or an `.onnx`
                file, which runs without torch. A kernel machine has only the second.
            overwrite: Replace an existing file, and remove the exports that were made from it.
        """
        path = as_path(path, "path")
        name, card, _, network = self._artifacts
        if path.suffix not in (".pt", ".onnx"):
            raise ElnasError(f"{path}: a model is saved as .pt or .onnx. export() builds a .trt.")
        with claim_outputs([path], overwrite=overwrite):
            if path.suffix == ".onnx":
                write_atomic(path, self._artifacts.graph("Saving"))
            elif network is not None:
                from elnas.network.checkpoint import save_model

                save_model(path, network, card)
            else:
                family = FAMILIES[card.family]
                subject = (
                    f"{name} is exported, and" if family.uses_torch else family.noun.capitalize()
                )
                raise ElnasError(
                    f"{subject} has no .pt form. Save it as {path.with_suffix('.onnx')}."
                )
        return path

    @public(ReadOptions)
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
        if precision is not None and str(precision) not in get_args(Precision):
            raise ElnasError(f'`precision` must be "fp32", "fp16" or "int8"; got {precision!r}.')
        if path.suffix not in (".onnx", ".trt"):
            raise ElnasError(f"{path}: a model is exported as .onnx or .trt. save() writes a .pt.")
        source = None
        if scene is None:
            refuse_unused(options, "without `scene`")
        else:
            source, options = scene_with_options(scene, "scene", options)
        is_unchanged = precision in (None, self.card.precision) and path.suffix == ".onnx"
        if is_unchanged and self._artifacts.network is None:
            if scene is not None:
                raise ElnasError("`scene` has no effect: the ONNX file is written as it is.")
            return self.save(path, overwrite=overwrite)
        read = ReadOptions.from_options(options)
        export_model(self._artifacts, path, precision, source, read, overwrite)
        return path

    def backend(
        self, values: float = math.inf, probabilities: bool = False
    ) -> AbstractContextManager[Backend]:
        """Borrow a back end for a `with` block, to map about this many stored values."""
        return (self._probability_backends if probabilities else self._backends).backend(values)

    def close(self) -> None:
        """Free the sessions and the GPU memory that the model holds. It can still be used."""
        self._backends.close()
        self._probability_backends.close()

    def _write_map(
        self,
        source: SceneSource,
        path: Path,
        outputs: OutputOptions,
        options: Mapping[str, Any],
        opened_from: Path | None,
        overwrite: bool,
    ) -> Summary:
        read = ReadOptions.from_options(options)
        masking = as_masking(options.get("mask"), options.get("invert_mask"))
        inputs = files_of(source, opened_from, masking.mask, *read.references)
        with (
            claim_outputs(outputs.files(path), inputs, overwrite),
            self._mapper(source, options, outputs.probabilities) as mapper,
        ):
            return map_scene(mapper, source, path, read, outputs, masking=masking)

    @contextmanager
    def _mapper(
        self, source: SceneSource, options: Mapping[str, Any], probabilities: bool
    ) -> Iterator[Mapper]:
        with (
            self.backend(count_values(source), probabilities) as backend,
            Mapper(backend, MapOptions.from_options(options)) as mapper,
        ):
            yield mapper

    @contextmanager
    def _map(
        self, source: SceneSource, options: Mapping[str, Any], scores: list[str]
    ) -> Iterator[tuple[Mapper, SceneMap]]:
        read = ReadOptions.from_options(options)
        masking = as_masking(options.get("mask"), options.get("invert_mask"))
        with (
            self._mapper(source, options, "probabilities" in scores) as mapper,
            open_map(mapper, source, read, scores, masking) as mapped,
        ):
            yield mapper, mapped

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._artifacts, self._running, self._file)

    def _facts(self) -> tuple[str, dict[str, str]]:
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
        return "elnas model", {
            "kind": f"{FAMILIES[card.family].title}, {card.precision}, radius {card.radius}",
            "bands": bands,
            "classes": "; ".join(classes),
            "cost": f"{card.parameters:,} parameters, {card.multiply_adds:,} multiply-adds a pixel",
            "trained on": f"{card.provenance.training_pixels:,} pixels",
        }


@public(EngineOptions)
def load(path: PathLike, **options: Any) -> Model:
    """Load a model. An `.onnx` file or a `.trt` engine needs no torch.

    Args:
        path: A `.pt`, `.onnx` or `.trt` file.
        **options: `threads`, the CPU workers; `device="cuda"` or `"cpu"`, where by default a GPU
            takes streams and large scenes; `fp16=True` to run a `.pt` model on the GPU in FP16;
            `backend="cuda"`, `"native"` or `"onnxruntime"` to choose what runs it.

    Raises:
        ElnasError: If the file is missing, damaged or not from elnas, or the device is not usable.
    """
    path = as_path(path, "path")
    running = EngineOptions.from_options(options)
    artifacts = read_model(path)
    if artifacts.network:
        from elnas.export.parity import export_network

        artifacts = artifacts._replace(
            onnx=export_network(artifacts.network, artifacts.card).content
        )
    runs_in_torch = artifacts.network and running.device == "cuda" and running.backend == "auto"
    runs_file = model_suffix(path) == ".trt" or runs_in_torch or running.fp16
    model = Model(artifacts, running, path.absolute() if runs_file else None)
    if runs_file or running.asks_for_gpu:
        with model.backend():  # so that a device that does not work is reported now
            pass
    return model


def check_model(model: object) -> Model:
    """Return the argument `model`, which must be a `Model`."""
    if not isinstance(model, Model):
        raise ElnasError(f"`model` comes from elnas.fit or elnas.load; got {type(model).__name__}.")
    return model


def _file_of(scene: object) -> Path | None:
    """Return the file that an xarray was opened from, if it knows one."""
    name = scene.encoding.get("source") if isinstance(scene, LabelledArray) else None
    return Path(name) if isinstance(name, str) else None


def _open_graph(artifacts: ModelArtifacts, running: EngineOptions | None, values: float) -> Backend:
    onnx = artifacts.graph("An engine gives no probabilities itself, so this")
    return open_onnx(onnx, artifacts.name, running, values)
