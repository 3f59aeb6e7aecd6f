"""`infer`, also installed as `elnas-infer`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from elnas.cli.common import AsJson, Engine, Overwrite, make_app, output_option
from elnas.cli.printing import print_json
from elnas.errors import ElnasError, refuse_unused
from elnas.pipeline.engines import open_backend
from elnas.pipeline.infer import OutputOptions
from elnas.pipeline.infer import infer as infer_files
from elnas.pipeline.mapping import MaskOptions
from elnas.pipeline.output.object_files import ObjectFiles
from elnas.pipeline.output.record_files import STDERR
from elnas.pipeline.signals import HangupHandler
from elnas.pipeline.workers import WorkerOptions
from elnas.runtime.mapper import Mapper
from elnas.runtime.objects.options import ObjectOptions
from elnas.runtime.options import EngineOptions, MapOptions, Sensor, WatchOptions
from elnas.scene.options import ReadOptions

LIVE = Sensor.model_config.get("title")


def infer(
    scenes: Annotated[list[Path], typer.Argument(help="Cubes, or - for raw lines on stdin.")],
    *,
    engine: Engine,
    output: Annotated[
        Path | None, output_option("The map, or a folder for several. Default: SCENE.map.tif here.")
    ] = None,
    header: Annotated[
        Path | None,
        typer.Option(help="The ENVI header of the lines on stdin.", rich_help_panel=LIVE),
    ] = None,
    gap_seconds: Annotated[
        float | None,
        typer.Option(
            min=0.001, help="A pause this long is a gap in the recording.", rich_help_panel=LIVE
        ),
    ] = None,
    status: Annotated[
        Path | None,
        typer.Option(
            help="Write status records to this .jsonl; - is stderr.", rich_help_panel=LIVE
        ),
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    outputs: OutputOptions,
    mapping: MapOptions,
    masking: MaskOptions,
    object_files: ObjectFiles,
    joining: ObjectOptions,
    running: EngineOptions,
    read: ReadOptions,
    sensor: Sensor,
    watching: WatchOptions,
    pool: WorkerOptions,
) -> None:
    """Map scenes, or a stream of sensor lines."""
    if header or Path("-") in scenes:
        from elnas.pipeline.live import infer_stream

        if header is None or scenes != [Path("-")]:
            raise ElnasError("A stream is given as: elnas infer - --header capture.hdr")
        if as_json or outputs != OutputOptions(confidence=outputs.confidence):
            raise ElnasError(
                "A stream gives class lines on stdout, with --confidence also theirs. -o records "
                "them, and --status reports on them."
            )
        on_grid = (masking.model_fields_set | object_files.model_fields_set) & {"mask", "zones"}
        refuse_unused(on_grid, "on a stream, which has no grid")
        object_files.check(joining, is_stream=True)
        if status is None and "status_seconds" in watching.model_fields_set:
            status = STDERR
        with (
            HangupHandler() as hangups,
            open_backend(engine, running) as backend,
            Mapper(backend, mapping) as mapper,
        ):
            pipes = sys.stdin.buffer, sys.stdout.buffer
            infer_stream(
                mapper,
                header,
                *pipes,
                output,
                read,
                sensor,
                gap_seconds,
                overwrite,
                confidence=outputs.confidence,
                objects=object_files.objects,
                joining=joining,
                status=status,
                watching=watching,
                engine=engine,
                running=running,
                hangups=hangups,
            )
        return
    if status or watching.model_fields_set:
        raise ElnasError("--status, --status-seconds and --ignore-faults are for a stream's lines.")
    results = infer_files(
        scenes,
        engine,
        output,
        read=read,
        running=running,
        mapping=mapping,
        masking=masking,
        outputs=outputs,
        workers=pool,
        overwrite=overwrite,
        object_files=object_files,
        joining=joining,
    )
    if as_json:
        print_json({"maps": [result._asdict() for result in results]})
    if len(results) == 1 and (error := results[0].error):
        raise ElnasError(error)
    if failures := [f"\n  {result.scene}: {result.error}" for result in results if result.error]:
        raise ElnasError(f"{len(failures)} of {len(results)} scenes failed:", *failures)


def main() -> None:
    """Run `elnas-infer`, which loads none of the other commands."""
    make_app(infer)(prog_name="elnas-infer")
