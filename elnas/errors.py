"""The one error family for what a user can mend."""

from collections.abc import Iterator
from contextlib import contextmanager

EXTRAS = {  # for each optional module, the extra that installs it
    "torch": "train",
    "onnx": "train",
    "sklearn": "train",
    "joblib": "train",
    "threadpoolctl": "train",
    "jinja2": "train",
    "pooch": "train",
    "matplotlib": "plot",
    "distributed": "cluster",
}


class ElnasError(Exception):
    """A fault that the user can mend.

    Its message names the file or argument, what was found, what was expected and the next step.
    """


@contextmanager
def optional_imports() -> Iterator[None]:
    """Turn a missing optional module into an `ElnasError` that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        name = str(error.name).partition(".")[0]
        if name not in EXTRAS:
            raise
        raise ElnasError(
            f'This needs {name}. In a clone of elnas, run: pip install ".[{EXTRAS[name]}]"'
        ) from error
