"""`elnas label`: the delay after a stroke, a large scene's first picture, and the preview's F1.

It starts the real command and makes the page's requests over HTTP, without a browser. Its scenes
take 3.3 GB in the temporary folder.
"""

import argparse
import io
import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import numpy as np
import rasterio
from PIL import Image

from benchmarks.common import print_table
from benchmarks.task_files import task_folder, task_names
from benchmarks.tasks import macro_f1, read_list, score_baseline
from elnas.labelling.workspace import LabelJob, open_workspace
from elnas.scene.georeferencing import gdal
from elnas.scene.subsampling import whole

VIEW = (700, 1000)
BANDS = 200
LARGE_COPIES = 11  # of the view, one below the other: 3.08 GB
FIELD = 50  # side of the synthetic scene's squares of one class
CLASS_COUNTS = (4, 16)
STROKES = 12
TILE = 256
FIRST_VIEW = {"scene": 0, "top": 0, "left": 0, "rows": VIEW[0], "cols": VIEW[1], "step": 1}
LARGE_SCENES = {"ENVI BIL": "a.bil", "ENVI BSQ": "b.bsq", "GeoTIFF, compressed tiles": "c.tif"}


class Client:
    """Makes requests as the page does."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdout
        self._url = process.stdout.readline().strip()
        self._opener = build_opener(ProxyHandler({}))
        self._pid = process.pid

    def get(self, name: str, body: object = None, **query: object) -> Any:
        """Return an answer's JSON or its decoded image."""
        data = None if body is None else json.dumps(body).encode()
        with self._opener.open(f"{self._url}{name}?{urlencode(query)}", data) as response:
            content = response.read()
            if response.headers["content-type"] == "image/png":
                return np.asarray(Image.open(io.BytesIO(content)))
        return json.loads(content) if content else None

    def edit(self, **edit: object) -> None:
        self.get("edit", {"id": secrets.token_hex(), "edit": edit})

    def stroke(self, class_id: int, row: int, col: int) -> float:
        """Paint a stroke. Return the seconds until it is saved and the preview is decoded."""
        start = time.perf_counter()
        points = [(col + step, row + step) for step in range(10, FIELD - 10)]
        self.edit(kind="brush", scene=0, class_id=class_id, points=points, size=7)
        with ThreadPoolExecutor() as pool:
            names = ("labels", "preview")
            list(pool.map(lambda name: self.get("layer", layer=name, **FIRST_VIEW), names))
        seconds = time.perf_counter() - start
        self.get("spectra")
        return seconds

    @property
    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self._pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


@contextmanager
def serving(scene: Path) -> Iterator[Client]:
    output = scene.with_name(f"{secrets.token_hex(4)}.tif")
    command = [sys.executable, "-m", "elnas", "label", str(scene), "-o", str(output)]
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, "--no-browser", "--port=0"], text=True, **pipes) as process:
        try:
            yield Client(process)
        finally:
            process.terminate()


def synthetic_fields() -> tuple[np.ndarray, np.ndarray]:
    """Return a noisy cube of square fields, and the class of each field, counted from 0."""
    rng = np.random.default_rng(0)
    shape = VIEW[0] // FIELD, VIEW[1] // FIELD
    fields = rng.permutation(np.arange(np.prod(shape)) % max(CLASS_COUNTS)).reshape(shape)
    spectra = 4000 + 30 * rng.normal(size=(max(CLASS_COUNTS), BANDS)).cumsum(1)
    cube = spectra.astype(np.uint16)[fields.repeat(FIELD, 0).repeat(FIELD, 1)]
    cube += rng.integers(0, 1000, cube.shape, np.uint16)
    return cube, fields


def write_envi(path: Path, cube: np.ndarray, copies: int) -> None:
    """Write copies of a cube, one below the other. The suffix is `.bil` or `.bsq`."""
    interleave = path.suffix[1:]
    with path.open("wb") as file:
        for part in [cube.transpose(0, 2, 1)] if interleave == "bil" else cube.transpose(2, 0, 1):
            file.writelines([part.tobytes()] * copies)
    path.with_suffix(".hdr").write_text(
        f"ENVI\nlines = {copies * VIEW[0]}\nsamples = {VIEW[1]}\nbands = {BANDS}\n"
        f"data type = 12\nbyte order = 0\ninterleave = {interleave}\n"
    )


def write_geotiff(path: Path, cube: np.ndarray, copies: int) -> None:
    """Write the same in compressed tiles, with the bands of a pixel together."""
    rows, cols = copies * VIEW[0], VIEW[1]
    storage = {"tiled": True, "compress": "deflate", "zlevel": 1, "bigtiff": "yes"}
    planes = cube.transpose(2, 0, 1).copy()
    with (
        gdal(),
        rasterio.open(path, "w", "GTiff", cols, rows, BANDS, dtype=cube.dtype, **storage) as file,
    ):
        for _, window in file.block_windows():
            down, across = window.toslices()
            lines = np.arange(down.start, down.stop) % VIEW[0]
            file.write(planes[:, lines, across], window=window)


def drop_from_cache(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def paint(client: Client, fields: np.ndarray, classes: int) -> list[float]:
    """Give each class three strokes, and then time some more in a view at full resolution."""
    for _ in range(classes - 2):
        client.edit(kind="add-class")
    places = [(FIELD * np.argwhere(fields == key)).tolist() for key in range(classes)]
    for key, own in enumerate(places):
        for row, col in own[:3]:
            points = [(col + 10, row + 10), (col + FIELD - 10, row + FIELD - 10)]
            client.edit(kind="brush", scene=0, class_id=key + 1, points=points, size=7)
    client.get("layer", layer="preview", **FIRST_VIEW)
    turns = [divmod(number, classes) for number in range(STROKES)]
    return [client.stroke(key + 1, *places[key][3 + turn]) for turn, key in turns]


def stroke_table(folder: Path, cube: np.ndarray, fields: np.ndarray) -> None:
    write_envi(folder / "view.bil", cube, 1)
    rows = []
    for classes in CLASS_COUNTS:
        with serving(folder / "view.bil") as client:
            seconds = paint(client, fields, classes)
        rows.append([classes, f"{np.median(seconds):.2f}", f"{max(seconds):.2f}"])
    print_table(["Classes", "Stroke to preview, median s", "Slowest s"], rows)


def first_picture(client: Client) -> None:
    """Get the page's first tile: the overview, or the middle where an overview is slow."""
    client.get("project")
    scene = client.get("scene", scene=0)
    bands = " ".join(map(str, scene["composites"]["False colour"]))
    rows, cols = LARGE_COPIES * VIEW[0], VIEW[1]
    window = {"top": 0, "left": 0, "rows": rows, "cols": cols}
    window["step"] = 2 ** int(np.ceil(np.log2(rows / TILE)))
    if scene["hasSlowOverview"]:
        top, left = (size // 2 // TILE * TILE for size in (rows, cols))
        window = {"top": top, "left": left, "rows": TILE, "cols": TILE, "step": 1}
    client.get("tile", scene=0, bands=bands, gamma=1, **window)


def picture_table(folder: Path, cube: np.ndarray, fields: np.ndarray) -> None:
    """Time the first picture from the command's start. Then paint, and pan to fill the caches."""
    rows = []
    for kind, name in LARGE_SCENES.items():
        path = folder / name
        if path.suffix == ".tif":
            write_geotiff(path, cube, LARGE_COPIES)
        else:
            write_envi(path, cube, LARGE_COPIES)
        drop_from_cache(path)
        start = time.perf_counter()
        with serving(path) as client:
            first_picture(client)
            picture, at_picture = time.perf_counter() - start, client.peak_megabytes
            stroke = np.median(paint(client, fields, CLASS_COUNTS[0]))
            for top in range(VIEW[0], 4 * VIEW[0], VIEW[0]):
                client.get("layer", layer="preview", **FIRST_VIEW | {"top": top})
            peak = client.peak_megabytes
        rows.append([kind, f"{picture:.1f}", f"{at_picture:.0f}", f"{stroke:.2f}", f"{peak:.0f}"])
        path.unlink()
    header = ["First picture, s", "MB by then", "Stroke to preview, s", "Peak MB"]
    print_table(["3 GB scene", *header], rows)


def scores(task: Path, folder: Path) -> tuple[float, float]:
    """Return Macro-F1 of the RBF SVM of `benchmarks.tasks`, and of the preview."""
    tested = read_list(task / "test.csv")
    with open_workspace(LabelJob(task / "train.csv", folder / f"{task.name}.csv")) as workspace:
        preview = workspace.analysis().preview(0, whole(tested[0][1].shape, (1, 1)))
    assert preview
    class_ids, indices = preview
    mapped = np.append(0, class_ids)[indices]
    return score_baseline(task, "SVM")["SVM"], macro_f1([mapped], tested)


def accuracy_table(folder: Path) -> None:
    draws = defaultdict(list)
    for name in task_names():
        if "_drawn" in name:
            draws[re.sub(r"_\d$", "", name)].append(scores(task_folder(name), folder))
    means = {f"`{name}`": np.mean(results, axis=0) for name, results in draws.items()}
    means["Mean"] = np.mean(list(means.values()), axis=0)
    rows = [[name, *(f"{value:.1f}" for value in pair)] for name, pair in means.items()]
    print_table(["Task", "RBF SVM", "Preview"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["stroke", "picture", "accuracy"], help="one table")
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if only != "accuracy":
            scene = synthetic_fields()
        if only in (None, "stroke"):
            stroke_table(folder, *scene)
        if only in (None, "picture"):
            picture_table(folder, *scene)
        if only in (None, "accuracy"):
            accuracy_table(folder)


if __name__ == "__main__":
    main()
