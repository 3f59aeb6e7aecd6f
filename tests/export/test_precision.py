import functools
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, numpy_helper

from elnas.export import parity as checked
from elnas.export.rounding import run_rounded
from elnas.export.torch_backend import TorchBackend
from elnas.network.checkpoint import save_model
from elnas.runtime.backends.agreement import as_inputs, check_agreement
from tests.export.parser_rules import faults
from tests.export.test_fusion import tile_for
from tests.helpers import cli, ids_of, refused
from tests.networks import quick_model, random_genotype

MODES = ("dense", "patch")
needs_rtx = pytest.mark.skipif(
    not find_spec("tensorrt_rtx"), reason="TensorRT-RTX is not installed"
)


@functools.cache
def trained(mode, scale=1.0):
    return quick_model(
        random_genotype(3, mode).changed(width=16, pool=1, radius=6 if mode == "dense" else 2),
        0.4,
        scale=scale,
    )


@pytest.fixture
def checkpoint(toy):
    save_model(Path("net.pt"), *trained("dense"))


def test_fp16_holds_counts_beyond_its_own_range():
    model, card = trained("dense", scale=20.0)
    assert card.bands.high > 65_535
    assert checked.export_network(model, card, "fp16").agreement.overall > 0.998


def test_the_rounding_executor_really_rounds():
    model, card = trained("dense")
    graphs = [
        onnx.load_from_string(checked.export_network(model, card, p).content)
        for p in ("fp32", "fp16")
    ]
    exact, rounded = (run_rounded(graph, tile_for(card)).confidence for graph in graphs)
    assert 1e-6 < np.abs(exact - rounded).max() < 1e-2


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_only_the_body_changes_its_precision(mode, precision):
    model = onnx.load_from_string(checked.export_network(*trained(mode), precision).content)
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    types = {
        item.name: item.type.tensor_type.elem_type
        for item in (*graph.value_info, *graph.input, *graph.output)
    }
    assert model.opset_import[0].version == 17
    assert [types[item.name] for item in (*graph.input, *graph.output)] == [
        1,
        TensorProto.INT32,
        1,
        1,
    ]
    assert (TensorProto.FLOAT16 in types.values()) == (precision == "fp16")
    assert all(
        kind == TensorProto.FLOAT
        for name, kind in types.items()
        if name.startswith(("front/", "novelty/"))
    )
    assert any(node.op_type == "QuantizeLinear" for node in graph.node) == (precision == "int8")
    assert faults(model) == []


@needs_rtx
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("flag", ["", "--fp16", "--int8"])
def test_the_real_builder_makes_an_engine(monkeypatch, mode, flag):
    monkeypatch.setenv("ELNAS_TENSORRT", "tensorrt_rtx")
    save_model(Path("net.pt"), *trained(mode))
    engine = cli("export net.pt --json", flag)["engine"]
    assert engine == f"net{flag.replace('--', '.')}.trt"
    assert Path(engine).stat().st_size > 1000
    assert cli("info --json", engine)["precision"] == (flag[2:] or "fp32")


def test_without_tensorrt_the_command_for_the_device_is_printed(checkpoint, caplog):
    assert cli("export net.pt --fp16 --scene scene.npy --json")["engine"] is None
    assert "run: elnas-export net.fp16.onnx" in caplog.text
    assert "TensorRT is not installed" in refused("export net.pt -o m.trt")
    for name in ("net.fp16.onnx", "net.pt"):
        cli("infer scene.npy --engine", name, f"-o {name}.tif")
    assert (ids_of("net.fp16.onnx.tif") == ids_of("net.pt.tif")).mean() > 0.995


def test_an_onnx_file_changes_precision_but_int8_needs_real_pixels(checkpoint, caplog):
    assert "training pixels" in cli("export net.pt")
    assert "synthetic" not in caplog.text
    done = cli("export net.onnx --fp16 --json")
    assert (done["onnx"], done["checked_on"]) == ("net.fp16.onnx", "synthetic pixels")
    assert "checked on synthetic ones only" in caplog.text
    assert "--scene" in refused("export net.onnx --int8")
    assert cli("export net.onnx --int8 --scene scene.npy --json")["agreement"]["overall"] > 0.96


def test_an_export_that_disagrees_writes_nothing(checkpoint, monkeypatch):
    def broken(graph, card):
        weight = [
            tensor
            for tensor in graph.graph.initializer
            if tensor.name.startswith("body/") and len(tensor.dims) == 4
        ][-1]
        weight.CopyFrom(numpy_helper.from_array(-numpy_helper.to_array(weight), weight.name))
        return graph

    monkeypatch.setattr(checked, "to_fp16", broken)
    assert "of class 1 agrees" in refused("export net.pt --fp16")


def test_a_damaged_checkpoint_is_refused_or_whole(checkpoint):
    whole, rng = Path("net.pt").read_bytes(), np.random.default_rng(0)
    for place in rng.integers(len(whole), size=10):
        Path("bad.pt").write_bytes(whole[:place])
        assert "bad.pt" in refused("info bad.pt")
    middle = len(whole) - 20_000
    Path("bad.pt").write_bytes(whole[:middle] + bytes(64) + whole[middle + 64 :])
    assert "checksum" in refused("info bad.pt")


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch has no GPU")
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("half", [False, True])
def test_torch_on_cuda_agrees_with_the_cpu_for_changing_shapes(mode, half):
    model, card = trained(mode)
    cpu, gpu = (
        TorchBackend(model, card, torch.device("cpu")),
        TorchBackend(model, card, torch.device("cuda"), half),
    )
    for rows in (*range(10, 22), 10):
        (pixels,) = as_inputs(card, [tile_for(card, rows, 30)])
        for _ in gpu.lanes:  # which take turns
            check_agreement(cpu.predict(pixels), gpu.predict(pixels), gpu.card, "CUDA")
    assert gpu.seconds["copy"] > 0
