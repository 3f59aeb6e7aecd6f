"""`profile`, `info`, `data` and `doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from elnas.cli.common import AsJson, Engine, Overwrite, Plot, print_json
from elnas.cli.tables import print_fields, print_table
from elnas.errors import ElnasError
from elnas.files import check_outputs
from elnas.pipeline.describe import describe, diagnose
from elnas.pipeline.engines import open_backend
from elnas.runtime.options import EngineOptions, Sensor
from elnas.runtime.profiling import Profile, profile_backend
from elnas.scene.datasets import SCENES, fetch_scene
from elnas.scene.options import ReadOptions
from elnas.scene.schema import MAX_COLS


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
        raise ElnasError("--line-rate needs the sensor's --width, or a --scene.")
    if plot:
        from elnas.report import charts

        check_outputs(charts.check_plot_name(plot), [engine], overwrite)
    with open_backend(engine, running) as backend:
        measured = profile_backend(backend, seconds, scene, read, width, sensor)
    if plot:
        charts.save(charts.profile(measured), plot)
    (print_json if as_json else _print_profile)(measured)


def _print_profile(measured: Profile) -> None:
    rows = [
        (
            t.tile,
            t.runs,
            *(f"{ms:.2f}" for ms in (t.p50_ms, t.p95_ms, t.p99_ms)),
            f"{t.pixels_per_second:,.0f}",
        )
        for t in measured.tiles
    ]
    print_table(("Tile", "Runs", "p50 ms", "p95 ms", "p99 ms", "Pixels a second, one lane"), rows)
    print_table(
        ("Stage", "Seconds a megapixel"),
        [(k, f"{v:.3f}") for k, v in measured.stage_seconds.items()],
    )
    slowest = sorted(measured.layer_ms.items(), key=lambda item: -item[1])[:10]
    print_table(("Slowest layers", "ms a tile"), [(name[:60], f"{ms:.3f}") for name, ms in slowest])
    print_fields(
        measured.model_dump(exclude={"format", "version", "tiles", "stage_seconds", "layer_ms"})
    )
    if replay := measured.sensor:
        verb = "keeps up" if replay.keeps_up else "does not keep up"
        print(f"\nThe device {verb}: it can take {replay.margin:.2f} times the sensor's rate.")


def info(
    file: Annotated[Path, typer.Argument(help="A scene, labels, split, genotype or model.")],
    *,
    class_field: Annotated[
        str | None, typer.Option(help="The GeoJSON property of the class.")
    ] = None,
    as_json: AsJson = False,
    read: ReadOptions,
) -> None:
    """Say what a file holds."""
    (print_json if as_json else print_fields)(describe(file, read, class_field))


def data(
    name: Annotated[
        str | None, typer.Argument(help="Without a name, the scenes are listed.")
    ] = None,
    folder: Annotated[Path | None, typer.Argument(help="Default: the scene's name.")] = None,
    *,
    mirror: Annotated[str | None, typer.Option(help="An address that has the same files.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Fetch a public scene with its labels and class names."""
    if name is None:
        return (print_json if as_json else print_fields)({k: s.credit for k, s in SCENES.items()})
    paths = fetch_scene(name, folder or Path(name), mirror, overwrite)
    files = dict(zip(("scene", "labels", "class_names"), paths, strict=True))
    (print_json if as_json else print_fields)({**files, "credit": SCENES[name].credit})


def doctor(*, as_json: AsJson = False) -> None:
    """Say what this machine can run, and what is missing."""
    found = diagnose()
    if as_json:
        return print_json(found)
    print_fields({**found, "advice": None})
    for advice in found["advice"]:
        print(f"\n{advice}")
