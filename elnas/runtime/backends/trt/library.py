"""Finds TensorRT or TensorRT-RTX, and turns the errors that it logs into exceptions."""

import functools
import importlib
import os
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from elnas.errors import ElnasError

MIN_VERSION = (10, 3)
MISSING = (
    "TensorRT is not installed. On a Jetson with JetPack 6.1 or later, run: sudo apt-get install "
    "nvidia-jetpack, and make the virtual environment with --system-site-packages. For an RTX "
    'card, run: pip install ".[rtx]"'
)
DLA_COMPILER = "libnvdla_compiler.so"
DLA_FIX = (
    "JetPack's TensorRT needs that library, also without a DLA. On the Jetson itself, run: "
    "sudo apt-get install nvidia-l4t-dla-compiler && sudo ldconfig. A container gets it from the "
    "host, if it is started with --runtime nvidia."
)


class Library:
    """A TensorRT module, with the logger that collects its errors."""

    def __init__(self, module: ModuleType) -> None:
        self.trt: Any = module
        self.is_rtx = module.__name__ == "tensorrt_rtx"
        self.name = f"{'TensorRT-RTX' if self.is_rtx else 'TensorRT'} {module.__version__}"
        if not self.is_rtx and tuple(map(int, module.__version__.split(".")[:2])) < MIN_VERSION:
            raise ElnasError(f"{self.name} is too old; elnas needs 10.3 (JetPack 6.1) or later.")
        errors = self._errors = list[str]()
        base = self.trt.ILogger

        class Logger(base):  # type: ignore[valid-type,misc]
            def __init__(self) -> None:
                base.__init__(self)

            def log(self, severity: Any, message: str) -> None:
                if int(severity) <= int(base.ERROR):
                    errors.append(message)

        self.logger = Logger()

    def expect(self, result: Any, step: str) -> Any:
        """Return a call's result. If that is None or False, raise with the first logged error."""
        cause = self._errors[0] if self._errors else "no reason given"
        self._errors.clear()
        if result is None or result is False:
            raise ElnasError(f"{self.name} could not {step}: {cause}")
        return result


def installed() -> str | None:
    """Return the installed module's name. ELNAS_TENSORRT can name one of the two, or `none`."""
    names = os.environ.get("ELNAS_TENSORRT", "tensorrt tensorrt_rtx").split()
    return next((name for name in names if name != "none" and find_spec(name)), None)


def load() -> Library:
    """Return the installed TensorRT, or raise with how to install it."""
    if (name := installed()) is None:
        raise ElnasError(MISSING)
    try:
        return _library(importlib.import_module(name))
    except (ImportError, OSError) as error:
        fix = f" {DLA_FIX}" if DLA_COMPILER in str(error) else ""
        raise ElnasError(f"{name} is installed but cannot be loaded: {error}.{fix}") from error


_library = functools.cache(Library)  # TensorRT keeps the first logger for the whole process
