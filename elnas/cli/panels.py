"""Where each option stands in `--help`.

An option that comes from settings stands in the panel that the settings' title names. The tables
here lift the most needed options to the top, and put the paper's switches last.
"""

MOST_NEEDED = {
    "run": (
        "output",
        "class_field",
        "class_names",
        "background",
        "radius",
        "effort",
        "folds",
        "split",
        "model",
        "overwrite",
    ),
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


def panel_of(command: str, option: str, own_panel: str | None) -> str | None:
    """The title of the option's panel, or None for the first panel.

    `own_panel` is the title that the option's settings or its declaration give it.
    """
    if option in MOST_NEEDED.get(command, ()):
        return None
    if option in PAPER_SWITCHES:
        return PAPER_PANEL
    if own_panel is None and command in MOST_NEEDED:
        return MORE_PANEL
    return own_panel


def rank_of(command: str, option: str) -> int:
    """A sort key for the command's options. Those of equal rank keep their declared order."""
    first = MOST_NEEDED.get(command, ())
    if option in first:
        return first.index(option)
    if option in PAPER_SWITCHES:
        return len(first) + 1
    return len(first)
