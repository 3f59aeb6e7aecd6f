"""The `elnas` program."""

from elnas.cli.common import make_app
from elnas.cli.export_command import export
from elnas.cli.infer_command import infer
from elnas.cli.info_commands import data, doctor, info
from elnas.cli.label_command import label
from elnas.cli.profile_command import profile
from elnas.cli.sample_command import sample
from elnas.cli.scoring_commands import audit, compare, evaluate, split
from elnas.cli.training_commands import run, search, train

app = make_app(
    label,
    run,
    search,
    train,
    export,
    infer,
    split,
    audit,
    evaluate,
    compare,
    sample,
    profile,
    info,
    data,
    doctor,
    description="Hyperspectral classification for embedded GPUs.",
)


def main() -> None:
    """Run the command that the command line names."""
    app(prog_name="elnas")
