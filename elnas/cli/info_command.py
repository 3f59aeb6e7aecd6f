"""The `info` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from elnas.cli.common import AsJson, Overwrite, print_json
from elnas.cli.printing import print_fields
from elnas.errors import ElnasError
from elnas.network.genotype import Genotype
from elnas.pipeline.describe import describe, genotype_in
from elnas.pipeline.output.claims import claim_outputs
from elnas.report.cell_text import cells_text
from elnas.scene.options import ReadOptions

# By the field that holds them: the cells, which are printed as sums, and what only a program reads.
UNPRINTED = {"": {"cells", "genotype"}, "scenes": {"places", "fingerprint", "spectra"}}
# These place a scene or pick out its values, so four digits would not do.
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
        Path | None, typer.Option(help="Draw a genotype's cells: .png, .svg or .pdf.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    read: ReadOptions,
) -> None:
    """Say what a file holds."""
    facts = describe(file, read, class_field, layer, join)
    genotype = genotype_in(facts)
    if plot:
        _plot_cells(file, genotype, plot, overwrite)
    if as_json:
        print_json(facts)
        return
    print_fields(_readable(facts))
    if genotype:
        print(cells_text(genotype))


def _plot_cells(file: Path, genotype: Genotype | None, plot: Path, overwrite: bool) -> None:
    if genotype is None:
        raise ElnasError(
            f"--plot draws a network's cells, and {file} holds none. "
            "Give the genotype.json or the model.pt of a run."
        )
    from elnas.report import charts, search_charts

    with claim_outputs(charts.check_plot_name(plot), [file], overwrite):
        charts.save(search_charts.cells(genotype), plot)


def _readable(value: Any, name: str = "") -> Any:
    """Return the facts, or the one of this name, without what only a program reads."""
    if isinstance(value, list):
        return [_readable(item, name) for item in value]
    if isinstance(value, dict):
        hidden = UNPRINTED.get(name, ())
        return {key: _readable(part, key) for key, part in value.items() if key not in hidden}
    if isinstance(value, float) and name in PRECISE:
        return f"{value:.9g}"
    return value
