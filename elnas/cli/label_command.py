"""`elnas label`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from elnas.cli.common import output_option
from elnas.errors import ElnasError, Option
from elnas.scene.options import LabelOptions, ReadOptions, SensorOptions


def label(
    scene: Annotated[
        Path,
        typer.Argument(metavar="SCENE", help="A cube, FILE:NAME for a variable, or a CSV list."),
    ],
    labels: Annotated[
        Path | None, typer.Argument(help="Labels to start from, in any form that run takes.")
    ] = None,
    *,
    output: Annotated[
        Path,
        output_option("The labels: a .tif, or a .csv for a list. Earlier work in it is continued."),
    ],
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the page's address, as over SSH.")
    ] = False,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, show_default="8750, or the next free", help="On 127.0.0.1."),
    ] = None,
    run_options: Annotated[
        str, typer.Option(help='More options for the Train button\'s elnas run: "--radius 2".')
    ] = "",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Start again, and replace the output.")
    ] = False,
    read: ReadOptions,
    sensor: SensorOptions,
    meaning: LabelOptions,
) -> None:
    """Paint labels in a browser, with a live preview, and train on them."""
    from elnas.labelling.server import serve
    from elnas.labelling.workspace import LabelJob

    try:
        run_arguments = shlex.split(run_options)
    except ValueError as error:
        raise ElnasError(Option("run_options"), f" cannot be split into words: {error}.") from error
    job = LabelJob(scene, output, labels, read, meaning, sensor, run_arguments, overwrite)
    serve(job, port, open_browser=not no_browser)
