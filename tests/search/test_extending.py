"""An operation from outside elnas: the example in docs/extending.md, and what surrounds it."""

import functools
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from joblib.externals import loky

import elnas
from elnas import ElnasError
from elnas.export.parity import export_network
from elnas.network.checkpoint import save_model
from elnas.network.extensions import register_operation, with_operations
from elnas.network.genotype import Edge, Genotype
from elnas.network.operations import OPERATIONS, OPS, InvertedResidual, Skip
from elnas.runtime.backends.native.backend import obstacle
from elnas.runtime.model.onnx_file import OnnxFile
from elnas.search.compression import SKIPS
from elnas.search.options import SearchOptions
from elnas.search.supernet import Supernet
from tests.helpers import cli, ids_of, refused, write_envi, write_tiff
from tests.networks import quick_model
from tests.pages import blocks
from tests.toys import toy_scene

DEFINITION, USE = blocks("docs/extending.md", "python")
CUBE, LABELS = toy_scene(48)
DRAWN = LABELS * np.outer(np.arange(48) % 12 == 5, np.arange(30) % 10 // 3 == 1)
QUICK = {"width": 16, "node_width": 8}


def forget():
    for name in set(OPERATIONS) - set(OPS):
        del OPERATIONS[name]


@pytest.fixture(autouse=True)
def page():
    """The names of the page's first block, which has registered `glu` as a script would."""
    exec(DEFINITION, names := {"__name__": "__main__"})
    yield names
    forget()


def gated_genotype():
    cell = tuple(edge.model_copy(update={"op": "glu"}) if edge.source else edge for edge in SKIPS)
    return Genotype(radius=0, cells=(cell, ()), **QUICK)


def test_the_page_searches_trains_exports_and_maps(page, monkeypatch):
    for name in ("flight", "next"):
        write_envi(f"{name}.raw", CUBE)
    write_tiff("labels.tif", DRAWN)
    run = functools.partial(elnas.run, effort=0.05, protocol="random", train=0.5, **QUICK)
    monkeypatch.setattr(elnas, "run", run)
    exec(USE, page)
    assert "glu" in {edge.op for edge in Genotype.read(Path("glu/genotype.json")).cells[0]}
    assert "glu: A 1×1 layer whose channels are gated" in cli("info glu/genotype.json")
    assert (ids_of("next.tif") == LABELS).mean() > 0.8


def test_the_default_search_weighs_it_only_if_asked(monkeypatch):
    offered = []

    def stop(net, base, features, classes, names):
        offered.append(names)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Supernet, "__init__", stop)
        elnas.fit(CUBE, DRAWN, radius=0, effort=0.02, **QUICK)
    assert offered == [["none", "skip", "spectral", "se"]]
    base = Genotype(radius=0, **QUICK)
    assert Supernet(base, 2, 2, offered[0]).alpha.shape[-1] == len(OPS)

    net = Supernet(base, 2, 2, SearchOptions(ops="glu,se").candidates(OPS))
    net.mix(regularise=False)
    net(torch.randn(2, 3, 3, 2)).square().sum().backward()
    weighed = [name for name, grad in zip(net.ops, net.alpha.grad[0, 0], strict=True) if grad]
    assert weighed == ["skip", "se", "glu"]


def test_only_the_onnx_file_works_without_the_operation():
    model, card = quick_model(gated_genotype(), effort=0.05)
    save_model(Path("m.pt"), model, card)
    Path("g.json").write_text(model.genotype.model_dump_json())
    Path("m.onnx").write_bytes(export_network(model, card).content)
    assert obstacle(OnnxFile(Path("m.onnx").read_bytes(), "m.onnx")) is None
    expected = elnas.load("m.pt").predict(CUBE)
    assert (expected == LABELS).mean() > 0.8

    forget()
    for backend in ("native", "onnxruntime"):
        assert np.array_equal(elnas.load("m.onnx", backend=backend).predict(CUBE), expected)
    for name in ("m.pt", "g.json"):
        message = refused(f"info {name}")
        assert f"{name}: the operation 'glu' is not one of" in message
        assert "register_operation" in message and "damaged" not in message
    with pytest.raises(ElnasError, match="expected some of ir3"):
        elnas.fit(CUBE, DRAWN, ops=["glu"])


def test_a_wrong_lowering_fails_the_export(page):
    class Ungated(page["GatedLinear"]):
        def lower(self, blocks, x):
            return blocks.value.lower(x)

    register_operation(Ungated())
    with pytest.raises(ElnasError, match="The export"):
        export_network(*quick_model(gated_genotype(), effort=0.05))


def test_a_worker_process_gets_the_operation_with_its_task():
    task = functools.partial(Edge, source=0, target=2, op="glu")
    with loky.ProcessPoolExecutor(1) as worker:
        assert worker.submit(os.getpid).result() != os.getpid()
        with pytest.raises(ElnasError, match="'glu' is not one of"):
            worker.submit(task).result()
        assert worker.submit(with_operations(task)).result().op == "glu"
    forget()
    assert with_operations(task) is task


@pytest.mark.parametrize("name", ["skip", "none", "ir3", "a,b", "a.b", "", "values", None])
def test_a_name_that_is_taken_or_unusable_is_refused(name):
    operation = Skip()
    operation.name = name
    with pytest.raises(ElnasError, match="Give it a Python identifier"):
        register_operation(operation)


def test_a_class_and_a_wrong_reach_are_refused():
    with pytest.raises(ElnasError, match="Expected an instance"):
        register_operation(Skip)
    operation = InvertedResidual(5, dilation=3)
    register_operation(operation)
    operation.reach = 2
    with pytest.raises(ElnasError, match="its layers look 6 pixels far"):
        register_operation(operation)
