"""Search and training on a CUDA device, beside one core."""

import time

import torch

from benchmarks import common, stages
from benchmarks.common import print_table
from elnas.pipeline.data import SampleOptions
from elnas.pipeline.fitting.families import NetworkFamily
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.runtime.model.card import Provenance
from elnas.search.options import SearchOptions
from elnas.training.options import TrainOptions

EFFORTS = {"default": 1.0, "paper": 0.05}


def learning(preset: str, device: str) -> tuple[float, float]:
    """The seconds of one search and training, and the model's test accuracy."""
    dataset = load_dataset(common.sources("indian_pines_random", 0), 4)
    settings = {"preset": preset, "effort": EFFORTS[preset], "device": device}
    family = NetworkFamily(SearchOptions(), TrainOptions.model_validate(settings), SampleOptions())
    start = time.perf_counter()
    fitted = family.fit(dataset.samples(), Provenance())
    seconds = time.perf_counter() - start
    return seconds, 100 * stages.scored(fitted.onnx, dataset)["oa"]


def main() -> None:
    print(torch.cuda.get_device_name())
    rows = []
    for preset, effort in EFFORTS.items():
        (gpu, gpu_oa), (cpu, cpu_oa) = (learning(preset, device) for device in ("cuda", "cpu"))
        figures = [f"{figure:.1f}" for figure in (gpu, cpu, cpu / gpu, gpu_oa, cpu_oa)]
        rows.append([f"{preset}, effort {effort:g}", *figures])
    print_table(["Preset", "GPU, s", "One core, s", "Times as fast", "GPU OA", "CPU OA"], rows)


if __name__ == "__main__":
    main()
