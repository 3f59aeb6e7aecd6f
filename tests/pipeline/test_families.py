"""One interface for both model families, and no option without effect."""

from pathlib import Path

import numpy as np
import pytest

from elnas.errors import ElnasError
from elnas.kernels.options import KernelOptions
from elnas.pipeline.data import SampleOptions, Sources
from elnas.pipeline.fitting.families import fit_model
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.pipeline.job import Job
from elnas.search.options import SearchOptions
from elnas.training.options import TrainOptions
from tests.helpers import mapped, refused
from tests.toys import toy_scene

FEW = SampleOptions(max_per_class=20)
SETTINGS = {
    "mkl": {"model": "mkl"},
    "nas": {
        "training": TrainOptions(effort=0.1),
        "searching": SearchOptions(ops="se", width=16),
    },
}


def fit(**settings):
    cube, labels = toy_scene()
    job = Job(sources=Sources(scene=cube, labels=labels), sampling=FEW, **settings)
    return fit_model(job, load_dataset(job.sources, radius=1))


@pytest.mark.parametrize("family", SETTINGS)
def test_a_model_is_fitted_on_arrays_without_writing_a_file(family):
    fitted = fit(**SETTINGS[family])
    assert not list(Path().iterdir())
    assert fitted.card.family == family
    assert (fitted.checkpoint is not None) == (fitted.history is not None) == (family == "nas")
    Path("model.onnx").write_bytes(fitted.onnx)
    cube, labels = toy_scene(seed=1)
    assert np.mean(mapped(cube) == labels) > 0.9


def test_one_front_end_setting_reaches_the_kernel_machine_from_either_place():
    front = {"front": "bands", "keep_brightness": True}
    through_search = fit(model="mkl", searching=SearchOptions(**front))
    assert through_search.onnx == fit(model="mkl", kernel=KernelOptions(**front)).onnx
    assert through_search.onnx != fit(model="mkl").onnx


def test_one_front_end_setting_reaches_the_network_from_either_place():
    fitted = fit(**SETTINGS["nas"], kernel=KernelOptions(front="bands", keep_brightness=True))
    front = fitted.checkpoint.genotype.front
    assert (front.kind, front.normalise) == ("bands", False)


def test_two_front_ends_are_refused():
    with pytest.raises(ElnasError, match="disagree about front"):
        fit(searching=SearchOptions(front="pca"), kernel=KernelOptions(front="mnf"))


@pytest.mark.parametrize(
    "options",
    [
        "--model mkl --width 16",
        "--model mkl --node-width 16",
        "--model mkl --effort 0.1",
        "--model mkl --ops se",
        "--model mkl --preset paper",
        "--model mkl --max-params 1000",
        "--model mkl --skip-rule off",
        "--model mkl --device cuda",
        "--effort 0.02 --kernel polynomial",
        "--effort 0.02 --metric lmnn",
        "--effort 0.02 --weighting single",
    ],
)
def test_an_option_of_the_other_family_is_refused(toy, options):
    message = refused(f"run scene.npy labels.npy -o out {options}")
    assert f"{options.split()[2]} has no effect" in message
