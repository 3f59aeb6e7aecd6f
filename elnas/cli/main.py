"""The `elnas` command."""

from importlib import import_module
from importlib.util import find_spec

from elnas.cli.common import make_app

COMMANDS = "run search train export infer split audit evaluate compare profile info data doctor"

app = make_app(
    *(
        getattr(import_module(f"elnas.cli.{name}"), name)
        for name in COMMANDS.split()
        if find_spec(f"elnas.cli.{name}")
    ),
    description="Hyperspectral classification for embedded GPUs.",
)


def main() -> None:
    app(prog_name="elnas")
