from functools import partial
from importlib.util import find_spec

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.datasets import make_classification
from sklearn.decomposition import NMF
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from elnas.errors import ElnasError
from elnas.export.cards import kernel_machine_card
from elnas.export.parity import change_precision, export_kernel_machine
from elnas.kernels import ITML, LMNN, MultipleKernelSVC, machine, weights
from elnas.kernels.metric import itml_loss, lmnn_loss
from elnas.kernels.options import KernelOptions
from elnas.pipeline.fitting.families import KernelFamily
from elnas.runtime.backends.trt.engine_files import build_engine
from elnas.runtime.model.card import Provenance
from tests.toys import toy_samples

X, Y = make_classification(90, 6, n_informative=4, n_classes=3, random_state=0)
BANK = np.stack([rbf_kernel(X, gamma=gamma) for gamma in (0.01, 0.1, 0.5)] + [1 + X @ X.T / 10])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        LMNN(),
        ITML(),
        MultipleKernelSVC(),
        MultipleKernelSVC("polynomial", LMNN(max_iter=3), "nmf", Cs=(10,)),
    ],
    ids=repr,
)
def test_scikit_learns_own_checks(estimator):
    assert {result["status"] for result in check_estimator(estimator)} <= {"passed", "skipped"}


@pytest.mark.parametrize("name", ["lmnn", "itml"])
def test_metric_gradients_are_the_numerical_ones(name):
    rng, points, same = np.random.default_rng(0), X[:25], Y[:25, None] == Y[:25]
    neighbours = np.stack([rng.choice(np.flatnonzero(row), 2) for row in same])
    loss = (
        partial(lmnn_loss, neighbours=neighbours, push=0.7)
        if name == "lmnn"
        else partial(itml_loss, bounds=np.array([4, 40.0]), slack=0.7)
    )
    root = np.eye(6) + rng.normal(0, 0.2, (6, 6))
    numerical = approx_fprime(root.ravel(), lambda r: loss(r.reshape(6, 6), points, same)[0], 1e-7)
    assert np.allclose(loss(root, points, same)[1].ravel(), numerical, rtol=1e-3, atol=1e-3)


def test_the_gradient_in_the_kernel_weights_is_the_numerical_one():
    start = np.full(4, 0.25)
    numerical = approx_fprime(start, lambda d: weights.solve_dual(BANK, Y, d, 1).objective, 1e-3)
    assert np.allclose(weights.solve_dual(BANK, Y, start, 1).gradient, numerical, rtol=0.02)


def test_simple_mkl_closes_its_gap_on_the_simplex():
    found = weights.simple_mkl(BANK, Y, 1)
    best = weights.solve_dual(BANK, Y, found, 1)
    assert (found.min() >= 0, found.sum()) == (True, pytest.approx(1))
    assert weights.duality_gap(best, found) < weights.DUALITY_GAP
    others = np.random.default_rng(0).dirichlet(np.ones(4), 20)
    assert best.objective <= 1.01 * min(weights.solve_dual(BANK, Y, d, 1).objective for d in others)


def test_nmf_weights_are_scikit_learns_rank_one_factor():
    factor = NMF(1, tol=0).fit_transform(BANK[:3].reshape(3, -1))[:, 0]
    assert weights.nmf_weights(BANK[:3]) == pytest.approx(factor / factor.sum(), abs=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_one_kernel_decides_as_scikit_learns_svc(classes):
    ours = MultipleKernelSVC(scales=(1.0,), Cs=(10,)).fit(X, Y % classes)
    theirs = SVC(C=10, gamma=1 / (4 * X.var(0).sum()), decision_function_shape="ovo").fit(
        X, Y % classes
    )
    expected = theirs.decision_function(X).reshape(90, -1) * (-1 if classes == 2 else 1)
    assert np.allclose(ours.pair_decisions(X), expected, atol=0.02)


@pytest.mark.parametrize("metric", [LMNN(stiffness=0.01), ITML(slack=10)], ids=repr)
def test_a_metric_finds_the_telling_axis_despite_tiny_classes_and_a_singular_covariance(metric):
    rng, y = np.random.default_rng(0), np.array([2, 3, 3, *np.arange(297) % 2])
    points = np.column_stack(
        [y + rng.normal(0, 0.1, 300), rng.normal(0, 2, (300, 5)), np.ones(300)]
    )
    moved = metric.fit(points[:150], y[:150]).transform(points)
    plain, learned = (
        KNeighborsClassifier(3).fit(p[:150], y[:150]).score(p[150:], y[150:])
        for p in (points, moved)
    )
    assert learned > max(plain + 0.1, 0.9)


@pytest.mark.parametrize("radius", [0, 2])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": "polynomial", "metric": "itml", "weighting": "knmf"},
        {"weighting": "equal", "keep_brightness": True, "front": "bands"},
    ],
)
def test_the_graph_agrees_with_the_estimator(radius, options):
    samples = toy_samples(radius, per_class=40)
    fitted = machine.fit_kernel_machine(samples, KernelOptions(**options))
    card = kernel_machine_card(fitted, samples, Provenance())
    agreement = export_kernel_machine(fitted, card, samples.train + samples.val).agreement
    assert (agreement.overall, card.family) == (1, "mkl")
    assert agreement.confidence_gap < 1e-4


def test_kernels_stay_fp32_and_too_many_pixels_are_capped(monkeypatch):
    monkeypatch.setattr(machine, "MAX_TRAINING_PIXELS", 30)
    samples = toy_samples(per_class=40)
    fitted = KernelFamily(KernelOptions()).fit(samples, Provenance())
    assert fitted.card.provenance.training_pixels == 30
    assert (
        b'"precision":"fp32"'
        in change_precision(fitted.onnx, "m", "fp16", [samples.val.values]).content
    )
    with pytest.raises(ElnasError, match="no INT8 form"):
        change_precision(fitted.onnx, "m", "int8", [samples.val.values])


@pytest.mark.skipif(not find_spec("tensorrt_rtx"), reason="TensorRT-RTX is not installed")
def test_the_real_builder_takes_a_kernel_machine(monkeypatch):
    monkeypatch.setenv("ELNAS_TENSORRT", "tensorrt_rtx")
    content = KernelFamily(KernelOptions()).fit(toy_samples(), Provenance()).onnx
    assert build_engine(content, "m")[1].engine.tensorrt.startswith("TensorRT-RTX")
