"""The `elnas` program."""

from elnas.cli.audit import audit
from elnas.cli.common import make_app
from elnas.cli.compare import compare
from elnas.cli.data import data
from elnas.cli.doctor import doctor
from elnas.cli.evaluate import evaluate
from elnas.cli.export import export
from elnas.cli.infer import infer
from elnas.cli.info import info
from elnas.cli.profile import profile
from elnas.cli.run import run
from elnas.cli.sample import sample
from elnas.cli.search import search
from elnas.cli.split import split
from elnas.cli.train import train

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
