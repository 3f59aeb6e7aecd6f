"""`export`, also installed as `elnas-export`."""

from pathlib import Path
from typing import Annotated

import typer

from elnas.cli.common import AsJson, Overwrite, make_app, output_option, print_json
from elnas.errors import ElnasError, Option
from elnas.pipeline.export import export_model
from elnas.pipeline.output.reference_vectors import INDEX
from elnas.progress import log
from elnas.report.text import percent, table_text
from elnas.runtime.model.card import Precision
from elnas.scene.options import ReadOptions

SCENE_HELP = "Real pixels for the checks. Without it, an .onnx file is checked on synthetic ones."
VECTORS_HELP = "Also write a raw input and its expected outputs, for C++, Triton or trtexec."


def export(
    model: Annotated[Path, typer.Argument(help="A .pt model, or an .onnx file.")],
    *,
    output: Annotated[Path | None, output_option("An .onnx file, or a .trt engine.")] = None,
    fp16: Annotated[bool, typer.Option("--fp16", help="FP16 after the front end.")] = False,
    int8: Annotated[bool, typer.Option("--int8", help="INT8, meant for TensorRT.")] = False,
    scene: Annotated[Path | None, typer.Option(help=SCENE_HELP)] = None,
    test_vectors: Annotated[Path | None, typer.Option(metavar="DIR", help=VECTORS_HELP)] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    read: ReadOptions,
) -> None:
    """Write a checked ONNX file and, where TensorRT is installed, an engine."""
    if fp16 and int8:
        raise ElnasError("Give ", Option("fp16"), " or ", Option("int8"), ", not both.")
    precision: Precision | None = "fp16" if fp16 else "int8" if int8 else None
    done = export_model(model, output, precision, scene, read, overwrite, test_vectors)
    if as_json:
        print_json(done._asdict())
    elif found := done.agreement:
        total = (f"all {found.pixels:,} {done.checked_on}", found.overall)
        rows = [*found.per_class.items(), total]
        print(table_text(("Class", "Agreement, %"), [(key, percent(share)) for key, share in rows]))
    log.info(
        f"The model is {done.onnx}" + (f", and its engine {done.engine}." if done.engine else ".")
    )
    if done.test_vectors:
        log.info(f"The test vectors are in {done.test_vectors}; {INDEX} describes them.")


def main() -> None:
    """Run `elnas-export`."""
    make_app(export)(prog_name="elnas-export")
