"""Names of a package that are imported when they are first used."""

import sys
from collections.abc import Callable, Collection, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def lazy_names(
    package: str, modules: Mapping[str, str], estimators: Collection[str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return the `__getattr__` and the `__dir__` of a package.

    Args:
        package: The package's name.
        modules: The module of each name.
        estimators: The names that need scikit-learn. Without it they are not listed, since `help`
            gets every listed name.
    """

    def get(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        from elnas.errors import optional_imports  # here, so that `import elnas` stays quick

        with optional_imports():
            return getattr(import_module(modules[name]), name)

    def names() -> list[str]:
        missing = () if find_spec("sklearn") else estimators
        return sorted({*vars(sys.modules[package]), *modules}.difference(missing))

    return get, names
