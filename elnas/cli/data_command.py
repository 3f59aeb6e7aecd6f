"""The `data` command."""

from pathlib import Path
from typing import Annotated

import typer

from elnas.cli.common import AsJson, Overwrite, print_json
from elnas.cli.printing import print_fields
from elnas.scene.datasets import SCENES, fetch_scene


def data(
    name: Annotated[
        str | None, typer.Argument(help="Without a name, the scenes are listed.")
    ] = None,
    folder: Annotated[Path | None, typer.Argument(help="Default: the scene's name.")] = None,
    *,
    mirror: Annotated[
        str | None, typer.Option(help="An address or a folder that has the same files.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Fetch a public scene with its labels and class names."""
    facts: dict[str, object]
    if name is None:
        facts = {key: known.credit for key, known in SCENES.items()}
    else:
        scene, labels, class_names = fetch_scene(name, folder or Path(name), mirror, overwrite)
        facts = {
            "scene": scene,
            "labels": labels,
            "class_names": class_names,
            "credit": SCENES[name].credit,
        }
    if as_json:
        print_json(facts)
    else:
        print_fields(facts)
