"""`export`, also installed as `elnas-export`."""

from pathlib import Path
from typing import Annotated

import typer

from elnas.cli.common import AsJson, Overwrite, make_app, output_option, print_json
from elnas.cli.tables import print_table
from elnas.errors import ElnasError
from elnas.pipeline.export import export_model
from elnas.progress import log
from elnas.report.text import percent
from elnas.scene.options import ReadOptions


def export(
    model: Annotated[Path, typer.Argument(help="A .pt model, or an .onnx file.")],
    *,
    output: Annotated[Path | None, output_option("An .onnx file, or a .trt engine.")] = None,
    fp16: Annotated[bool, typer.Option("--fp16", help="FP16 after the front end.")] = False,
    int8: Annotated[bool, typer.Option("--int8", help="INT8, meant for TensorRT.")] = False,
    scene: Annotated[Path | None, typer.Option(help="More real pixels for the checks.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    read: ReadOptions,
) -> None:
    """Write a checked ONNX file and, where TensorRT is installed, an engine."""
    if fp16 and int8:
        raise ElnasError("Give --fp16 or --int8, not both.")
    done = export_model(
        model, output, "fp16" if fp16 else "int8" if int8 else None, scene, read, overwrite
    )
    if as_json:
        print_json(done._asdict())
    elif found := done.agreement:
        rows = [*found.per_class.items(), (f"all {found.pixels:,} pixels", found.overall)]
        print_table(("Class", "Agreement, %"), [(key, percent(share)) for key, share in rows])
    log.info(
        f"The model is {done.onnx}" + (f", and its engine {done.engine}." if done.engine else ".")
    )


def main() -> None:
    """Run `elnas-export`."""
    make_app(export)(prog_name="elnas-export")
