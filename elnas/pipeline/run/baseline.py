"""A plain RBF SVM on standardised spectra, as a baseline for the model's score."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from elnas.evaluate.splits import TEST
from elnas.pipeline.data import SampleOptions
from elnas.pipeline.fitting.dataset import Dataset
from elnas.scene.sampling.patches import LabelledPixels, read_windows
from elnas.scene.sampling.samples import Samples

PENALTY = 100  # the SVM's C
MAX_TRAINING_PIXELS = 3000  # the kernel grows with the square of this
MAX_TEST_PIXELS = 100_000  # beyond these, a random sample is scored
BATCH = 2000  # test pixels whose kernel is in memory at once


def predict_baseline(
    folds: Sequence[Dataset], seed: int, sampling: SampleOptions
) -> tuple[np.ndarray, np.ndarray]:
    """Return the true and the SVM's class ids of the folds' test pixels.

    Each fold has an SVM of its own, fitted on its training pixels with all their bands. A pixel
    without data gets -1.
    """
    rng = np.random.default_rng(seed)
    share = MAX_TEST_PIXELS / sum(len(fold.ids(TEST)) for fold in folds)
    all_bands = SampleOptions(max_per_class=sampling.max_per_class)
    truths = []
    predictions = []
    for fold in folds:
        samples = replace(fold, radius=0).samples(seed, all_bands)
        predict = _fit_svm(samples, seed)
        for member in fold.members:
            places = np.argwhere(member.split.roles == TEST)
            places = places[rng.random(len(places)) < share]
            numbers = np.arange(len(places))  # as targets, they tell which pixels had data
            picks = LabelledPixels(member.scene, member.read, member.shape, places, numbers)
            windows = read_windows([picks], 0, samples.bands)
            predicted = np.full(len(places), -1, np.int32)
            for start in range(0, len(windows), BATCH):
                batch = windows[start : start + BATCH]
                predicted[batch.targets] = predict(batch.centres)
            truths.append(member.labels.ids[tuple(places.T)])
            predictions.append(predicted)
    return np.concatenate(truths), np.concatenate(predictions)


def _fit_svm(samples: Samples, seed: int) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from spectra to class ids. Sample weights undo the subsampling."""
    train = samples.train.at_most(MAX_TRAINING_PIXELS, seed)
    kept = np.bincount(train.targets)
    weights = np.array(samples.label_counts or kept)[train.targets] / kept[train.targets]
    scaler = StandardScaler().fit(train.centres.astype(float), sample_weight=weights)
    known = scaler.transform(train.centres.astype(float))
    ids = np.array([item.id for item in samples.classes])
    svm = SVC(C=PENALTY, kernel="precomputed")  # matrix products are far quicker than libsvm's
    svm.fit(rbf_kernel(known), ids[train.targets], sample_weight=weights / weights.mean())
    return lambda spectra: svm.predict(rbf_kernel(scaler.transform(spectra.astype(float)), known))
