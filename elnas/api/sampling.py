"""`elnas.sample`, `elnas.areas` and `elnas.propose`."""

from collections.abc import Sequence
from typing import Any

from elnas.api.display import text_html
from elnas.api.keywords import (
    ClassNames,
    Keywords,
    PathLike,
    Source,
    as_path,
    as_switch,
    class_names_file,
)
from elnas.api.messages import public
from elnas.api.model import Model
from elnas.api.scenes import as_raster, scene_with_options
from elnas.errors import ElnasError
from elnas.evaluate.areas.estimate import AreaEstimate
from elnas.evaluate.scores.maps import MapReading
from elnas.pipeline.areas import PointOptions, Sample, estimate_areas, sample_map
from elnas.pipeline.proposals import PatchOptions, ProposalInputs, Proposals, propose_patches
from elnas.report.area_text import areas_text
from elnas.scene.opening import count_values
from elnas.scene.options import LabelOptions, ReadOptions


class Areas(AreaEstimate):
    """A map's true areas and accuracy. An interval is half the width of the 95% interval.

    Attributes:
        areas: For each class, `id`, `name`, `area_m2`, `interval_m2`, `share`, `users_accuracy`,
            `producers_accuracy` and more.
        oa: The share of the map that is right, with `oa_interval`.
        error_matrix: Shares of the map's area, with the map's classes down and the truth across.
        assumptions: What the figures rest on. `warnings` says where the sample falls short.
    """

    def __repr__(self) -> str:
        return areas_text(self.model_dump())

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return text_html(str(self))


@public
def sample(
    ids: Source, output: PathLike, n: int | None = None, *, overwrite: bool = False, **options: Any
) -> Sample:
    """Write a map's stratified random sample to fill in, as `elnas sample` does.

    Args:
        ids: The map: a file from any tool, or an array, which has no names and no place.
        output: A `.gpkg`, `.geojson` or `.csv` file.
        n: How many points; 300 by default.
        overwrite: Replace an existing file.
        **options: `min_per_class`, `background` and `seed`.
    """
    settings = Keywords("sample", options, [PointOptions, "n", "overwrite"]).build(PointOptions)
    path = as_path(output, "output")
    return sample_map(as_raster(ids, "ids"), path, n, settings, as_switch(overwrite, "overwrite"))


@public
def areas(
    ids: Source, labels: Source, *, class_names: ClassNames | None = None, **options: Any
) -> Areas:
    """Estimate each class's area and the map's accuracy, as `elnas evaluate --areas` does.

    Args:
        ids: The map: a file from any tool, or an array, whose areas are shares and not m².
        labels: The true classes of a random sample of the map: a file of points, a raster, or an
            array in which 0 is outside the sample.
        class_names: The labels' class names by id, or a CSV file of them.
        **options: `class_field`, `layer`, `join`, `label_crs`, `ignore` and `background` for the
            labels; `id_offset` for another tool's map.
    """
    with class_names_file(class_names) as names:
        keywords = Keywords("areas", options | {"class_names": names}, [LabelOptions, MapReading])
        estimate = estimate_areas(
            as_raster(ids, "ids"),
            as_raster(labels, "labels"),
            keywords.build(LabelOptions),
            keywords.build(MapReading),
        )
    return Areas(**dict(estimate))


@public
def propose(
    scene: Source,
    model: Model,
    output: PathLike,
    n: int | None = None,
    *,
    labels: Source | None = None,
    more_labels: PathLike | Sequence[PathLike] | None = None,
    mask: Source | None = None,
    invert_mask: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> Proposals:
    """Write patches to label next, as `elnas sample --for training` does.

    Args:
        scene: A cube of `(rows, cols, bands)`, a path or an open scene.
        model: Its model, from `elnas.fit` or `elnas.load`.
        output: A `.gpkg` or `.geojson` file. Once it is filled in, `fit` and `run` take it as
            `more_labels`.
        n: How many patches; by default three for each class, and at least ten.
        labels: The labels so far, which the patches avoid.
        more_labels: The patches of earlier rounds, which they avoid too, filled in or not.
        mask: An array, a raster or polygons that mark where patches may lie.
        invert_mask: Keep the patches off what the mask marks.
        overwrite: Replace an existing file.
        **options: `patch_size` and `seed`; those of `elnas.open`; and those of `fit` that say how
            the labels are read.
    """
    if not isinstance(model, Model):
        raise ElnasError(f"`model` comes from elnas.fit or elnas.load; got {type(model).__name__}.")
    if as_switch(invert_mask, "invert_mask") and mask is None:
        raise ElnasError("`invert_mask` has no effect without `mask`.")
    source, options = scene_with_options(scene, "scene", options)
    with (
        class_names_file(options.get("class_names")) as names,
        model.backend(count_values(source), probabilities=True) as backend,
    ):
        options |= {"more_labels": more_labels, "class_names": names}
        keywords = Keywords("propose", options, [PatchOptions, ReadOptions, LabelOptions])
        ground = ProposalInputs(
            scene=source,
            read=keywords.build(ReadOptions),
            labels=None if labels is None else as_raster(labels, "labels"),
            meaning=keywords.build(LabelOptions),
            mask=None if mask is None else as_raster(mask, "mask"),
            invert_mask=invert_mask,
        )
        return propose_patches(
            backend,
            ground,
            as_path(output, "output"),
            n,
            keywords.build(PatchOptions),
            as_switch(overwrite, "overwrite"),
        )
