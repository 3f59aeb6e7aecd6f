"""`infer`, also installed as `elnas-infer`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from elnas.cli.common import (
    AsJson,
    Engine,
    Overwrite,
    make_app,
    output_option,
    print_json,
)
from elnas.errors import ElnasError, Option, refuse_unused
from elnas.pipeline.batch.jobs import Mapped
from elnas.pipeline.batch.options import InferOptions
from elnas.pipeline.engines import open_backend
from elnas.pipeline.infer import infer as infer_files
from elnas.pipeline.output.claims import read_summary
from elnas.pipeline.output.map_files import OutputOptions
from elnas.pipeline.output.mqtt.options import MqttOptions
from elnas.pipeline.output.object_files import check_object_options
from elnas.pipeline.output.record_files import STDERR
from elnas.pipeline.signals import HangupHandler
from elnas.report.text import cover_text
from elnas.runtime.mapper import Mapper
from elnas.runtime.mapping.summary import total_cover
from elnas.runtime.options import Sensor, WatchOptions

LIVE = Sensor.model_config.get("title")


def infer(
    scenes: Annotated[
        list[Path],
        typer.Argument(help="Cubes, a folder or a CSV list of them, or - for raw lines on stdin."),
    ],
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
    sensor: Sensor,
    watching: WatchOptions,
    publishing: MqttOptions,
    options: InferOptions,
) -> None:
    """Map scenes, or a stream of sensor lines."""
    if header or Path("-") in scenes:
        from elnas.pipeline.live import infer_stream

        if header is None or scenes != [Path("-")]:
            raise ElnasError("A stream is given as: elnas infer - --header capture.hdr")
        if as_json or options.outputs != OutputOptions(confidence=options.outputs.confidence):
            raise ElnasError(
                "A stream gives class lines on stdout, with ",
                Option("confidence"),
                " also theirs. ",
                Option("output"),
                " records them, and ",
                Option("status"),
                " reports on them.",
            )
        on_grid = {
            "mask": options.masking.mask,
            "zones": options.object_files.zones,
            "mosaic": options.mosaic,
        }
        if given := [name for name, value in on_grid.items() if value]:
            raise ElnasError(
                Option(given[0]), " lies on a scene's grid; a stream has none. Leave it out."
            )
        objects = options.object_files.objects
        has_objects = bool(objects or publishing.mqtt)
        check_object_options(options.joining, has_objects, has_zones=False, is_stream=True)
        if not (status or publishing.mqtt) and "status_seconds" in watching.model_fields_set:
            status = STDERR
        with (
            HangupHandler() as hangups,
            open_backend(engine, options.running) as backend,
            Mapper(backend, options.mapping) as mapper,
        ):
            pipes = sys.stdin.buffer, sys.stdout.buffer
            infer_stream(
                mapper,
                header,
                *pipes,
                output,
                options.read,
                sensor,
                gap_seconds,
                overwrite,
                confidence=options.outputs.confidence,
                objects=objects,
                joining=options.joining,
                status=status,
                watching=watching,
                publishing=publishing,
                engine=engine,
                running=options.running,
                hangups=hangups,
            )
        return
    live = (
        watching.model_fields_set | publishing.model_fields_set | ({"status"} if status else set())
    )
    refuse_unused(live, "on files; it is for a stream's lines")
    results = infer_files(scenes, engine, output, overwrite=overwrite, **dict(options))
    _report(results, options.mosaic, as_json)


def _report(results: list[Mapped], mosaic: Path | None, as_json: bool) -> None:
    """Print the outcomes, or a batch's totals. Raise if any scene has failed."""
    summaries = [result.summary for result in results if result.summary]
    total = None
    if len(summaries) == len(results) and (mosaic or len(results) > 1):
        total = read_summary(mosaic).classes if mosaic else total_cover(summaries)
    if as_json:
        maps = [result._asdict() for result in results]
        print_json({"maps": maps, "total": total} if total else {"maps": maps})
    elif total:
        print(cover_text([item.model_dump() for item in total]))
    if len(results) == 1 and (error := results[0].error):
        raise ElnasError(error)
    failures = [
        f"\n  {result.error}"
        if str(result.scene) in result.error
        else f"\n  {result.scene}: {result.error}"
        for result in results
        if result.error
    ]
    if failures:
        raise ElnasError(f"{len(failures)} of {len(results)} scenes failed:", *failures)


def main() -> None:
    """Run `elnas-infer`, which loads none of the other commands."""
    make_app(infer)(prog_name="elnas-infer")
