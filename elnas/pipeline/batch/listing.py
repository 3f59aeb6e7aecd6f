"""Expands folders and lists into scenes, and names each scene's map."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from elnas.errors import ElnasError, Option
from elnas.pipeline.output.claims import files_of
from elnas.scene.folders import scenes_in
from elnas.scene.options import ReadOptions
from elnas.scene.tables import is_list, read_scene_list

MAP_INFIX = ".map"


def list_scenes(sources: Sequence[Path], read: ReadOptions) -> dict[Path, ReadOptions]:
    """Return the scenes of these files, folders and lists in their order, with how to read each."""
    scenes: dict[Path, ReadOptions] = {}
    listed: set[Path] = set()
    for source in sources:
        for scene, options in _scenes_of(source, read):
            if scene.absolute() in listed:
                raise ElnasError(f"{scene} is given twice.")
            listed.add(scene.absolute())
            scenes[scene] = options
    if not scenes:
        raise ElnasError("There is no scene to map.")
    return scenes


def map_paths(
    scenes: Sequence[Path], output: Path | None, suffix: str, is_batch: bool
) -> list[Path]:
    """Return each scene's map: `output` if that names a file, else `SCENE.map.SUFFIX` in it."""
    if output and output.suffix and not output.is_dir():
        if not is_batch:
            return [output]
        raise ElnasError(
            f"A batch needs a folder as the output; got {output}. For one map of all scenes, add ",
            Option("mosaic", str(output)),
            ".",
        )
    folder = output or Path()
    return [folder / f"{name}{MAP_INFIX}.{suffix}" for name in distinct_names(scenes)]


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """Return the stems, with as much more of each path as it takes to tell them apart."""
    names = [path.absolute().stem for path in paths]
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        if len(set(names)) == len(names):
            break
        parts = (path.parts[bool(path.anchor) :][-depth:] for path in paths)
        names = ["_".join(part).replace(".", "_").replace(":", "_") for part in parts]
    return names


def _scenes_of(source: Path, read: ReadOptions) -> Iterator[tuple[Path, ReadOptions]]:
    if source.is_dir():
        references = {file.absolute() for file in files_of(*read.references)}
        for scene in scenes_in(source):
            if scene.absolute() not in references:
                yield scene, read
    elif source.is_file() and is_list(source):
        for entry in read_scene_list(source, default_labels=Path()):
            yield entry.scene, entry.read_options(read)
    elif source.suffix.lower() == ".txt":
        raise ElnasError(
            f"{source}: save a list of scenes as .csv, with 'scene' as its first line."
        )
    else:
        yield source, read
