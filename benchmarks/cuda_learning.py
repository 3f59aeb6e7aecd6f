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


def learning(preset: str, device: str) -> list[str]:
    """The seconds of one search and training, and the model's test accuracy."""
    dataset = load_dataset(common.sources("indian_pines_random", 0), 4)
    settings = {"preset": preset, "effort": EFFORTS[preset], "device": device}
    family = NetworkFamily(SearchOptions(), TrainOptions.model_validate(settings), SampleOptions())
    start = time.perf_counter()
    fitted = family.fit(dataset.samples(), Provenance())
    seconds = time.perf_counter() - start
    accuracy = 100 * stages.scored(fitted.onnx, dataset)["oa"]
    return [f"{preset}, effort {EFFORTS[preset]:g}", device, f"{seconds:.0f}", f"{accuracy:.1f}"]


def main() -> None:
    print(torch.cuda.get_device_name())
    rows = [learning(preset, device) for preset in EFFORTS for device in ("cuda", "cpu")]
    print_table(["Preset", "Device", "Seconds", "Test OA"], rows)


if __name__ == "__main__":
    main()
