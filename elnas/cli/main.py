"""The `elnas` command."""

from elnas.cli import judge, learn, look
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
