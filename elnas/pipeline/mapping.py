"""Maps one scene strip by strip. Map files, arrays, objects and proposals all start here."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import ConfigDict, Field, PlainValidator, model_validator

from elnas.errors import ElnasError, Option
from elnas.progress import quiet, track
from elnas.records import Frozen
from elnas.runtime.mapper import Mapper
from elnas.runtime.mapping.strips import Strip
from elnas.scene.base import Scene
from elnas.scene.mosaic.padding import Padding
from elnas.scene.opening import SceneSource, open_scene
from elnas.scene.options import ReadOptions
from elnas.scene.values.binding import Binding


def _as_source(value: object) -> SceneSource:
    if isinstance(value, str | os.PathLike):
        return Path(value)
    if isinstance(value, np.ndarray | Scene):
        return value
    raise ValueError(f"expected a path, an array or an open scene, not {type(value).__name__}")


SourceField = Annotated[SceneSource, PlainValidator(_as_source)]


class MaskOptions(Frozen):
    """The part of a scene that is mapped."""

    model_config = ConfigDict(title="Mapping", arbitrary_types_allowed=True)

    mask: SourceField | None = Field(
        None, description="Map only inside these polygons, or where this raster is above 0."
    )
    invert_mask: bool = Field(False, description="Leave out what the mask marks, such as clouds.")

    @model_validator(mode="after")
    def _has_mask(self) -> "MaskOptions":
        if self.invert_mask and self.mask is None:
            raise ElnasError(Option("invert_mask"), " has no effect without ", Option("mask"), ".")
        return self


class SceneMap(NamedTuple):
    """An open scene and the strips of its map, which are computed as they are read."""

    scene: Scene
    binding: Binding
    strips: Iterator[Strip]

    def with_progress(self, name: str) -> Iterator[Strip]:
        """Yield the strips under a progress bar."""
        return track(self.strips, f"Mapping {name}", self.scene.grid.rows, lambda s: len(s.ids))


@contextmanager
def open_map(
    mapper: Mapper,
    source: SceneSource,
    read: ReadOptions | None = None,
    scores: Iterable[str] = (),
    masking: MaskOptions | None = None,
    grid: tuple[int, int] | None = None,
    is_training_scene: bool = False,
    padding: Padding | None = None,
    is_in_batch: bool = False,
) -> Iterator[SceneMap]:
    """Open a scene, check its bands and units against the model, and yield its map.

    `scores` names the layers to compute beside the ids. `grid` is the scene's rows and columns, if
    they are known. The units of a scene that the model was trained on are not checked. `padding`
    has the tiles around the scene. In a batch, the mask may miss the scene.
    """
    bands = None if grid else mapper.card.bands.counts
    with open_scene(source, read, bands=bands, grid=grid) as scene:
        binding = mapper.bind(padding.metadata(scene.meta) if padding else scene.meta, read)
        binding.check_scene(scene, is_training_scene)
        wanted = None
        if masking and masking.mask is not None:
            from elnas.scene.masks import read_mask  # the label readers are slow to import

            with quiet() if is_in_batch else nullcontext():
                wanted = read_mask(masking.mask, scene.grid, masking.invert_mask, is_in_batch)
        with closing(mapper.strips(scene, binding, tuple(scores), wanted, padding)) as strips:
            yield SceneMap(scene, binding, strips)
