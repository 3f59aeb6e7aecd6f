"""Folds a resampling matrix into a model's projections, so that it costs nothing for a pixel."""

import copy
from dataclasses import replace

import numpy as np

from elnas.runtime.backends.native.plan import Plan, make_plan
from elnas.runtime.card import ModelCard
from elnas.runtime.fused_model import FusedModel
from elnas.runtime.layers import Project
from elnas.scene.values.conversion import Converter
from elnas.scene.values.resampling import ResamplingConverter

LARGEST_ERROR = 1e-5  # of a mean's projection, as a share of what its bands add up to


def fold_resampling(
    model: FusedModel, card: ModelCard, block: int, converter: ResamplingConverter
) -> tuple[Plan, Converter] | None:
    """Return a plan that reads the scene's own bands, with their converter.

    Each mean is replaced by a spectrum of those bands that the model cannot tell from it. The
    result is None where there is no such spectrum, or where values have to be mended in NumPy.
    """
    source = converter.source
    if source.recipe is None or converter.gaps.any():
        return None
    projections = [layer for layer in model.layers if isinstance(layer, Project)]
    weights = np.hstack([layer.matrix for layer in projections]).astype(np.float64)
    folded = converter.matrix @ weights
    means = np.stack([converter.means, *(layer.mean for layer in projections)])
    misfit = means @ weights - source.means @ folded
    own_means = source.means + misfit @ np.linalg.pinv(folded, 1e-6)
    errors = np.abs(own_means @ folded - means @ weights)
    if (errors > LARGEST_ERROR * (np.abs(means) @ np.abs(weights))).any():
        return None
    for_invalid, *layer_means = own_means.astype(np.float32)
    layers = [
        Project(mean=layer_means.pop(0), matrix=converter.matrix @ layer.matrix)
        if isinstance(layer, Project)
        else layer
        for layer in model.layers
    ]
    own = copy.copy(source)
    own.means = for_invalid
    own.recipe = replace(source.recipe, means=for_invalid)
    return make_plan(model.model_copy(update={"layers": tuple(layers)}), card, block), own
