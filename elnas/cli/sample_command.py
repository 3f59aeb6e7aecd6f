"""The `sample` command."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from elnas.cli.common import AsJson, Overwrite, output_option, print_result
from elnas.errors import ElnasError, Option, refuse_unused
from elnas.pipeline.areas import DEFAULT_POINTS, PointOptions, sample_map
from elnas.pipeline.engines import open_backend, with_probabilities
from elnas.pipeline.mapping import MaskOptions
from elnas.pipeline.proposals import PatchOptions, ProposalInputs, propose_patches
from elnas.progress import log
from elnas.report.sample_text import proposals_text, sample_text
from elnas.runtime.options import EngineOptions
from elnas.scene.opening import count_values
from elnas.scene.options import LabelOptions, ReadOptions

PATCHES = PatchOptions.model_config.get("title")
TRAINING = Option("for", "training")


def sample(
    source: Annotated[
        Path, typer.Argument(metavar="MAP", help="Any tool's class map; for training, the scene.")
    ],
    *,
    output: Annotated[Path, output_option("The file to fill in: .gpkg, .geojson or .csv.")],
    purpose: Annotated[
        Literal["areas", "training"],
        typer.Option("--for", help="Random points for evaluate --areas, or patches to label next."),
    ] = "areas",
    count: Annotated[
        int | None,
        typer.Option(
            "-n",
            "--count",
            show_default=f"{DEFAULT_POINTS} points, or 3 patches a class and at least 10",
            help="How many points or patches.",
        ),
    ] = None,
    engine: Annotated[
        Path | None,
        typer.Option(
            "--engine", "--model", help="The model: .trt, .onnx or .pt.", rich_help_panel=PATCHES
        ),
    ] = None,
    labels: Annotated[
        list[Path] | None,
        typer.Option(help="The labels so far, which the patches avoid.", rich_help_panel=PATCHES),
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    points: PointOptions,
    patches: PatchOptions,
    meaning: LabelOptions,
    masking: MaskOptions,
    running: EngineOptions,
    read: ReadOptions,
) -> None:
    """Draw random points to check a map with, or propose patches to label next."""
    if purpose == "areas":
        given = {name for name, value in (("engine", engine), ("labels", labels)) if value}
        for settings in (patches, meaning, masking, running, read):
            given |= settings.model_fields_set - PointOptions.model_fields.keys()
        refuse_unused(given, "on a map's random sample", instead=["pass ", TRAINING])
        drawn = sample_map(source, output, count, points, overwrite).model_dump()
        print_result(drawn, as_json, sample_text)
        next_step = f"run: elnas evaluate {source} {output} --areas"
    else:
        refuse_unused(points.model_fields_set & {"min_per_class"}, "with ", TRAINING)
        if engine is None:
            raise ElnasError(
                TRAINING, " needs the scene's model. Give it with ", Option("engine"), "."
            )
        first = labels[0] if labels else None
        more_labels = [*(labels or ())[1:], *(meaning.more_labels or ())]
        meaning = meaning.model_copy(update={"more_labels": more_labels})
        inputs = ProposalInputs(source, read, first, meaning, masking)
        with open_backend(with_probabilities(engine), running, count_values(source)) as backend:
            proposals = propose_patches(backend, inputs, output, count, patches, overwrite)
        print_result(proposals.model_dump(), as_json, proposals_text)
        next_step = f"add to your elnas run: --more-labels {output}"
    log.info(f"Wrote {output}. Fill in its field 'class' with names or ids, save, and {next_step}")
