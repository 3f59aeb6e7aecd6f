"""Hyperspectral classification for embedded GPUs.

    model = elnas.fit(cube, labels, radius=2)
    ids = model.predict(cube)
    print(elnas.score(ids, test_labels))

`open` reads scenes, `fit` and `load` give a `Model`, `run` does all that the command `elnas run`
does, and `Classifier` is a scikit-learn estimator. `sample` and `areas` check a map against a
random sample, and `propose` says where to label next. Each name is imported when it is first used.
"""

import os
from typing import TYPE_CHECKING

from elnas.lazy import lazy_names

if TYPE_CHECKING:
    from elnas.api.classifier import Classifier as Classifier
    from elnas.api.model import Model, load
    from elnas.api.predictions import Prediction
    from elnas.api.results import RunResult, Score
    from elnas.api.sampling import Areas, areas, propose, sample
    from elnas.api.scenes import OpenScene
    from elnas.api.scenes import open as open
    from elnas.api.scores import score
    from elnas.api.training import fit, run
    from elnas.errors import ElnasError
    from elnas.runtime.streaming import GAP

__version__ = "0.2.0"

# `from elnas import *` leaves out `open`, which would hide Python's own, and `Classifier`, which
# the base install cannot import.
__all__ = [
    "GAP",
    "Areas",
    "ElnasError",
    "Model",
    "OpenScene",
    "Prediction",
    "RunResult",
    "Score",
    "areas",
    "fit",
    "load",
    "propose",
    "run",
    "sample",
    "score",
]

_get_name, __dir__ = lazy_names(
    __name__,
    {
        "Areas": "elnas.api.sampling",
        "Classifier": "elnas.api.classifier",
        "ElnasError": "elnas.errors",
        "GAP": "elnas.runtime.streaming",
        "Model": "elnas.api.model",
        "OpenScene": "elnas.api.scenes",
        "Prediction": "elnas.api.predictions",
        "RunResult": "elnas.api.results",
        "Score": "elnas.api.results",
        "areas": "elnas.api.sampling",
        "fit": "elnas.api.training",
        "load": "elnas.api.model",
        "open": "elnas.api.scenes",
        "propose": "elnas.api.sampling",
        "run": "elnas.api.training",
        "sample": "elnas.api.sampling",
        "score": "elnas.api.scores",
    },
    estimators=["Classifier"],
)
if not TYPE_CHECKING:  # a type checker would accept any name of a module that has __getattr__
    __getattr__ = _get_name

# ONNX Runtime reads this as it is imported; else it stores a device id and reports usage.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
