"""The one error family for what a user can mend."""

from collections.abc import Iterator
from contextlib import contextmanager

EXTRAS = {
    **dict.fromkeys(("torch", "onnx", "sklearn", "jinja2", "pooch"), "train"),
    "matplotlib": "plot",
    "distributed": "cluster",
}


class ElnasError(Exception):
    """Names the file, what was found, what was expected and the next step."""


@contextmanager
def optional_imports() -> Iterator[None]:
    """Where an optional dependency is missing, say which extra brings it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (name := str(error.name).partition(".")[0]) not in EXTRAS:
            raise
        raise ElnasError(
            f'This needs {name}. In a clone of elnas, run: pip install ".[{EXTRAS[name]}]"'
        ) from error
