"""How settings become options."""

from pathlib import Path

from typer.testing import CliRunner

from elnas.cli.common import make_app
from elnas.records import Frozen


class Inner(Frozen):
    size: int = 3
    fast: bool = False
    careful: bool = True
    file: Path | None = None


class Outer(Frozen):
    first: Inner = Inner()
    second: Inner = Inner()


def settings_of(command_line):
    received = []

    def command(*, settings: Inner) -> None:
        received.append(settings)

    CliRunner().invoke(make_app(command), command_line.split(), catch_exceptions=False)
    return received[0]


def test_settings_know_which_options_were_typed_even_at_their_defaults():
    assert settings_of("--fast").model_fields_set == {"fast"}
    typed = settings_of("--size 3 --careful")
    assert typed == Inner()
    assert typed.model_fields_set == {"size", "careful"}


def test_absolute_paths_do_not_make_defaults_count_as_given():
    made = Outer(first=Inner(file="a")).absolute()
    assert made.first.file == Path("a").absolute()
    assert made.model_fields_set == {"first"}
    assert made.first.model_fields_set == {"file"}
