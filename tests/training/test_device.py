"""What a CUDA graph needs of a training step, checked on any machine, and the choice of device."""

from collections import defaultdict

import numpy as np
import pytest
import torch
from scipy import stats
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from elnas.export.cards import cost_model
from elnas.network.genotype import Genotype
from elnas.search.options import SearchOptions
from elnas.search.strategy import search_genotype
from elnas.training import device_choice
from elnas.training.device import GraphedStep, Random, beta_quantiles, cumulative
from elnas.training.options import TrainOptions
from elnas.training.resuming import ResumeFile
from elnas.training.train import train_model
from tests.shapes import discs_and_bars, samples_of
from tests.toys import toy_samples

CPU = torch.device("cpu")
# Reading a value back, a shape that depends on values, and a tensor made from the host's data
UNCAPTURABLE = ("_local_scalar_dense", "nonzero", "masked_select", "unique", "lift_fresh")


class Recorder(TorchDispatchMode):
    """Lists a step's operations, with their shapes and their Python arguments."""

    def __init__(self):
        super().__init__()
        self.calls = []
        self.in_optimiser = False

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation.namespace == "profiler":  # torch's own optimisers read back only on a CPU
            self.in_optimiser = "enter" in operation.__name__
        elif not self.in_optimiser:
            arguments = [
                (value.shape, value.dtype) if isinstance(value, torch.Tensor) else value
                for value in tree_leaves((args, kwargs))
                if not isinstance(value, torch.Generator)
            ]
            self.calls.append((operation.__name__, arguments))
        return operation(*args, **kwargs or {})


def learn(samples, preset="default", where="cpu", effort=0.05):
    options = SearchOptions(width=8, node_width=4)
    training = TrainOptions(preset=preset, effort=effort, device=where)
    resume = ResumeFile()
    genotype, _ = search_genotype(samples, options, training, cost_model(samples, options), resume)
    return train_model(samples, genotype, training, resume)


@pytest.mark.parametrize("kind", ["spectra", "shape", "paper", "labels alone"])
def test_every_step_repeats_the_same_operations_and_never_touches_the_host(monkeypatch, kind):
    recorded = defaultdict(list)

    def recording(step):
        step.calls = getattr(step, "calls", 0) + 1
        if step.calls not in (2, 3):  # the first call makes lazy state, as a warm-up does
            return step._step()
        with Recorder() as recorder:
            result = step._step()
        recorded[step].append(recorder.calls)
        return result

    monkeypatch.setattr(GraphedStep, "__call__", recording)
    if kind == "shape":
        monkeypatch.setattr("elnas.training.judging.ShapeTrial.pays", True)
        assert learn(samples_of(*discs_and_bars(0, cells=4))).genotype.reach
    elif kind == "labels alone":
        genotype = Genotype(radius=2, pool=1, width=8, mixup=0.2, noise=0.1)
        train_model(toy_samples(), genotype, TrainOptions(effort=0.02, device="cpu"))
    else:
        learn(toy_samples(), "paper" if kind == "paper" else "default")

    pairs = [calls for calls in recorded.values() if len(calls) == 2]
    assert pairs
    for second, third in pairs:
        assert second == third
        assert not {name for name, _ in second if name.startswith(UNCAPTURABLE)}
        indices = [item for name, own in second if name.startswith("index") for item in own[1:]]
        assert not [item for item in indices if isinstance(item, tuple) and item[1] == torch.bool]


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("sees_shape", [False, True])
def test_captured_steps_learn_on_a_gpu(sees_shape):
    samples = samples_of(*discs_and_bars(0)) if sees_shape else toy_samples()
    model = learn(samples, where="cuda", effort=0.6)
    windows = model.windows
    features = torch.from_numpy(model.front(windows.within(model.genotype.read_radius))).float()
    assert bool(model.genotype.reach) == sees_shape
    assert np.mean(model.network(features)[:, 0, 0].argmax(1).numpy() == windows.targets) > 0.85


@pytest.mark.parametrize(
    ("gpu_seconds", "expected"), [(0.5, "cuda"), (2.0, "cpu"), (RuntimeError("full"), "cpu")]
)
def test_auto_takes_the_device_whose_steps_are_faster(monkeypatch, gpu_seconds, expected):
    def seconds(where):
        if where.type == "cuda" and isinstance(gpu_seconds, Exception):
            raise gpu_seconds
        return gpu_seconds if where.type == "cuda" else 1.0

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(device_choice, "step_seconds", seconds)
    assert device_choice.training_device.__wrapped__("auto").type == expected
    assert device_choice.training_device.__wrapped__("cuda").type == "cuda"


def test_the_trial_step_runs_on_a_cpu():
    assert device_choice.step_seconds(CPU) > 0


def test_draws_follow_their_weights_and_never_take_a_weight_of_zero():
    weights = np.array([[0, 3, 0, 1, 0], [1, 0, 0, 0, 1]])
    drawn = Random(CPU, 0).weighted(cumulative(weights, CPU), 40_000).numpy()
    shares = np.array([np.bincount(row, minlength=5) / len(row) for row in drawn])
    assert shares == pytest.approx(weights / weights.sum(1, keepdims=True), abs=0.01)
    assert not shares[weights == 0].any()
    spread = Random(CPU, 0).stratified(cumulative(weights[0], CPU), 8)
    assert sorted(spread.tolist()) == [1] * 6 + [3] * 2


def test_mixup_shares_follow_the_beta_distribution():
    assert stats.kstest(beta_quantiles(0.4), stats.beta(0.4, 0.4).cdf).statistic < 0.002
