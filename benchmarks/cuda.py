"""The CUDA part of benchmarks.speed. Every rate includes the copies from and to the host."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch

from benchmarks import common, files
from benchmarks.common import print_table
from benchmarks.contenders import Contender, backend_alone, race, repeated
from elnas.export.cards import cost_model
from elnas.export.parity import export_network
from elnas.export.torch_backend import PixelsToClasses, TorchBackend
from elnas.network.checkpoint import load_model
from elnas.pipeline.data import load_dataset
from elnas.runtime.backends.trt import library as tensorrt
from elnas.runtime.backends.trt.backend import TrtBackend
from elnas.runtime.backends.trt.cuda import Cuda
from elnas.runtime.backends.trt.engines import build_engine
from elnas.runtime.tiling import tile_size
from elnas.search.options import SearchOptions
from elnas.search.strategy import search_genotype
from elnas.training.options import TrainOptions
from elnas.training.train import train_model


def report(run: Path, rounds: int) -> None:
    print(torch.cuda.get_device_name())
    print_table(["Device", "Search, s", "Training, s"], map(_learning_seconds, ("cpu", "cuda")))
    model, card = load_model(run / "model.pt")
    device, module = torch.device("cuda"), PixelsToClasses(model).cuda()
    with ExitStack() as stack:
        ours = {p: TorchBackend(model, card, device, p == "FP16") for p in ("FP32", "FP16")}
        side = min(tile_size(ours["FP32"], None), files.STRIP - 2 * card.radius)
        whole = side + 2 * card.radius
        tile = next(files.strips(files.STRIP))[1][None, :whole, :whole].astype(np.float32)
        host = torch.from_numpy(tile).pin_memory()

        def through(step: Callable[[torch.Tensor], torch.Tensor]) -> Contender:
            return repeated(lambda: step(host.to(device, non_blocking=True)).cpu(), 50, side**2)

        compiled = torch.compile(module)
        entries = {
            "Limit: the copy to the device": through(lambda pixels: pixels[0, 0, 0, 0]),
            "Eager PyTorch": through(lambda pixels: module(pixels)[0]),
            "torch.compile": through(lambda pixels: compiled(pixels)[0]),
            **{
                f"torch back end, {p}": backend_alone(backend, tile, 50)
                for p, backend in ours.items()
            },
        }
        for precision in ("fp32", "fp16", "int8") if tensorrt.installed() else ():
            built = build_engine(export_network(model, card, precision).content, "The model")
            engine = stack.enter_context(TrtBackend(tensorrt.load(), Cuda(), *built))
            entries[f"{engine.name}, {precision.upper()}"] = backend_alone(engine, tile, 50)
        rates = race(entries, rounds)
    print_table(["", "Pixels a second"], [(name, f"{rate:,.0f}") for name, rate in rates.items()])


def _learning_seconds(device: str) -> tuple[str, str, str]:
    samples = load_dataset(common.sources("indian_pines_random", 0), 4).samples()
    options, training = SearchOptions(), TrainOptions.model_validate({"device": device})
    start = time.perf_counter()
    genotype = search_genotype(samples, options, training, cost_model(samples, options))[0]
    middle = time.perf_counter()
    train_model(samples, genotype, training)
    return device, f"{middle - start:.1f}", f"{time.perf_counter() - middle:.1f}"
