"""Checks and converts the arguments of API calls, and words errors for Python."""

import difflib
import functools
import inspect
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ParamSpec, Protocol, TypeVar, get_args, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from elnas.errors import ElnasError, Option, optional_imports
from elnas.records import Frozen
from elnas.scene.base import Scene
from elnas.scene.opening import SceneSource

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
PathLike = str | os.PathLike[str]
Source = PathLike | Scene | ArrayLike
ClassNames = PathLike | Mapping[int, str]

RASTERS = ("scene", "labels", "split", "mask")  # fields of settings that may be arrays


@runtime_checkable
class LabelledArray(Protocol):
    """An xarray `DataArray`, known without importing xarray."""

    @property
    def dims(self) -> Any: ...

    @property
    def coords(self) -> Any: ...

    @property
    def encoding(self) -> Any: ...


@contextmanager
def keyword_errors() -> Iterator[None]:
    """Make an `ElnasError` that leaves the block spell its options as keywords."""
    try:
        with optional_imports():
            yield
    except ElnasError as error:
        error.spell = Option.as_keyword
        raise


def public(
    *settings: type[Frozen],
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Decorate a function of the API, whose `**options` are the fields of these settings.

    Unknown keywords, switches that are not bool and file errors raise `ElnasError`. An option that
    is None counts as not given.
    """
    fields = {
        name: owner.model_fields[name]
        for kind in settings
        for name, owner in kind.option_owners().items()
    }

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        signature = inspect.signature(function)
        named = {name: p for name, p in signature.parameters.items() if name != "self"}

        @functools.wraps(function)
        def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            try:
                signature.bind(*args, **kwargs)
            except TypeError as error:
                message = f"{function.__name__}(): {error}. It takes {', '.join(named)}."
                raise ElnasError(message) from None
            for name, value in list(kwargs.items()):
                if name == "options" or not (name in named or name in fields):
                    raise _unknown_keyword(function.__name__, name, {*named, *fields} - {"options"})
                if name in named and named[name].annotation is bool:
                    kwargs[name] = _as_switch(value, name)
                elif value is None and name not in named:
                    del kwargs[name]
                elif value is not None and name in fields and name not in RASTERS:
                    kwargs[name] = _as_option(value, name, fields[name].annotation)
            try:
                with keyword_errors():
                    return function(*args, **kwargs)
            except OSError as error:
                raise ElnasError(str(error)) from error

        return checked

    return decorate


def as_path(value: object, name: str) -> Path:
    """Return the argument called `name` as a path, with a leading `~` expanded."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str):
        raise ElnasError(f"`{name}` must be a path; got {type(value).__name__}.")
    if not text or "\0" in text:
        raise ElnasError(f"`{name}` must be a path; got {text!r}.")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's own fails on an unknown user)


def as_array(value: object, name: str, expected: str = "an array") -> np.ndarray:
    """Return the argument called `name` as an array of real numbers. An array is not copied."""
    try:
        array = value if isinstance(value, np.ma.MaskedArray) else np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ElnasError(f"`{name}` cannot be read as an array: {error}") from error
    if array.ndim == 0:
        raise ElnasError(f"`{name}` must be {expected}; got {type(value).__name__}.")
    if array.dtype.kind not in "biuf":
        raise ElnasError(f"`{name}` holds {array.dtype} values; expected real numbers.")
    if array.size == 0:
        raise ElnasError(f"`{name}` is empty: its shape is {array.shape}.")
    return array


def as_source(value: object, name: str, lazy: bool = False) -> SceneSource:
    """Return the argument called `name` as a path, an open scene or an array.

    With `lazy`, an xarray that is not in memory yet is read by window.
    """
    if isinstance(value, str | os.PathLike):
        return as_path(value, name)
    if isinstance(value, Scene):
        return value
    if isinstance(value, LabelledArray):
        from elnas.scene.formats.hdf.labelled_arrays import open_labelled_array

        is_unread = not getattr(value, "_in_memory", True)  # xarray has no public name for this
        values = None if lazy and is_unread else as_array(value, name)
        if scene := open_labelled_array(value, values):
            return scene
    return as_array(value, name, "a path, an array or an open scene")


def _as_switch(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ElnasError(f"`{name}` must be True or False; got {value!r}.")
    return bool(value)


def _as_option(value: object, name: str, annotation: object) -> object:
    """Return the value with checked paths, and with Python's numbers in place of NumPy's."""
    if list[Path] in get_args(annotation):
        files = value if isinstance(value, list | tuple) else [value]
        return [as_path(file, name) for file in files]
    if Path in get_args(annotation) and not isinstance(value, Mapping):
        return as_path(value, name)
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _unknown_keyword(function: str, name: str, known: Collection[str]) -> ElnasError:
    if nearest := difflib.get_close_matches(name, known, n=1, cutoff=0.7):
        advice = f"Did you mean `{nearest[0]}`?"
    else:
        advice = f"Its options are {', '.join(sorted(known))}."
    return ElnasError(f"{function}() has no option `{name}`. {advice}")
