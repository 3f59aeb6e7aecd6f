"""Which options `--help` shows, and where the others are listed by `--help-all`.

An option is listed in the panel that its settings' title names, unless a table here moves it.
"""

import copy
from inspect import Parameter
from typing import Annotated, get_args

from typer.models import OptionInfo

SHORT_HELP = {  # any other command shows all its options
    "label": "output no_browser port class_names background dark white run_options overwrite",
    "run": "output class_field class_names background more_labels split folds radius effort "
    "tolerance max_params model dark white seed overwrite as_json",
    "search": "output class_field class_names background split radius effort tolerance max_params "
    "plot seed overwrite",
    "train": "output genotype start class_field class_names background split effort seed overwrite "
    "as_json",
    "infer": "engine output mosaic header confidence png unknown mask objects dark white device "
    "overwrite as_json",
}
PAPER_SWITCHES = (
    "preset",
    "ops",
    "node_width",
    "skip_rule",
    "greedy",
    "generalisation_loss",
    "beta_decay",
    "batch_growth",
    "bilevel",
)
PAPER_PANEL = "The EL-NAS paper's switches, for ablations"
MORE_PANEL = "More options"


def arrange(command: str, parameters: list[Parameter]) -> list[Parameter]:
    """Return the parameters in the help's order, with the rarely needed options hidden."""
    if command not in SHORT_HELP:
        return parameters
    shown = SHORT_HELP[command].split()

    def rank(parameter: Parameter) -> int:
        name = parameter.name
        return shown.index(name) if name in shown else len(shown) + (name in PAPER_SWITCHES)

    placed = []
    for parameter in sorted(parameters, key=rank):
        kind, option = get_args(parameter.annotation)
        if isinstance(option, OptionInfo):
            option = copy.copy(option)  # other commands share it
            option.hidden = parameter.name not in shown
            panel = PAPER_PANEL if parameter.name in PAPER_SWITCHES else option.rich_help_panel
            option.rich_help_panel = (panel or MORE_PANEL) if option.hidden else None
        placed.append(parameter.replace(annotation=Annotated[kind, option]))
    return placed
