"""Finds the maps of a batch, and the labels that belong to each."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from elnas.errors import ElnasError
from elnas.evaluate.splits import TEST
from elnas.pipeline.batch.listing import MAP_INFIX, distinct_names
from elnas.pipeline.output.claims import SCORE_LAYERS
from elnas.progress import log
from elnas.scene.formats.band_files import LABELS, visible_entries
from elnas.scene.tables import is_scene_list, read_scene_list

# Of a folder's files with one name, the first kind here is taken.
RASTERS = (".tif", ".tiff", ".npy", ".mat", ".png", ".bmp", ".hdr")
SCENE_WORDS = re.compile(r"(?i)(?<![a-z])(scenes?|images?|img|cubes?|maps?|pred)(?![a-z])")
DRAWINGS = (".gpkg", ".geojson", ".shp", ".json")


class Pair(NamedTuple):
    """A map with its labels. Without a split, every labelled pixel is scored."""

    map: Path
    labels: Path
    split: Path | None = None


def list_maps(sources: Sequence[Path]) -> list[Path]:
    """Return these maps, and those in these folders, without score layers.

    Where a folder has maps named as `infer` names them, its other rasters are left out.
    """
    maps = []
    for source in sources:
        found = _files_in(source, RASTERS) if source.is_dir() else [source]
        found = [path for path in found if Path(path.stem).suffix[1:] not in SCORE_LAYERS]
        maps += [path for path in found if path.stem.endswith(MAP_INFIX)] or found
    if not maps:
        raise ElnasError(f"There is no map in {', '.join(map(str, sources))}.")
    return maps


def pair_labels(maps: Sequence[Path], labels: Path) -> list[Pair]:
    """Return each map with its labels: from a folder or a list by name, else one file for all."""
    if labels.is_dir():
        files = _files_in(labels, RASTERS + DRAWINGS)
        files = [path for path in files if LABELS.search(path.stem)] or files  # not their cubes
        candidates = [Pair(path, path) for path in files]
        names = [path.stem for path in files]
    elif is_scene_list(labels):
        entries = read_scene_list(labels)
        names = distinct_names([entry.scene for entry in entries])
        tested = {
            name: row for name, row in zip(names, entries, strict=True) if row.role in (None, TEST)
        }
        if not tested:
            raise ElnasError(f"{labels} lists no scene with the role test.")
        candidates = [Pair(row.scene, row.labels, row.split) for row in tested.values()]
        names = list(tested)
    else:
        return [Pair(path, labels) for path in maps]
    stems = [path.stem.removesuffix(MAP_INFIX) for path in maps]
    by_name = _match(stems, names)
    if labels.is_dir() and not by_name:
        by_name = _match(_without(SCENE_WORDS, stems), _without(LABELS, names))
    pairs = [candidates[other]._replace(map=maps[own]) for own, other in by_name.items()]
    mapped = set(by_name.values())
    unmapped = [name for number, name in enumerate(names) if number not in mapped]
    if not pairs or (unmapped and not labels.is_dir()):
        example = f"'{unmapped[0]}'" if unmapped else "anything"
        raise ElnasError(
            f"No map is named after {example} in {labels}. The first map is {maps[0].name}. "
            "Name each map after its scene, and give a CSV list with the columns scene and labels."
        )
    if len(pairs) < len(maps):
        log.warning(
            f"{len(maps) - len(pairs):,} maps have no test labels in {labels}, and are left out."
        )
    if unmapped:
        log.warning(f"{len(unmapped):,} files in {labels} have no map, such as {unmapped[0]}.")
    return pairs


def _files_in(folder: Path, suffixes: Sequence[str]) -> list[Path]:
    """Return one file for each name. A `.json` file that is named after a raster describes that."""
    files = [path for path in visible_entries(folder) if path.suffix.lower() in suffixes]
    names = {path.name for path in folder.iterdir()}
    best: dict[str, Path] = {}
    for path in sorted(files, key=lambda path: suffixes.index(path.suffix.lower())):
        if path.suffix.lower() == ".hdr" or path.stem not in names:
            best.setdefault(path.stem, path)
    return [path for path in files if best.get(path.stem) == path]


def _match(names: Sequence[str], others: Sequence[str]) -> dict[int, int]:
    """Return, by index, the other name that each name equals; nothing if that is ambiguous."""
    places = {name: number for number, name in enumerate(others)}
    found = {number: places[name] for number, name in enumerate(names) if name in places}
    is_unique = len(places) == len(others) and len(set(found.values())) == len(found)
    return found if is_unique else {}


def _without(words: re.Pattern[str], names: Sequence[str]) -> list[str]:
    """Return the names without these words and punctuation, so that `scene_3` equals `gt-3`."""
    return [" ".join(re.findall(r"[^\W_]+", words.sub(" ", name.lower()))) for name in names]
