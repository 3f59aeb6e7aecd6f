"""The parts of the graph that every model family shares: front end and novelty. Both stay FP32."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from elnas.export.writer import GraphWriter
from elnas.features.front import DARKEST, FrontEnd
from elnas.features.novelty import Novelty
from elnas.runtime.card import INPUT

PLANES = (2, 3)  # the axes of rows and columns in `[N, C, H, W]`


class FrontPlanes(NamedTuple):
    """What the front end's part of a graph hands to the rest."""

    planes: str  # the projected pixels, `[N, C, H+2r, W+2r]`
    to_features: np.ndarray  # `[features, C]`, which takes the planes to the front end's features
    novelty: str  # `[N, H, W]`
    brightness: str | None  # `[N, 1, H+2r, W+2r]`, where it is divided out


def write_front(graph: GraphWriter, front: FrontEnd, novelty: Novelty, radius: int) -> FrontPlanes:
    """Write the projection and the novelty. One projection serves both where they centre alike."""
    shared = shared_projection(front, novelty)
    planes, brightness = _project(graph, shared)
    if front.centres_like(novelty.front):
        source = shared
        source_planes = planes
    else:
        source = novelty.front
        source_planes = _project(graph, source)[0]
    to_point = _combination(_columns(source), novelty.front.matrix)[0]
    return FrontPlanes(
        planes=planes,
        to_features=_combination(_columns(shared), front.matrix)[0],
        novelty=_novelty(graph, source_planes, to_point, novelty.centres, radius),
        brightness=brightness,
    )


def shared_projection(front: FrontEnd, novelty: Novelty) -> FrontEnd:
    """The front end's columns, after the novelty's where those are not combinations of them."""
    columns = _columns(front)
    is_spanned = _combination(columns, novelty.front.matrix)[1]
    if is_spanned or not front.centres_like(novelty.front):
        return replace(front, matrix=columns)
    return replace(front, matrix=np.hstack([novelty.front.matrix, columns]))


def _columns(front: FrontEnd) -> np.ndarray:
    """The matrix with the gauge as its last column."""
    is_there = not front.normalises or (front.matrix[:, -1] == front.gauge).all()
    return front.matrix if is_there else front.with_brightness().matrix


def _combination(columns: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, bool]:
    """The matrix that combines `columns` into `wanted`, and whether it does so exactly."""
    same = (wanted.T[:, None] == columns.T).all(-1)
    if same.any(1).all():
        return np.eye(columns.shape[1])[same.argmax(1)], True
    lengths = np.linalg.norm(columns, axis=0).astype(float) + 1e-30
    factors = np.linalg.lstsq(columns / lengths, wanted, rcond=1e-5)[0] / lengths[:, None]
    error = np.abs(columns @ factors - wanted).max()
    return factors.T, bool(error <= 1e-5 * np.abs(wanted).max())


def _project(graph: GraphWriter, front: FrontEnd) -> tuple[str, str | None]:
    """Write the features and the brightness that they are divided by.

    Centring is never folded into the matrix, where large counts would cancel.
    """
    with graph.scope("front"):
        projected = graph.op("MatMul", graph.op("Sub", INPUT, front.mean), _columns(front))
        planes = graph.op("Transpose", projected, perm=[0, 3, 1, 2])
        if not front.normalises:
            return planes, None
        gauged = graph.trim(planes, 1, -1, 0)
        brightness = graph.op("Max", graph.op("Add", gauged, 1.0), DARKEST)
        return graph.op("Mul", planes, graph.op("Reciprocal", brightness)), brightness


def _novelty(
    graph: GraphWriter, planes: str, to_point: np.ndarray, centres: np.ndarray, radius: int
) -> str:
    """min ‖p − c‖² as ‖p‖² + min (‖c‖² − 2 c·p)."""
    with graph.scope("novelty"):
        point = graph.pointwise(planes, to_point)
        linear = graph.pointwise(point, -2 * centres, (centres**2).sum(1))
        nearest = graph.op("ReduceMin", linear, axes=[1], keepdims=0)
        length = graph.op("ReduceSum", graph.op("Mul", point, point), [1], keepdims=0)
        return graph.crop(graph.op("Add", nearest, length), radius, (1, 2))
