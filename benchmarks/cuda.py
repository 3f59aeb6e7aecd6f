"""Training and inference on a CUDA device. Every rate includes the copies from and to the host."""

import argparse
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch

from benchmarks import common, files, stages
from benchmarks.accuracy import finished_run
from benchmarks.common import print_table
from benchmarks.contenders import Contender, backend_alone, race, repeated
from elnas.export.parity import export_network
from elnas.export.torch_backend import PixelsToClasses, TorchBackend
from elnas.network.checkpoint import load_model
from elnas.pipeline.data import SampleOptions
from elnas.pipeline.families import NetworkFamily
from elnas.pipeline.loading import load_dataset
from elnas.runtime.backends.trt import library as tensorrt
from elnas.runtime.backends.trt.backend import TrtBackend
from elnas.runtime.backends.trt.cuda import Cuda
from elnas.runtime.backends.trt.engines import build_engine
from elnas.runtime.card import Provenance
from elnas.runtime.tiling import tile_size
from elnas.search.options import SearchOptions
from elnas.training.options import TrainOptions

EFFORTS = {"default": 1.0, "paper": 0.05}
TILES_A_ROUND = 50


def report(run: Path, rounds: int) -> None:
    """Print the rates of the model in this folder on the GPU."""
    print(torch.cuda.get_device_name())
    model, card = load_model(run / "model.pt")
    device = torch.device("cuda")
    module = PixelsToClasses(model, card.radius).cuda()
    with ExitStack() as stack:
        ours = {
            name: TorchBackend(model, card, device, name == "FP16") for name in ("FP32", "FP16")
        }
        side = min(tile_size(ours["FP32"], None), files.STRIP - 2 * card.radius)
        whole = side + 2 * card.radius
        tile = next(files.strips(files.STRIP))[1][None, :whole, :whole].astype(np.float32)
        host = torch.from_numpy(np.ascontiguousarray(tile)).pin_memory()

        def through(step: Callable[[torch.Tensor], torch.Tensor]) -> Contender:
            def once() -> None:
                step(host.to(device, non_blocking=True)).cpu()

            return repeated(once, TILES_A_ROUND, side**2)

        compiled = torch.compile(module)
        entries = {
            "Limit: the copy to the device": through(lambda pixels: pixels[0, 0, 0, 0]),
            "Eager PyTorch": through(lambda pixels: module(pixels)[0]),
            "torch.compile": through(lambda pixels: compiled(pixels)[0]),
        }
        for name, backend in ours.items():
            entries[f"torch back end, {name}"] = backend_alone(backend, tile, TILES_A_ROUND)
        for precision in ("fp32", "fp16", "int8") if tensorrt.installed() else ():
            built = build_engine(export_network(model, card, precision).content, "The model")
            engine = stack.enter_context(TrtBackend(tensorrt.load(), Cuda(), *built))
            entries[f"{engine.name}, {precision.upper()}"] = backend_alone(
                engine, tile, TILES_A_ROUND
            )
        rates = race(entries, rounds)
    print_table(["", "Pixels a second"], [(name, f"{rate:,.0f}") for name, rate in rates.items()])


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["learning", "inference"])
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    if given.part == "inference":
        return report(finished_run("indian_pines_random", 0), given.rounds)
    print(torch.cuda.get_device_name())
    rows = [learning(preset, device) for preset in EFFORTS for device in ("cuda", "cpu")]
    print_table(["Preset", "Device", "Seconds", "Test OA"], rows)


if __name__ == "__main__":
    main()
