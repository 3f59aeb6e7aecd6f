"""Draws a map's random sample into a file, and estimates areas from the filled-in one."""

from pathlib import Path

import numpy as np
from pydantic import ConfigDict, Field

from elnas.errors import ElnasError, refuse_unused
from elnas.evaluate.areas.design import MIN_POINTS, allocate, draw
from elnas.evaluate.areas.estimate import AreaEstimate, estimate
from elnas.evaluate.areas.reference import read_reference
from elnas.evaluate.areas.strata import open_strata
from elnas.evaluate.scores.maps import MapReading
from elnas.pipeline.output.claims import claim_outputs
from elnas.records import Frozen
from elnas.scene.labels.vector.blank_files import Mark, check_suffix, write_points
from elnas.scene.opening import SceneSource, input_files
from elnas.scene.options import LabelOptions, NameOrId

DEFAULT_POINTS = 300
MAX_POINTS = 100_000


class SeedOptions(Frozen):
    """The seed of a sample."""

    seed: int = Field(0, ge=0, lt=2**32, description="Another seed draws another sample.")


class PointOptions(SeedOptions):
    """How a map's sample is drawn."""

    model_config = ConfigDict(title="Points for areas")

    min_per_class: int | None = Field(
        None,
        ge=MIN_POINTS,
        le=MAX_POINTS,
        description="The fewest points of a class; by default 50, or less in a small sample.",
    )
    background: NameOrId = Field(
        None, description="With 0, that id of another tool's map is a class, and not nodata."
    )


class SampledClass(Frozen):
    """A stratum of a sample."""

    id: int
    name: str
    mapped_pixels: int
    mapped_share: float
    points: int


class Sample(Frozen):
    """A sample that was written."""

    path: Path
    points: int
    classes: tuple[SampledClass, ...]


def check_count(count: object, most: int, noun: str) -> None:
    """Refuse a number of points or patches that is not an integer from 1 to `most`."""
    if not (isinstance(count, int | np.integer) and 1 <= count <= most):
        raise ElnasError(f"Ask for 1 to {most:,} {noun}; got {count!r}.")


def sample_map(
    source: SceneSource,
    output: Path | str,
    count: int | None = None,
    options: PointOptions | None = None,
    overwrite: bool = False,
) -> Sample:
    """Write random points, stratified by mapped class, with an empty class field.

    Args:
        source: Any tool's class map, of any size.
        output: A GeoPackage, GeoJSON or CSV file. Nothing in it shows a point's mapped class.
        count: How many points; 300 by default.
        options: The floor for rare classes, and the seed.
        overwrite: Replace an existing output.
    """
    options = options or PointOptions()
    output = Path(output)
    count = DEFAULT_POINTS if count is None else count
    check_count(count, MAX_POINTS, "points")
    check_suffix(output, of_points=True)
    with (
        claim_outputs([output], input_files(source), overwrite),
        open_strata(source, options.background) as strata,
    ):
        points = allocate(strata.sizes, count, options.min_per_class)
        pixels = draw(strata, points, np.random.default_rng(options.seed))
        write_points(output, strata.grid, pixels, Mark("areas", strata.fingerprint))
    total = sum(stratum.area for stratum in strata.sizes.values())
    classes = [
        SampledClass(
            id=key,
            name=strata.name(key),
            mapped_pixels=stratum.pixels,
            mapped_share=stratum.area / total,
            points=points[key],
        )
        for key, stratum in strata.sizes.items()
    ]
    return Sample(path=output, points=len(pixels), classes=tuple(classes))


def estimate_areas(
    source: SceneSource,
    sample: SceneSource,
    meaning: LabelOptions | None = None,
    reading: MapReading | None = None,
) -> AreaEstimate:
    """Return each class's true area and the map's accuracy, with 95% intervals.

    Args:
        source: Any tool's class map, of any size.
        sample: The true classes of a random sample of it, as points or a raster.
        meaning: What the sample's labels mean.
        reading: The offset of another tool's ids.
    """
    meaning = meaning or LabelOptions()
    reading = reading or MapReading()
    given = reading.model_dump(exclude_defaults=True) | meaning.model_dump(exclude_defaults=True)
    refuse_unused(given.keys() & {"radius", "ranked_ids", "more_labels"}, "on an estimate of areas")
    with open_strata(source, meaning.background, reading.id_offset) as strata:
        return estimate(strata, read_reference(sample, strata, meaning))
