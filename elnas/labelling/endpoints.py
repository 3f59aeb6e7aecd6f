"""The HTTP interface of the page. No request names a file: scenes are numbers, and names fixed."""

from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route

from elnas.errors import ElnasError
from elnas.labelling import static
from elnas.labelling.edits import ClusterCount, Edit
from elnas.labelling.rendering import (
    CLEAR,
    RAMPS,
    SceneImages,
    class_layer,
    component_tile,
    indexed_png,
    score_layer,
)
from elnas.labelling.run_process import MODEL, REPORT
from elnas.labelling.trained_maps import TrainedMaps
from elnas.labelling.workspace import Workspace
from elnas.records import Frozen, explain
from elnas.report import templates
from elnas.report.false_colour import band_titles
from elnas.report.map_data import grid_data
from elnas.scene.labels.colors import default_color
from elnas.scene.subsampling import Cutout, cutout_shape

MAX_IMAGE_PIXELS = 16_000_000
MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
SHARED_ASSETS = (
    *("page.css", "widgets.css"),
    *("elements.js", "layers.js", "viewer.js", "gestures.js", "axes.js"),
)
REPORT_POLICY = "sandbox allow-scripts allow-downloads allow-modals; frame-ancestors 'none'"

Q = TypeVar("Q", bound=Frozen)


class SceneQuery(Frozen):
    scene: NonNegativeInt


class PixelQuery(SceneQuery):
    row: NonNegativeInt
    col: NonNegativeInt


class WindowQuery(SceneQuery):
    """Every `step`th row and column of a window."""

    top: NonNegativeInt
    left: NonNegativeInt
    rows: PositiveInt
    cols: PositiveInt
    step: int = Field(ge=1, le=1 << 24)


class TileQuery(WindowQuery):
    """One band or three. Without any, the first components."""

    bands: Annotated[list[NonNegativeInt], BeforeValidator(str.split)]
    gamma: float = Field(ge=0.1, le=10)


class LayerQuery(WindowQuery):
    layer: Literal["labels", "preview", "doubt", "novelty", "clusters", "model"]
    clusters: ClusterCount = 6


class EditRequest(Frozen):
    id: str = Field(max_length=100)
    edit: Edit = Field(discriminator="kind")


class TrainRequest(Frozen):
    scored: bool


class Nothing(Frozen):
    pass


def make_app(workspace: Workspace) -> Starlette:
    """Return the page's app. It has no access control of its own; see `AccessGuard`."""
    api = Endpoints(workspace)
    return Starlette(
        routes=[
            Route("/", _asset),
            Route("/static/{name}", _asset),
            Route("/project", _endpoint(api.project, Nothing)),
            Route("/state", _endpoint(lambda _: workspace.state(), Nothing)),
            Route("/scene", _endpoint(api.scene, SceneQuery)),
            Route("/tile", _endpoint(api.tile, TileQuery)),
            Route("/layer", _endpoint(api.layer, LayerQuery)),
            Route("/pixel", _endpoint(api.pixel, PixelQuery)),
            Route("/spectra", _endpoint(lambda _: workspace.analysis().spectra(), Nothing)),
            Route("/suggestions", _endpoint(api.suggestions, SceneQuery)),
            Route("/edit", _endpoint(api.edit, EditRequest), methods=["POST"]),
            Route("/train", _endpoint(api.train, TrainRequest), methods=["POST"]),
            Route("/cancel", _endpoint(api.cancel, Nothing), methods=["POST"]),
            Route(f"/run/{REPORT}", _endpoint(lambda _: api.run_file(REPORT), Nothing)),
            Route(f"/run/{MODEL}", _endpoint(lambda _: api.run_file(MODEL), Nothing)),
        ]
    )


def _endpoint(handler: Callable[[Q], Any], kind: type[Q]) -> Callable[[Request], Awaitable[Any]]:
    """Validate a request, run its handler in a thread, and send bytes as a PNG or else JSON."""

    async def endpoint(request: Request) -> Response:
        try:
            if request.method == "POST":
                query = kind.model_validate_json(await request.body())
            else:
                query = kind.model_validate(dict(request.query_params))
        except ValidationError as error:
            return JSONResponse({"error": explain(error)}, 400)
        try:
            result = await run_in_threadpool(handler, query)
        except (ElnasError, OSError) as error:
            return JSONResponse({"error": str(error)}, 409)
        if result is None:
            return Response(status_code=204)
        if isinstance(result, bytes):
            return Response(result, media_type="image/png")
        return result if isinstance(result, Response) else JSONResponse(result)

    return endpoint


def _asset(request: Request) -> Response:
    """Send one of the page's own files, or one that it shares with the report."""
    name = request.path_params.get("name", "index.html")
    assets = {item.name: item for item in files(static).iterdir()}
    assets |= {shared: files(templates) / shared for shared in SHARED_ASSETS}
    media_type = MEDIA_TYPES.get(name.rpartition(".")[2])
    if name not in assets or not media_type:
        raise HTTPException(404)
    return Response(assets[name].read_bytes(), media_type=media_type)


class Endpoints:
    """The handlers. Each takes a validated query."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._images = SceneImages(workspace.readers)
        self._maps = TrainedMaps(workspace.run, workspace.scenes)

    def project(self, _: Nothing) -> dict[str, Any]:
        workspace = self._workspace
        return {
            "key": workspace.key,
            "output": _text(workspace.job.output),
            "runFolder": _text(workspace.run.folder),
            "ramps": RAMPS,
            "scenes": [
                {"name": _text(scene.name), **grid_data(scene.grid)} for scene in workspace.scenes
            ],
        }

    def scene(self, query: SceneQuery) -> dict[str, Any]:
        """Return a scene's bands, and those of its colour images."""
        self._shape(query)
        reader = self._workspace.readers[query.scene]
        meta = reader.scene.meta
        return {
            "bands": band_titles(meta, range(meta.bands)),
            "composites": reader.composites(),
            "hasSlowOverview": reader.has_slow_overview,
        }

    def tile(self, query: TileQuery) -> bytes:
        cutout = self._cutout(query)
        if not query.bands:
            tiles = self._workspace.analysis().tiles
            return component_tile(tiles, query.scene, cutout, query.gamma)
        count = self._workspace.readers[query.scene].scene.meta.bands
        if len(query.bands) not in (1, 3) or max(query.bands) >= count:
            raise ElnasError(f"Expected one or three of the scene's {count} bands.")
        return self._images.tile(query.scene, cutout, query.bands, query.gamma)

    def layer(self, query: LayerQuery) -> bytes | None:
        """Return a layer's image, or None if there is nothing to show yet."""
        workspace = self._workspace
        cutout = self._cutout(query)
        classes = workspace.store.classes
        if query.layer == "labels":
            with workspace.lock:
                ids = workspace.store.scenes[query.scene].reduced(cutout)
                return class_layer(ids, list(workspace.store.classes.values()))
        if query.layer == "model":
            found = self._maps.read(query.scene, cutout, classes)
            return found and class_layer(*found)
        analysis = workspace.analysis()
        if query.layer == "clusters":
            clusters = analysis.clusters(query.scene, query.clusters)
            numbers = analysis.tiles.map(query.scene, cutout, clusters.assign)
            colors = [(*default_color(number + 1), 255) for number in range(len(clusters))]
            return indexed_png(numbers, [CLEAR, *colors])
        if (preview := analysis.preview(query.scene, cutout, query.layer)) is None:
            return None
        class_ids, levels = preview
        if query.layer == "preview":
            colors = [(*classes[key].color, 255) if key in classes else CLEAR for key in class_ids]
            return indexed_png(levels, [CLEAR, *colors])
        return score_layer(levels, query.layer)

    def pixel(self, query: PixelQuery) -> dict[str, Any]:
        """Return a pixel's label, spectrum and predictions."""
        workspace = self._workspace
        scene, row, col = query.scene, query.row, query.col
        if np.any(np.greater_equal((row, col), self._shape(query))):
            raise ElnasError("That point is outside the scene.")
        found = workspace.analysis().pixel(scene, row, col)
        found["label"] = int(workspace.store.scenes[scene].ids[row, col])
        cutout = slice(row, row + 1, 1), slice(col, col + 1, 1)
        if mapped := self._maps.read(scene, cutout, workspace.store.classes):
            ids, classes = mapped
            found["model"] = next((c.model_dump() for c in classes if c.id == ids.item()), None)
        return found

    def suggestions(self, query: SceneQuery) -> list[dict[str, Any]]:
        self._shape(query)
        return self._workspace.analysis().suggest(query.scene)

    def edit(self, request: EditRequest) -> dict[str, Any]:
        with self._workspace.lock:
            title = self._workspace.edit(request.id, request.edit)
            return {"change": title, "state": self._workspace.state()}

    def train(self, request: TrainRequest) -> dict[str, Any]:
        self._workspace.train(request.scored)
        return self._workspace.state()

    def cancel(self, _: Nothing) -> dict[str, Any]:
        self._workspace.run.cancel()
        return self._workspace.state()

    def run_file(self, name: str) -> Response:
        """Send the report or the model. The report's scripts run apart from the page's origin."""
        path = self._workspace.run.folder / name
        if not path.is_file():
            raise HTTPException(404, "There is no finished run yet.")
        download = None if name == REPORT else name
        return FileResponse(
            path, filename=download, headers={"content-security-policy": REPORT_POLICY}
        )

    def _shape(self, query: SceneQuery) -> tuple[int, int]:
        if query.scene >= len(self._workspace.scenes):
            raise HTTPException(404, "There is no such scene.")
        return self._workspace.scenes[query.scene].grid.shape

    def _cutout(self, query: WindowQuery) -> Cutout:
        rows, cols = self._shape(query)
        cutout = (
            slice(query.top, min(query.top + query.rows, rows), query.step),
            slice(query.left, min(query.left + query.cols, cols), query.step),
        )
        height, width = cutout_shape(cutout)
        is_aligned = query.top % query.step == query.left % query.step == 0
        if not (is_aligned and 0 < height * width <= MAX_IMAGE_PIXELS):
            raise HTTPException(400, "The window is empty, too large, or not aligned to its step.")
        return cutout


def _text(name: object) -> str:
    """Return a file name as valid Unicode, whatever bytes it has."""
    return str(name).encode(errors="replace").decode()
