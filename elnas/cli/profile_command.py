"""The `profile` command."""

from pathlib import Path
from typing import Annotated

import typer

from elnas.cli.common import AsJson, Engine, Overwrite, Plot, print_result
from elnas.errors import ElnasError, Option, refuse_unused
from elnas.pipeline.engines import open_backend
from elnas.pipeline.output.claims import claim_outputs, files_of
from elnas.report.text import fields_text, paragraphs, table_text
from elnas.runtime.options import EngineOptions, Sensor
from elnas.runtime.profiling import Profile, profile_backend
from elnas.scene.options import ReadOptions
from elnas.scene.schema import MAX_COLS

SHOWN_LAYERS = 10
LONGEST_LAYER_NAME = 60


def profile(
    *,
    engine: Engine,
    scene: Annotated[Path | None, typer.Option(help="Time this file, not a synthetic one.")] = None,
    width: Annotated[
        int | None, typer.Option(min=1, max=MAX_COLS, help="The sensor's pixels a line.")
    ] = None,
    seconds: Annotated[float, typer.Option(min=0, max=3600, help="For each measurement.")] = 1.0,
    plot: Plot = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    sensor: Sensor,
    running: EngineOptions,
    read: ReadOptions,
) -> None:
    """Measure a model on this device, and say whether it keeps up with a sensor."""
    if sensor.line_rate and not (width or scene):
        raise ElnasError(
            Option("line_rate"), " needs ", Option("width"), " or ", Option("scene"), "."
        )
    if scene is None:
        refuse_unused(read.model_fields_set, "without ", Option("scene"))
    outputs = []
    if plot:
        from elnas.report import charts

        outputs = charts.check_plot_name(plot)
    with claim_outputs(outputs, files_of(engine, scene, *read.references), overwrite):
        with open_backend(engine, running) as backend:
            measured = profile_backend(backend, seconds, scene, read, width, sensor)
        if plot:
            charts.save(charts.profile(measured), plot)
    print_result(measured, as_json, _profile_text)


def _profile_text(measured: Profile) -> str:
    tiles = [
        (
            timing.tile,
            timing.runs,
            f"{timing.p50_ms:.2f}",
            f"{timing.p95_ms:.2f}",
            f"{timing.p99_ms:.2f}",
            f"{timing.pixels_per_second:,.0f}",
        )
        for timing in measured.tiles
    ]
    header = ("Tile", "Runs", "p50 ms", "p95 ms", "p99 ms", "Pixels a second, one worker")
    stages = [(stage, f"{seconds:.3f}") for stage, seconds in measured.stage_seconds.items()]
    slowest = sorted(measured.layer_ms.items(), key=lambda item: -item[1])[:SHOWN_LAYERS]
    layers = [(name[:LONGEST_LAYER_NAME], f"{ms:.3f}") for name, ms in slowest]
    rest = measured.model_dump(exclude={"format", "version", "tiles", "stage_seconds", "layer_ms"})
    verdict = ""
    if replay := measured.sensor:
        verb = "keeps up" if replay.keeps_up else "does not keep up"
        verdict = f"The device {verb}: it can take {replay.margin:.2f} times the sensor's rate."
    return paragraphs(
        table_text(header, tiles),
        table_text(("Stage", "Seconds a megapixel"), stages),
        table_text(("Slowest layers", "ms a tile"), layers),
        fields_text(rest),
        verdict,
    )
