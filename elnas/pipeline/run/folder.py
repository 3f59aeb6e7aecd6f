"""The files in a run's folder: those that a job writes, and those that an earlier run left."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from elnas.pipeline.batch.listing import distinct_names
from elnas.pipeline.fitting.kept_fits import MODEL_FILES
from elnas.pipeline.job import Job
from elnas.pipeline.output.claims import summary_path
from elnas.pipeline.output.map_files import OutputOptions
from elnas.scene.opening import source_name

METRICS = "metrics.json"
REPORT = "report.html"
RUN_FORMAT = "elnas-metrics"
REPEATS_FORMAT = "elnas-repeats"
MAP_OUTPUTS = OutputOptions(png=True, confidence=True)


class RunFiles:
    """The names of the files that a job writes, relative to its folder."""

    def __init__(self, job: Job) -> None:
        scenes = [entry.scene for entry in job.sources.entries()]
        self._stems = distinct_names(
            [scene if isinstance(scene, Path) else Path(source_name(scene)) for scene in scenes]
        )
        self.maps = self._for_each_scene("map.tif", "maps")
        self.roles = []  # the rasters that show which pixels were tested
        if not job.cross_validates:
            self.roles = self._for_each_scene("split.tif", "splits")
        elif job.fold_count:
            self.roles = self._for_each_scene("folds.tif", "folds")

    def all(self) -> list[Path]:
        """Return every name, with `metrics.json` last. A kernel machine writes only its graph."""
        maps = [file for path in self.maps for file in _files_of_map(path)]
        return [*self.roles, *maps, *map(Path, (*MODEL_FILES, REPORT, METRICS))]

    def _for_each_scene(self, single: str, folder: str) -> list[Path]:
        if len(self._stems) == 1:
            return [Path(single)]
        return [Path(folder, f"{stem}.tif") for stem in self._stems]


def read_metrics(folder: Path) -> dict[str, Any]:
    """Return what a finished run or set of repeats wrote to `metrics.json`, or an empty dict."""
    with suppress(OSError, ValueError):
        metrics = json.loads((folder / METRICS).read_bytes())
        if isinstance(metrics, dict) and metrics.get("format") in (RUN_FORMAT, REPEATS_FORMAT):
            return metrics
    return {}


def earlier_files(folder: Path, inputs: Iterable[Path], kept_repeats: int = 0) -> list[Path]:
    """Return what earlier runs left in `folder`.

    The user's own files, the `inputs` and the first `kept_repeats` repeats are not among them.
    """
    files = []
    for repeat in sorted(folder.glob("repeat-*")):
        number = repeat.name.removeprefix("repeat-")
        if number.isdecimal() and int(number) >= kept_repeats:
            files += _files_of_run(repeat)
    files += _files_of_run(folder)
    spared = {path.resolve() for path in inputs}
    return [file for file in files if file.resolve() not in spared]


def remove_empty_folders(folder: Path, removed: Sequence[Path]) -> None:
    """Remove the folders below `folder` that held only these files."""
    parents = {parent for file in removed for parent in file.parents if folder in parent.parents}
    for parent in sorted(parents, reverse=True):
        with suppress(OSError):  # it holds other files
            parent.rmdir()


def _files_of_run(folder: Path) -> list[Path]:
    """Return the files of the finished run in `folder`, if there is one, `metrics.json` last."""
    metrics = read_metrics(folder)
    if metrics.get("format") != RUN_FORMAT:
        return []
    if "files" in metrics:
        names = [Path(name) for name in metrics["files"]]
    else:
        names = _names_in_version_1(folder)
    inside = [name for name in names if not name.is_absolute() and ".." not in name.parts]
    return [folder / name for name in inside if (folder / name).is_file()]


def _names_in_version_1(folder: Path) -> list[Path]:
    """Version 1 did not list its files. Each scene had a split and a map of one name."""
    pairs = [(Path("split.tif"), Path("map.tif"))]
    pairs += [(Path("splits", f.name), Path("maps", f.name)) for f in folder.glob("splits/*.tif")]
    names = []
    for split, class_map in pairs:
        if (folder / split).is_file() and (folder / summary_path(class_map)).is_file():
            names += [split, *_files_of_map(class_map)]
    return [*names, *map(Path, (*MODEL_FILES, REPORT, METRICS))]


def _files_of_map(path: Path) -> list[Path]:
    return [*MAP_OUTPUTS.files(path), summary_path(path)]
