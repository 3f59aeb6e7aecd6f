"""The `info` command."""

from pathlib import Path
from typing import Annotated

import typer

from elnas.cli.common import AsJson, print_json
from elnas.cli.tables import print_fields
from elnas.pipeline.describe import describe
from elnas.scene.options import ReadOptions


def info(
    file: Annotated[Path, typer.Argument(help="A scene, labels, split, genotype or model.")],
    *,
    class_field: Annotated[
        str | None, typer.Option(help="The field or column that holds the class.")
    ] = None,
    layer: Annotated[str | None, typer.Option(help="The layer of a GeoPackage.")] = None,
    join: Annotated[Path | None, typer.Option(help="A CSV that holds the classes.")] = None,
    as_json: AsJson = False,
    read: ReadOptions,
) -> None:
    """Say what a file holds."""
    facts = describe(file, read, class_field, layer, join)
    if as_json:
        print_json(facts)
    else:
        print_fields(facts)
