"""The `elnas` command."""

from elnas.cli import evaluate as judge
from elnas.cli import info as look
from elnas.cli import run as learn
from elnas.cli.common import make_app
from elnas.cli.export import export
from elnas.cli.infer import infer

app = make_app(
    *(learn.run, learn.search, learn.train, export, infer),
    *(judge.split, judge.audit, judge.evaluate, judge.compare),
    *(look.profile, look.info, look.data, look.doctor),
    description="Hyperspectral classification for embedded GPUs.",
)


def main() -> None:
    app(prog_name="elnas")
