"""The twelve models of benchmarks.models. Each draws its settings from an Optuna trial."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC
from torch.nn import functional as F

from benchmarks.zoo import NETWORKS
from elnas.features.front import fit_front_end
from elnas.features.temperature import fit_inverse_temperature
from elnas.kernels.options import KernelOptions
from elnas.pipeline.data import SampleOptions
from elnas.pipeline.fitting.families import KernelFamily, NetworkFamily
from elnas.runtime.backends.onnx_runtime import OrtBackend
from elnas.runtime.model.card import Provenance
from elnas.scene.sampling.samples import Samples
from elnas.search.options import SearchOptions
from elnas.training.options import TrainOptions

COMPONENTS = 30
BATCH = 48
UNTUNED = "elnas network"


class Fitted(NamedTuple):
    """`classify` takes `[N, H+2r, W+2r, bands]`, and gives flat class indices and confidences."""

    classify: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    parameters: int


Scorer = Callable[[np.ndarray], np.ndarray]  # from feature windows `[N, F, k, k]` to logits
Learner = Callable[[Any, np.ndarray, np.ndarray, int, int], tuple[Scorer, int]]


def by_patches(learn: Learner, trial: Any, samples: Samples, seed: int, steps: int) -> Fitted:
    """Every model gets the same front ends, and a temperature from the validation pixels."""
    kind = trial.suggest_categorical("front", ["mnf", "pca"])
    front, size = fit_front_end(samples.train, kind, COMPONENTS), samples.train.values.shape[1]
    scorer, parameters = learn(
        trial, np.moveaxis(front(samples.train.values), 3, 1), samples.train.targets, seed, steps
    )

    def logits(pixels: np.ndarray) -> np.ndarray:
        windows = sliding_window_view(front(pixels), (size, size), (1, 2))
        places = np.unravel_index(np.arange(np.prod(windows.shape[:3])), windows.shape[:3])
        batches = zip(*(np.array_split(axis, -(-len(axis) // 256)) for axis in places), strict=True)
        return np.concatenate([scorer(windows[batch]) for batch in batches])

    inverse_temperature = fit_inverse_temperature(logits(samples.val.values), samples.val.targets)[
        0
    ]

    def classify(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chances = softmax(inverse_temperature * logits(pixels), axis=1)
        return chances.argmax(1), chances.max(1)

    return Fitted(classify, parameters)


def _centre(x: np.ndarray) -> np.ndarray:
    return x[:, :, x.shape[2] // 2, x.shape[3] // 2]


def svm(
    composite: bool, trial: Any, x: np.ndarray, y: np.ndarray, seed: int, steps: int
) -> tuple[Scorer, int]:
    """The composite kernel is a weighted sum over the pixel and its window's mean."""
    gamma = trial.suggest_float("gamma", 0.1, 2, log=True) / x.shape[1]
    share = trial.suggest_float("window", 0.5, 0.95) if composite else 0
    model = SVC(
        C=trial.suggest_float("C", 1, 300, log=True),
        kernel="precomputed" if composite else "rbf",
        gamma=gamma,
    )
    own, means = _centre(x), x.mean((2, 3))

    def inputs(asked: np.ndarray) -> np.ndarray:
        if not composite:
            return _centre(asked)
        return (1 - share) * rbf_kernel(_centre(asked), own, gamma) + share * rbf_kernel(
            asked.mean((2, 3)), means, gamma
        )

    model.fit(inputs(x), y)
    parameters = len(model.support_) * x.shape[1] * (1 + composite) + np.count_nonzero(
        model.dual_coef_
    )
    return lambda asked: model.decision_function(inputs(asked)), int(parameters)


def forest(trial: Any, x: np.ndarray, y: np.ndarray, seed: int, steps: int) -> tuple[Scorer, int]:
    share, leaf = trial.suggest_float("features", 0.1, 0.5), trial.suggest_int("leaf", 1, 3)
    model = RandomForestClassifier(
        100, max_features=share, min_samples_leaf=leaf, random_state=seed
    ).fit(_centre(x), y)
    nodes = sum(tree.tree_.node_count for tree in model.estimators_)
    return lambda asked: np.log(model.predict_proba(_centre(asked)) + 0.01), nodes


def network(
    name: str, trial: Any, x: np.ndarray, y: np.ndarray, seed: int, steps: int
) -> tuple[Scorer, int]:
    torch.manual_seed(seed)
    model = NETWORKS[name](
        x.shape[1], int(y.max()) + 1, trial.suggest_categorical("width", [32, 48])
    )
    rate, decay = (
        trial.suggest_float("rate", 2e-3, 2e-2, log=True),
        trial.suggest_float("decay", 0.01, 0.5, log=True),
    )
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps)
    windows, targets = torch.tensor(x), torch.tensor(y)
    chances = torch.bincount(targets)[targets] ** -0.5
    for step in range(steps):
        drawn = torch.multinomial(chances, BATCH, replacement=True)
        batch = windows[drawn].rot90(step % 4, (2, 3))
        F.cross_entropy(
            model(batch.mT if step % 8 > 3 else batch), targets[drawn], label_smoothing=0.02
        ).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    model.eval().requires_grad_(False)
    return lambda asked: model(torch.from_numpy(asked)).numpy(), sum(
        p.numel() for p in model.parameters()
    )


def _exported(content: bytes, samples: Samples) -> Fitted:
    backend = OrtBackend(content, "The model")
    rim = samples.train.radius - backend.card.radius
    inner = slice(rim, -rim or None)

    def classify(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        result = backend.predict(pixels[:, inner, inner])
        return result.classes.ravel(), result.confidence.ravel()

    return Fitted(classify, backend.card.parameters)


def our_network(trial: Any, samples: Samples, seed: int, steps: int) -> Fitted:
    """The default fit, with its own search and schedules in place of a trial's settings."""
    family = NetworkFamily(SearchOptions(), TrainOptions(seed=seed), SampleOptions())
    return _exported(family.fit(samples, Provenance(seed=seed)).onnx, samples)


def our_kernel_machine(trial: Any, samples: Samples, seed: int, steps: int) -> Fitted:
    front = trial.suggest_categorical("front", ["mnf", "pca"])
    options = KernelOptions(
        front=front, metric=trial.suggest_categorical("metric", ["lmnn", "itml", "euclidean"])
    )
    return _exported(KernelFamily(options).fit(samples, Provenance(seed=seed)).onnx, samples)


MODELS: dict[str, Callable[[Any, Samples, int, int], Fitted]] = {
    "RBF SVM": partial(by_patches, partial(svm, False)),
    "Composite-kernel SVM": partial(by_patches, partial(svm, True)),
    "Random forest": partial(by_patches, forest),
    **{name: partial(by_patches, partial(network, name)) for name in NETWORKS},
    UNTUNED: our_network,
    "elnas kernel machine": our_kernel_machine,
}
