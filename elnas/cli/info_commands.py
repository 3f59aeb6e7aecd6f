"""The commands that look things up: `info`, `data` and `doctor`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from elnas.cli.common import AsJson, Overwrite, print_json, print_result
from elnas.errors import ElnasError, Option
from elnas.pipeline.describe import describe, diagnose, genotype_in
from elnas.pipeline.output.claims import claim_outputs
from elnas.pipeline.trial import try_model
from elnas.report.cell_text import cells_text
from elnas.report.text import Metrics, fields_text, paragraphs
from elnas.scene.datasets import SCENES, fetch_scene
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.opening import input_files, open_raster
from elnas.scene.options import ReadOptions

# By the field that holds them: the cells, which are printed as sums, and fields meant for programs.
UNPRINTED = {"": {"cells", "genotype"}, "scenes": {"places", "fingerprint", "spectra"}}
# Coordinates and special values, which need more than four digits.
PRECISE = {"transform", "footprint", "nodata", "scale", "from_nm", "to_nm"}


def info(
    file: Annotated[Path, typer.Argument(help="A scene, labels, split, genotype or model.")],
    *,
    class_field: Annotated[
        str | None, typer.Option(help="The field or column that holds the class.")
    ] = None,
    layer: Annotated[str | None, typer.Option(help="The layer of a GeoPackage.")] = None,
    join: Annotated[Path | None, typer.Option(help="A CSV that holds the classes.")] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw a scene, or a genotype's cells: .png, .svg or .pdf.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    read: ReadOptions,
) -> None:
    """Say what a file holds."""
    facts = describe(file, read, class_field, layer, join)
    genotype = genotype_in(facts)
    if plot:
        _plot(file, facts, read, plot, overwrite)
    if as_json:
        print_json(facts)
        return
    print(fields_text(_readable(facts)))
    if genotype:
        print(cells_text(genotype))


def _plot(file: Path, facts: Metrics, read: ReadOptions, plot: Path, overwrite: bool) -> None:
    """Draw a raster's quicklook, or a network's cells."""
    genotype = genotype_in(facts)
    if genotype is None and facts["kind"] in ("model", "drawn labels"):
        raise ElnasError(
            Option("plot"),
            f" draws a raster or a network's cells, and {file} holds neither. Give a scene, or the "
            "genotype.json or the model.pt of a run.",
        )
    from elnas.report import charts, quicklook, search_charts

    inputs = [path for source in (file, *read.references) for path in input_files(source)]
    with claim_outputs(charts.check_plot_name(plot), inputs, overwrite):
        if genotype:
            charts.save(search_charts.cells(genotype), plot)
            return
        with open_raster(file, OpenHints("any", options=read)) as scene:
            charts.save(quicklook.quicklook_figure(scene, read), plot)


def _readable(value: Any, name: str = "") -> Any:
    """Return the facts, or the one of this name, without the fields meant for programs."""
    if isinstance(value, list):
        return [_readable(item, name) for item in value]
    if isinstance(value, dict):
        hidden = UNPRINTED.get(name, ())
        return {key: _readable(part, key) for key, part in value.items() if key not in hidden}
    if isinstance(value, float) and name in PRECISE:
        return f"{value:.9g}"
    return value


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
    facts: dict[str, object] = {key: known.credit for key, known in SCENES.items()}
    if name is not None:
        scene, labels, class_names = fetch_scene(name, folder or Path(name), mirror, overwrite)
        credit = SCENES[name].credit
        facts = {"scene": scene, "labels": labels, "class_names": class_names, "credit": credit}
    print_result(facts, as_json, fields_text)


def doctor(
    *,
    engine: Annotated[
        Path | None,
        typer.Option(help="Also build, check, map and profile this model, for a bug report."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say what this machine can run, and what is missing."""
    trial = try_model(engine) if engine else {}  # first, since `diagnose` starts CUDA
    print_result(diagnose() | trial, as_json, _doctor_text)
    if failed := [step["name"] for step in trial.get("steps", []) if step["status"] == "failed"]:
        raise ElnasError(f"These steps failed: {', '.join(failed)}. The report says why.")


def _doctor_text(report: Metrics) -> str:
    system = {k: v for k, v in report.items() if k not in ("advice", "model", "steps", "ok")}
    return paragraphs(
        fields_text(system), *map(_step_text, report.get("steps", [])), *report["advice"]
    )


def _step_text(step: Metrics) -> str:
    title = f"{step['name']}: {step['status']}, {step['seconds']:.1f} s"
    details = fields_text({"reason": step["reason"], **(step["result"] or {})}, "  ")
    return "\n".join(filter(None, [title, details, step["traceback"]]))
