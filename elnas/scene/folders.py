"""What a folder holds: one scene, as a Specim capture or a file for each band, or several."""

import re
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path

from elnas.errors import ElnasError
from elnas.progress import log
from elnas.scene.base import Metadata, Scene, reading_errors
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.formats.band_files import (
    OUTPUT_NAME,
    Capture,
    band_candidates,
    group_captures,
    visible_entries,
)
from elnas.scene.formats.band_products import product_metadata
from elnas.scene.formats.band_scene import covers_same_area, join_bands
from elnas.scene.formats.envi.reader import DATA_SUFFIXES, RECORDING_KEY, header_names
from elnas.scene.formats.hdf.products import is_specim_capture, is_specim_reference, specim_headers
from elnas.scene.formats.registry import open_file

SCENE_SUFFIXES = (
    *(".hdr", ".tif", ".tiff", ".jp2", ".vrt", ".lan"),
    *(".h5", ".hdf5", ".he5", ".nc", ".nc4", ".mat", ".npy", ".npz"),
)
PICTURE_SUFFIXES = (".png", ".bmp")  # beside other scenes, these are previews
MAX_PREVIEW_BANDS = 4


def scenes_in(folder: Path) -> list[Path]:
    """Return the folder if it is one scene, and else the scenes in it, in natural order.

    An ENVI pair is given by its header. Of sub-folders, only those that are one scene count.
    Rasters that elnas wrote are left out, and so are previews and labels beside cubes.

    Raises:
        ElnasError: The folder holds no scene, or the band files of several captures.
    """
    if is_specim_capture(folder) or band_files(folder):
        return [folder]
    entries = visible_entries(folder)
    folders = [path for path in entries if path.is_dir() and _is_scene_folder(path)]
    files = _cubes(_rasters(entries, may_be_pictures=not folders))
    if files:  # beside these, a sub-folder of numbered rasters holds their labels or heights
        folders = [path for path in folders if not _is_numbered(path)]
    found = {*folders, *files}
    if not found:
        raise ElnasError(
            f"{folder} holds no scene: no raster, Specim capture or folder of band files. Give a "
            "scene's file, or the folder that holds it: deeper folders are not searched."
        )
    return [path for path in entries if path in found]


def open_folder(folder: Path, hints: OpenHints) -> Scene:
    """Open a folder that is one scene."""
    if is_specim_capture(folder):
        headers = specim_headers(folder)
        scene = open_file(headers.pop("scene"), hints)
        scene.meta = replace(scene.meta, references=headers)
        return scene
    if files := band_files(folder):
        with ExitStack() as stack:
            bands = {name: stack.enter_context(_open(path)) for name, path in files.items()}
            scene = join_bands(folder, bands)
            stack.pop_all()
        return scene
    scenes = scenes_in(folder)
    if len(scenes) == 1:
        raise ElnasError(f"{folder} is a folder that holds one scene. Give {scenes[0]} itself.")
    raise ElnasError(
        f"{folder} holds {len(scenes):,} scenes, from {scenes[0].name} to {scenes[-1].name}, and "
        "one is needed here. Give one of them, list them in a CSV file to train on all, or join "
        "tiles with gdalbuildvrt."
    )


def folder_files(folder: Path) -> list[Path]:
    """Return the headers, or the band files and their metadata, of a folder that is one scene."""
    if is_specim_capture(folder):
        return list(specim_headers(folder).values())
    files = list(band_files(folder).values())
    return [*files, *filter(None, map(product_metadata, files[:1]))]


def band_files(folder: Path) -> dict[str, Path]:
    """Return the files of a folder's scene by band name, or nothing if they are not bands."""
    captures = _captures(folder)
    if len(captures) > 1:
        first, second = (next(iter(capture.files.values())).name for capture in captures[:2])
        raise ElnasError(
            f"{folder} holds the band files of {len(captures):,} captures, such as {first} and "
            f"{second}. Put each capture's files in a folder of their own."
        )
    return captures[0].files if captures else {}


def _captures(folder: Path) -> list[Capture]:
    """Return the sets of files that are named as bands, and whose first files bear that out."""
    captures = group_captures([path for path in band_candidates(folder) if not _has_summary(path)])
    captures = [item for item in captures if item.suffix not in PICTURE_SUFFIXES] or captures
    if not captures or not all(map(_starts_with_bands, captures)):
        return []
    bands = {path for capture in captures for path in capture.files.values()}
    others = (path for path in _rasters(visible_entries(folder)) if path not in bands)
    cubes = (meta for meta in map(_metadata, others) if meta and meta.bands > MAX_PREVIEW_BANDS)
    # Named bands may lie beside their own stack. Beside other cubes, such files describe those.
    allowed = 0 if captures[0].is_numbered else 1
    return [] if next(islice(cubes, allowed, None), None) else captures


def _is_numbered(folder: Path) -> bool:
    return not is_specim_capture(folder) and _captures(folder)[0].is_numbered


def _starts_with_bands(capture: Capture) -> bool:
    """Return whether the first two files have one band, and are neither tiles nor maps."""
    metas = [meta for path in list(capture.files.values())[:2] if (meta := _metadata(path))]
    if any(meta.bands > 1 or _is_output(meta) for meta in metas):
        return False
    if not capture.is_numbered:
        return True
    grids = sorted((meta.grid for meta in metas), key=lambda grid: grid.rows)
    return bool(grids) and (not grids[0].transform or covers_same_area(grids[0], grids[-1]))


def _is_scene_folder(folder: Path) -> bool:
    try:
        return is_specim_capture(folder) or bool(_captures(folder))
    except PermissionError:  # such as a disk's lost+found
        return False


def _rasters(entries: list[Path], may_be_pictures: bool = False) -> list[Path]:
    """Return the files that are named as scenes, each once."""
    files = [path for path in entries if path.is_file() and not OUTPUT_NAME.fullmatch(path.name)]
    names = {path.name for path in files}
    raw_stems = {path.stem for path in files if path.suffix.lower() in DATA_SUFFIXES}
    rasters = [
        path
        for path in files
        if path.suffix.lower() in SCENE_SUFFIXES and not is_specim_reference(path)
    ]
    tiffs = [path for path in rasters if path.suffix.lower() in (".tif", ".tiff")]
    sidecars = {
        header.name
        for path in tiffs
        for header in header_names(path)
        if header.name in names and header.stem not in raw_stems
    }
    rasters = [path for path in rasters if path.name not in sidecars and path.stem != "wavelengths"]
    if rasters or not may_be_pictures:
        return rasters
    return [path for path in files if path.suffix.lower() in PICTURE_SUFFIXES]


def _cubes(rasters: list[Path]) -> list[Path]:
    """Return the rasters without elnas's own, and without the labels and previews of others.

    A cube stands for the later files whose names differ from its own only in numbers.
    """
    bands: dict[Path, int | None] = {}  # None for a damaged file, which is reported on opening
    series: dict[str, int] = {}
    for path in rasters:
        if _has_summary(path):
            continue
        pattern = re.sub(r"\d+", "0", path.name)
        if pattern in series or (meta := _metadata(path)) is None:
            bands[path] = series.get(pattern)
        elif not _is_output(meta):
            bands[path] = meta.bands
            if meta.bands > 1:
                series[pattern] = meta.bands
    most = max(series.values(), default=1)
    fewest = MAX_PREVIEW_BANDS + 1 if most > MAX_PREVIEW_BANDS else min(most, 2)
    left_out = {path: count for path, count in bands.items() if count and count < fewest}
    if left_out:
        log.info(
            f"Leaving out {len(left_out):,} rasters of under {fewest} bands, such as "
            f"{next(iter(left_out))}."
        )
    return [path for path in bands if path not in left_out]


def _has_summary(raster: Path) -> bool:
    summary = raster.with_name(f"{raster.name}.json")
    return summary.is_file() and b'"elnas-' in summary.read_bytes()


def _is_output(meta: Metadata) -> bool:
    return any(key.startswith("elnas_") and key != RECORDING_KEY for key in meta.tags)


def _open(path: Path) -> Scene:
    with reading_errors(path):
        return open_file(path, OpenHints("any"))


def _metadata(path: Path) -> Metadata | None:
    try:
        with _open(path) as raster:
            return raster.meta
    except ElnasError:
        return None
