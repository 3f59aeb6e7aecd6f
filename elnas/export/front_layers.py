"""The layers that every model family shares: front end and novelty. Both stay FP32."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from elnas.export.builder import ModelBuilder
from elnas.features.front import DARKEST, FrontEnd
from elnas.features.novelty import Novelty
from elnas.runtime.model.layers import Brightness, Divide, Project, Reduce


class FrontLayers(NamedTuple):
    """What the front end hands to the rest of a model."""

    planes: int  # the projected pixels
    to_features: np.ndarray  # `[features, C]`, which takes the planes to the front end's features
    novelty: int
    brightness: int | None  # where it is divided out


def add_front(builder: ModelBuilder, front: FrontEnd, novelty: Novelty) -> FrontLayers:
    """Add the projection and the novelty. One projection serves both where they centre alike."""
    shared = shared_projection(front, novelty)
    planes, brightness = _project(builder, shared)
    if front.centres_like(novelty.front):
        source = shared
        source_planes = planes
    else:
        source = novelty.front
        source_planes = _project(builder, source)[0]
    to_point = _combination(_columns(source), novelty.front.matrix)[0]
    with builder.scope("novelty"):
        distance = _nearest(builder, builder.mix({source_planes: to_point}), novelty.centres)
    return FrontLayers(
        planes, _combination(_columns(shared), front.matrix)[0], distance, brightness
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


def _project(builder: ModelBuilder, front: FrontEnd) -> tuple[int, int | None]:
    """Add the features and the brightness that they are divided by."""
    with builder.scope("front"):
        planes = builder.add(Project, mean=front.mean, matrix=_columns(front))
        if not front.normalises:
            return planes, None
        brightness = builder.add(Brightness, planes, darkest=DARKEST)
        return builder.add(Divide, planes, brightness), brightness


def _nearest(builder: ModelBuilder, point: int, centres: np.ndarray) -> int:
    """Add min ‖p − c‖² as ‖p‖² + min (‖c‖² − 2 c·p)."""
    linear = builder.mix({point: -2 * centres}, (centres**2).sum(1))
    nearest = builder.add(Reduce, linear, kind="minimum")
    length = builder.add(Reduce, point, kind="squared_length")
    return builder.mix({nearest: np.eye(1), length: np.eye(1)})
