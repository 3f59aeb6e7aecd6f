"""From what a Python caller passes to the sources and settings that the pipeline takes."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from elnas.api.messages import unknown_keyword
from elnas.errors import ElnasError
from elnas.records import Frozen
from elnas.scene.base import Scene
from elnas.scene.opening import SceneSource
from elnas.scene.tables import class_names_csv

Settings = TypeVar("Settings", bound=Frozen)
PathLike = str | os.PathLike[str]
Source = PathLike | Scene | ArrayLike
ClassNames = PathLike | Mapping[int, str]

LISTS = ("drop_bands", "ignore", "ops")  # options that the command line takes with commas
AMOUNTS = ("train", "val")


def as_path(value: object, name: str) -> Path:
    """Return the argument called `name` as a path, with a leading `~` expanded."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str):
        raise ElnasError(f"`{name}` is a path, and got {type(value).__name__}.")
    if not text or "\0" in text:
        raise ElnasError(f"`{name}` is {text!r}, which is no path.")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's own fails on an unknown user)


def as_array(value: object, name: str, expected: str = "an array") -> np.ndarray:
    """Return the argument called `name` as an array of real numbers. An array is not copied."""
    try:
        array = value if isinstance(value, np.ma.MaskedArray) else np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ElnasError(f"`{name}` cannot be read as an array: {error}") from error
    if array.ndim == 0:
        raise ElnasError(f"`{name}` is {expected}, and got {type(value).__name__}.")
    if array.dtype.kind not in "biuf":
        raise ElnasError(f"`{name}` holds {array.dtype} values; expected real numbers.")
    if array.size == 0:
        raise ElnasError(f"`{name}` is empty: its shape is {array.shape}.")
    return array


def as_source(value: object, name: str) -> SceneSource:
    """Return the argument called `name` as a path, an open scene or an array."""
    if isinstance(value, str | os.PathLike):
        return as_path(value, name)
    if isinstance(value, Scene):
        return value
    if hasattr(value, "dims") and hasattr(value, "coords"):
        from elnas.scene.formats.hdf.labelled_arrays import open_labelled_array

        as_array(value, name)
        if scene := open_labelled_array(value):
            return scene
    return as_array(value, name, "a path, an array or an open scene")


def as_switch(value: object, name: str) -> bool:
    """Return the argument called `name`, which must be True or False."""
    if not isinstance(value, bool | np.bool_):
        raise ElnasError(f"`{name}` is True or False, and got {value!r}.")
    return bool(value)


class Keywords:
    """The keywords of one call, from which it builds its settings. None counts as not given.

    Args:
        function: The name of the call, for errors.
        values: The keywords.
        known: The settings whose fields the call takes, and the names of any other keywords.
    """

    def __init__(
        self, function: str, values: Mapping[str, Any], known: Iterable[type[Frozen] | str]
    ) -> None:
        names: set[str] = set()
        for item in known:
            names.update([item] if isinstance(item, str) else item.model_fields)
        for name in values:
            if name not in names:
                raise unknown_keyword(function, name, names)
        self.given = {
            name: _as_option(name, value) for name, value in values.items() if value is not None
        }

    def build(self, kind: type[Settings], **more: object) -> Settings:
        """Return settings with the keywords that are fields of `kind`, and with `more`."""
        return kind.from_options({**self.given, **more})


@contextmanager
def class_names_file(class_names: object) -> Iterator[Path | None]:
    """Yield the path of the class names' CSV file, which is temporary for a mapping."""
    if class_names is None:
        yield None
    elif isinstance(class_names, str | os.PathLike):
        yield as_path(class_names, "class_names")
    elif isinstance(class_names, Mapping) and _is_names_by_id(class_names):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "class_names.csv"
            path.write_text(class_names_csv(dict(class_names)), encoding="utf-8")
            yield path
    else:
        raise ElnasError('`class_names` is a CSV file, or a dict such as {1: "corn", 2: "soil"}.')


def _is_names_by_id(names: Mapping[Any, Any]) -> bool:
    return bool(names) and all(
        isinstance(key, int | np.integer) and key >= 0 and isinstance(name, str) and name.strip()
        for key, name in names.items()
    )


def _as_option(name: str, value: Any) -> Any:
    """Return the value as its settings hold it, which for lists and amounts is text."""
    if name in ("dark", "white", "white_dark", "profile", "join", "resample_to"):
        return as_path(value, name)
    if name == "more_labels":
        files = value if isinstance(value, list | tuple) else [value]
        return [as_path(file, name) for file in files]
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    is_sequence = isinstance(value, list | tuple | set | range)
    if name in LISTS and is_sequence:
        return ",".join(map(str, value))
    if name == "shape" and is_sequence:
        return "x".join(map(str, value))
    if name in AMOUNTS and isinstance(value, float) and 0 <= value <= 1:
        return f"{100 * value:g}%"
    if name in (*LISTS, *AMOUNTS) and isinstance(value, int):
        return str(value)
    return value
