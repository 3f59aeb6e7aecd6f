"""Mahalanobis metric learning and the multiple-kernel SVM, as scikit-learn estimators.

The estimators are imported on first use, so that `elnas.kernels.options` needs no scikit-learn.
"""

from typing import TYPE_CHECKING

from elnas.lazy import lazy_names

if TYPE_CHECKING:
    from elnas.kernels.metric import ITML, LMNN
    from elnas.kernels.svm import MultipleKernelSVC

__all__ = ["ITML", "LMNN", "MultipleKernelSVC"]

__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "ITML": "elnas.kernels.metric",
        "LMNN": "elnas.kernels.metric",
        "MultipleKernelSVC": "elnas.kernels.svm",
    },
    estimators=__all__,
)
