"""Builds the native engine. Everything else about the package is in pyproject.toml.

Where the engine cannot be compiled, elnas installs without it and runs on ONNX Runtime.
ELNAS_REQUIRE_ENGINE=1 makes that an error instead.
"""

import os
from pathlib import Path

from setuptools import Extension, __version__, setup

if int(__version__.partition(".")[0]) < 61:  # it would install an empty UNKNOWN-0.0.0
    raise SystemExit(
        f"pip is building with this system's setuptools {__version__}, which cannot read "
        "pyproject.toml. Run: python3 -m pip install --upgrade pip"
    )

SOURCES = Path("elnas/runtime/backends/native/c")
FLAGS = ["-O3", "-g0", "-std=gnu11", "-ffp-contract=fast", "-fno-math-errno", "-fvisibility=hidden"]

engine = Extension(
    "elnas.runtime.backends.native._engine",
    sources=sorted(path.as_posix() for path in SOURCES.glob("*.c")),
    depends=sorted(path.as_posix() for path in SOURCES.glob("*.h")),
    extra_compile_args=[*FLAGS, "-fno-wrapv"],  # Python's own -fwrapv hinders loop optimisations
    py_limited_api=True,
    optional=os.environ.get("ELNAS_REQUIRE_ENGINE") != "1",
)
setup(ext_modules=[engine], options={"bdist_wheel": {"py_limited_api": "cp310"}})
