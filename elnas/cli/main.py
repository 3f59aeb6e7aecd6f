"""The `elnas` program."""

from elnas.cli.audit_command import audit
from elnas.cli.common import make_app
from elnas.cli.compare_command import compare
from elnas.cli.data_command import data
from elnas.cli.doctor_command import doctor
from elnas.cli.evaluate_command import evaluate
from elnas.cli.export_command import export
from elnas.cli.infer_command import infer
from elnas.cli.info_command import info
from elnas.cli.profile_command import profile
from elnas.cli.run_command import run
from elnas.cli.sample_command import sample
from elnas.cli.search_command import search
from elnas.cli.split_command import split
from elnas.cli.train_command import train

app = make_app(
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
