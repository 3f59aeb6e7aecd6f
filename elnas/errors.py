"""The one error family for what a user can mend."""

import importlib
from types import ModuleType


class ElnasError(Exception):
    """Names the file, what was found, what was expected and the next step."""


def require(module: str, extra: str = "train") -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ElnasError(
            f"This needs {module}, which could not be imported ({error}). "
            f'In a clone of elnas, run: pip install ".[{extra}]"'
        ) from error
