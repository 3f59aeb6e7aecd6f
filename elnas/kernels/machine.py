"""From windows to a kernel machine: front end, metric, window means and the SVM."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from sklearn.svm import SVC

from elnas.errors import ElnasError, Option
from elnas.features.front import FrontEnd, Kind, SpectralStatistics, fit_front_end
from elnas.features.novelty import Novelty, fit_novelty
from elnas.features.temperature import fit_inverse_temperature
from elnas.features.window import round_weights
from elnas.kernels.metric import ITML, LMNN
from elnas.kernels.options import KernelOptions
from elnas.kernels.svm import MultipleKernelSVC
from elnas.progress import log, track
from elnas.registry import NETWORK
from elnas.scene.sampling.held_out import fit_and_judge_sets
from elnas.scene.sampling.pixels import PRIOR
from elnas.scene.sampling.samples import Samples, Windows

MAX_TRAINING_PIXELS = 2000  # the bank of ten kernels grows with the square of this
MAX_KERNEL_CLASSES = 64  # one SVM for each pair
COMPONENTS = (12, 20, 30)
WINDOWS = ((0.2, 0.0), (0.5, 0.0), (0.3, 0.3), (0.5, 1.0), (0.5, 3.0))  # decay, centre's weight


@dataclass(frozen=True)
class Features:
    """The pixel's own features times `centre`, beside the weighted mean of its window's.

    One Gaussian kernel over both is the product of a spectral and a spatial kernel.
    """

    front: FrontEnd
    centre: float = 1.0
    window: np.ndarray | None = None  # [2r+1, 2r+1] weights

    def __call__(self, windows: Windows) -> np.ndarray:
        return self.stack(self.front(windows.values))

    def stack(self, planes: np.ndarray) -> np.ndarray:
        """Return the features of windows that have been through the front end."""
        radius = planes.shape[1] // 2
        parts = [self.centre * planes[:, radius, radius]] if self.centre else []
        if self.window is not None:
            parts.append(np.tensordot(planes, self.window, ((1, 2), (0, 1))))
        return np.concatenate(parts, axis=1)


@dataclass(frozen=True)
class KernelMachine:
    features: Features  # with the metric folded into its front end
    svm: MultipleKernelSVC
    inverse_temperature: float  # on the scores
    novelty: Novelty

    @property
    def radius(self) -> int:
        """The radius that the machine reads: 0 if it chose no window."""
        window = self.features.window
        return 0 if window is None else len(window) // 2

    def scores(self, windows: Windows) -> np.ndarray:
        """`[N, classes]`: minus the sum of the margins by which a class loses its pairs.

        A class that wins every pair scores 0 and is chosen, as it is by counting votes. Unlike a
        count, the score does not jump where a pair's decision passes through 0.
        """
        decisions = self.svm.pair_decisions(self.features(windows))
        signs = pair_signs(len(self.svm.classes_))
        return (decisions @ signs - np.abs(decisions) @ np.abs(signs)) / 2


def pair_signs(classes: int) -> np.ndarray:
    """Return `[class pairs, classes]`: +1 for a pair's first class and -1 for its second."""
    first, second = np.triu_indices(classes, 1)
    return np.eye(classes)[first] - np.eye(classes)[second]


def fit_kernel_machine(samples: Samples, options: KernelOptions, seed: int = 0) -> KernelMachine:
    """Choose the features, then fit the metric, the SVM, the temperature and the novelty."""
    if len(samples.classes) > MAX_KERNEL_CLASSES:
        raise ElnasError(
            f"There are {len(samples.classes)} classes, and the kernel machine takes up to "
            f"{MAX_KERNEL_CLASSES}. Use ",
            Option("model", NETWORK.name),
            ".",
        )
    if len(samples.train) > MAX_TRAINING_PIXELS:
        log.info(f"The kernel machine trains on at most {MAX_TRAINING_PIXELS:,} pixels.")
        samples = replace(samples, train=samples.train.at_most(MAX_TRAINING_PIXELS, seed))
    pairs = fit_and_judge_sets(samples, seed)
    kind, components, shape = _choose_features(pairs, options)
    novelty = fit_novelty(samples, seed, not options.keep_brightness)

    def fit(windows: Windows) -> KernelMachine:
        front = fit_front_end(windows, kind, components, not options.keep_brightness)
        if options.metric != "euclidean":
            leading = replace(shape, front=front, centre=shape.centre >= 1)(windows)
            metric = LMNN() if options.metric == "lmnn" else ITML()
            metric.fit(leading[:, : front.matrix.shape[1]], windows.targets)
            front = front.then(metric.components_.T)
        features = replace(shape, front=front)
        svm = MultipleKernelSVC(options.kernel, weighting=options.weighting)
        return KernelMachine(features, svm.fit(features(windows), windows.targets), 1.0, novelty)

    machine = fit(samples.train)
    known, held = pairs[0]
    validated = machine if known is samples.train else fit(known)
    inverse_temperature = fit_inverse_temperature(validated.scores(held), held.targets)[0]
    machine = replace(machine, inverse_temperature=inverse_temperature)
    _undo_thinning(machine, samples)
    return machine


def _undo_thinning(machine: KernelMachine, samples: Samples) -> None:
    """Move the pairs' thresholds, so that thinning a common class does not favour a rare one."""
    if samples.label_counts is None:
        return
    sizes = np.bincount(samples.train.targets)
    lost_prior = PRIOR * np.log(np.divide(samples.label_counts, sizes))
    shifts = pair_signs(len(sizes)) @ lost_prior / max(machine.inverse_temperature, 1)
    machine.svm.pair_intercepts_ = machine.svm.pair_intercepts_ + shifts


def _choose_features(
    pairs: Sequence[tuple[Windows, Windows]], options: KernelOptions
) -> tuple[Kind, int, Features]:
    """Return the front end's kind and size, and the window, that score best with a plain SVM.

    In a tie the first wins, which has no window.
    """
    first = pairs[0][0]
    kinds: tuple[Kind, ...] = ("mnf", "pca") if options.front == "auto" else (options.front,)
    counts = (first.values.shape[-1],) if options.front == "bands" else COMPONENTS
    windows: list[tuple[float, np.ndarray | None]] = [(1.0, None)]
    if first.radius:
        windows += [(centre, round_weights(first.radius, decay)) for decay, centre in WINDOWS]
    correct: Counter[tuple[int, Kind, int]] = Counter()
    for known, held in track(pairs, "Choosing features"):
        statistics = SpectralStatistics(known, not options.keep_brightness)
        for kind in kinds:
            front = statistics.front_end(kind, max(counts))
            planes = front(known.values), front(held.values)
            for count, index in product(counts, range(len(windows))):
                features = Features(front, *windows[index])
                fitted, asked = (features.stack(part[..., :count]) for part in planes)
                predicted = SVC(C=30).fit(fitted, known.targets).predict(asked)
                correct[index, kind, count] += int(np.sum(predicted == held.targets))
    index, kind, count = max(sorted(correct), key=correct.__getitem__)
    return kind, count, Features(front, *windows[index])
