"""Holds every kind of exported graph to the rules of the parser in JetPack 6."""

import base64
import functools
from pathlib import Path
from typing import get_args

import onnx
import pytest

from elnas.export.network_graph import network_graph
from elnas.export.precision import has_body, to_fp16, to_int8
from elnas.network.genotype import Edge, Genotype
from elnas.network.operations import OPERATIONS
from elnas.runtime.backends.agreement import synthetic_pixels
from elnas.runtime.model.card import PROBABILITIES_KEY
from elnas.runtime.model.layers import AnyLayer
from elnas.runtime.model.onnx_file import OnnxFile
from tests.export.parser_rules import RULES, faults
from tests.native.models import random_network, small_machine
from tests.networks import quick_model

STORED = Path(__file__).parents[1] / "stored"


def of_one_operation(name, mode):
    """A model whose first cell has this operation on two edges, and skips on the others."""
    skip = next(iter(OPERATIONS))
    cell = [
        Edge(source=s, target=t, op=name if t == 2 else skip) for t in range(2, 7) for s in (0, 1)
    ]
    genotype = Genotype(mode="patch", radius=2, width=8, node_width=4, cells=(cell, ()))
    if mode == "dense":
        genotype = genotype.changed(mode=mode, radius=genotype.reach + 1, pool=1)
    return OnnxFile(network_graph(*quick_model(genotype, 0.005)).SerializeToString(), name)


@functools.cache
def exported_files():
    """New operations join by themselves. A new kind of layer fails a test until it is here."""
    return [
        *(of_one_operation(name, mode) for name in OPERATIONS for mode in ("dense", "patch")),
        *(random_network(seed).file for seed in range(8)),
        *(small_machine(kernel, 0.5, 1)[2] for kernel in ("gaussian", "polynomial")),
    ]


@functools.cache
def all_forms(file):
    """The file's graph in each precision that it has, and with its probabilities."""
    graph = onnx.load_from_string(file.content)
    extension = base64.b64decode(file.metadata[PROBABILITIES_KEY])
    forms = [graph, onnx.load_from_string(file.content + extension)]
    if has_body(graph):
        forms += [to_fp16(graph, file.card), int8_of(file)]
    return forms


def int8_of(file):
    side = 2 * file.card.radius + 1
    pixels = synthetic_pixels(file.card.bands, (4, side, side, len(file.card.bands.used)))
    return to_int8(onnx.load_from_string(file.content), file.card, [pixels])


def test_no_exported_graph_breaks_a_rule():
    for file in exported_files():
        for graph in all_forms(file):
            assert faults(graph) == [], file.source


def test_those_graphs_have_every_kind_of_layer_and_meet_every_rule():
    files = exported_files()
    kinds = {type(layer) for file in files for layer in file.fused_model.layers}
    assert kinds == set(get_args(get_args(AnyLayer)[0]))
    graphs = [form.graph for file in files for form in all_forms(file)]
    assert {node.op_type for graph in graphs for node in graph.node} == set(RULES)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_int8_from_a_stored_file_states_the_size_of_its_quantised_kernels(version):
    graph = int8_of(OnnxFile((STORED / version / "model.onnx").read_bytes(), version))
    assert [fault for fault in faults(graph) if fault.startswith("body/")] == []


def test_the_rules_notice_what_tensorrt_rtx_lets_pass():
    graph = int8_of(exported_files()[0])
    convolution = [node for node in graph.graph.node if node.op_type == "Conv"][-1]
    kept = [item for item in convolution.attribute if item.name != "kernel_shape"]
    del convolution.attribute[:]
    convolution.attribute.extend(kept)
    next(node for node in graph.graph.node if node.op_type == "Exp").op_type = "Softsign"
    found = "\n".join(faults(graph))
    assert "kernel_shape must be there" in found
    assert "no rule has been read for Softsign" in found
