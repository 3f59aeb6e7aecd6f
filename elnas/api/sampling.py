"""`elnas.sample`, `elnas.areas` and `elnas.propose`."""

from collections.abc import Sequence
from typing import Any

from elnas.api.arguments import (
    ClassNames,
    PathLike,
    Source,
    as_path,
    public,
)
from elnas.api.display import PrintsText
from elnas.api.model import Model, check_model
from elnas.api.scenes import as_masking, as_raster, scene_with_options
from elnas.evaluate.areas.estimate import AreaEstimate
from elnas.evaluate.scores.maps import MapReading
from elnas.pipeline.areas import PointOptions, Sample, estimate_areas, sample_map
from elnas.pipeline.proposals import PatchOptions, ProposalInputs, Proposals, propose_patches
from elnas.report.area_text import areas_text
from elnas.scene.opening import count_values
from elnas.scene.options import LabelOptions, ReadOptions


class Areas(PrintsText, AreaEstimate):
    """A map's true areas and accuracy. An interval is half the width of the 95% interval.

    Attributes:
        areas: For each class, `id`, `name`, `area_m2`, `interval_m2`, `share`, `users_accuracy`,
            `producers_accuracy` and more.
        oa: The share of the map that is right, with `oa_interval`.
        error_matrix: Shares of the map's area, with the map's classes down and the truth across.
        assumptions: What the figures rest on. `warnings` says where the sample falls short.
    """

    def __str__(self) -> str:
        return areas_text(self.model_dump())


@public(PointOptions)
def sample(
    ids: Source, output: PathLike, n: int | None = None, *, overwrite: bool = False, **options: Any
) -> Sample:
    """Write a map's stratified random sample to fill in, as `elnas sample` does.

    Args:
        ids: The map: a file from any tool, or an array, which has no names and no CRS.
        output: A `.gpkg`, `.geojson` or `.csv` file.
        n: How many points; 300 by default.
        overwrite: Replace an existing file.
        **options: `min_per_class`, `background` and `seed`.
    """
    settings = PointOptions.from_options(options)
    path = as_path(output, "output")
    return sample_map(as_raster(ids, "ids"), path, n, settings, overwrite)


@public(LabelOptions, MapReading)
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
    meaning = LabelOptions.from_options(options | {"class_names": class_names})
    reading = MapReading.from_options(options)
    estimate = estimate_areas(as_raster(ids, "ids"), as_raster(labels, "labels"), meaning, reading)
    return Areas(**dict(estimate))


@public(PatchOptions, ReadOptions, LabelOptions)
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
    source, options = scene_with_options(scene, "scene", options)
    inputs = ProposalInputs(
        scene=source,
        read=ReadOptions.from_options(options),
        labels=None if labels is None else as_raster(labels, "labels"),
        meaning=LabelOptions.from_options(options | {"more_labels": more_labels}),
        masking=as_masking(mask, invert_mask),
    )
    patches = PatchOptions.from_options(options)
    with check_model(model).backend(count_values(source), probabilities=True) as backend:
        return propose_patches(backend, inputs, as_path(output, "output"), n, patches, overwrite)
