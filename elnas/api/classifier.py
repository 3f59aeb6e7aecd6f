"""`elnas.Classifier`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from elnas.api.training import fit
from elnas.errors import ElnasError
from elnas.registry import NETWORK, FamilyName
from elnas.scene.options import LabelOptions, ReadOptions

# Rows are taken as they are, with the classes of `y`, so options for reading files do not apply.
FILE_OPTIONS = {*ReadOptions.model_fields, *LabelOptions.model_fields, "split"} - {"drop_bands"}


class EstimatorError(ElnasError, ValueError):
    """Bad input to `Classifier`. It is also the `ValueError` that scikit-learn's tools expect."""


class Classifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier over a table of spectra, one in each row.

    It fits a model of radius 0. Any labels will do, 0 and text included, and every row gets a
    class: none counts as nodata. Where a parameter is None, `elnas.fit` has its own default.

    Args:
        model: "nas" for a searched network, or "mkl" for a kernel machine.
        effort: Multiplies the length of a network's search and training.
        front: The spectral front end: "bands", "pca", "mnf" or "mixed".
        max_params: The most parameters that a network may have.
        max_per_class: The most rows of a class that train.
        random_state: The seed.
        options: Further options of `elnas.fit` by name, such as `{"kernel": "polynomial"}`.

    Attributes:
        classes_: The labels, sorted, in the order of `predict_proba`'s columns.
        model_: The `elnas.Model`, to save, export or map scenes with. Its class ids count
            `classes_` from 1, and its class names are the labels as text.
    """

    def __init__(
        self,
        model: FamilyName = NETWORK.name,
        *,
        effort: float | None = None,
        front: str | None = None,
        max_params: int | None = None,
        max_per_class: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.model = model
        self.effort = effort
        self.front = front
        self.max_params = max_params
        self.max_per_class = max_per_class
        self.random_state = random_state
        self.options = options

    def fit(self, X: ArrayLike, y: ArrayLike) -> "Classifier":
        """Train on the spectra `X` of `(n, bands)` and their labels `y`; return the estimator."""
        with _estimator_errors():
            spectra, labels = validate_data(self, X, y, dtype=np.float32)
            check_classification_targets(labels)
            classes, indices = np.unique(labels, return_inverse=True)
            if len(classes) < 2:
                raise ValueError("A classifier needs two classes; got 1 class.")
            self.model_ = fit(spectra, indices + 1, class_names=_names(classes), **self._options())
        self.classes_ = classes
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the probability of each of `classes_` for each row, as `(n, classes)`."""
        check_is_fitted(self, "classes_")
        with _estimator_errors():
            spectra = validate_data(self, X, reset=False, dtype=np.float32)
            pixels = spectra[:, None, None, list(self.model_.card.bands.used)]
            with self.model_.backend(spectra.size) as backend:
                found = backend.run(pixels, probabilities=True)["probabilities"][:, 0, 0]
            if not np.isfinite(found).all():
                raise ValueError("X is so far outside the training range that scores overflow.")
        probabilities = np.zeros((len(found), len(self.classes_)), found.dtype)
        probabilities[:, [key - 1 for key in self.model_.classes]] = found
        return probabilities

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the most probable label for each row."""
        indices = self.predict_proba(X).argmax(1)
        return self.classes_[indices]

    def _options(self) -> dict[str, Any]:
        """Return the keywords for `elnas.fit`."""
        named = self.get_params(deep=False)
        further = named.pop("options")
        state = named.pop("random_state")
        is_seed = isinstance(state, int | np.integer)
        named["seed"] = state if is_seed else check_random_state(state).randint(2**31 - 1)
        if further is None:
            return named
        if not isinstance(further, Mapping):
            raise ValueError(f"`options` must be a dict; got {type(further).__name__}.")
        for name in further:
            if name in named:
                own = "random_state" if name == "seed" else name
                raise ValueError(f"Set `{own}` on the Classifier itself, not in `options`.")
            if name in FILE_OPTIONS:
                raise ValueError(f"`{name}` has no effect on a Classifier. Leave it out.")
        return {**named, **further}


def _names(classes: np.ndarray) -> dict[int, str]:
    """Return the labels as class names by id, unless some would be blank or differ only in case."""
    names = [str(label).strip() for label in classes]
    if all(names) and len({name.casefold() for name in names}) == len(names):
        return dict(enumerate(names, 1))
    return {key: f"class {key}" for key in range(1, len(names) + 1)}


@contextmanager
def _estimator_errors() -> Iterator[None]:
    try:
        yield
    except (ElnasError, ValueError) as error:
        raise EstimatorError(str(error)) from error
