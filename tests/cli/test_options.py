"""How settings become options."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

import elnas
from elnas.cli import panels
from elnas.cli.common import make_app
from elnas.cli.main import app
from elnas.records import Frozen
from tests.helpers import refused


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


@pytest.mark.parametrize("program", ["main", "infer_command", "export_command"])
def test_every_program_tells_its_version(program):
    command = [sys.executable, "-c", f"from elnas.cli.{program} import main; main()", "--version"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == f"elnas {elnas.__version__}\n"


def help_of(command, flag="--help", columns=200):
    result = CliRunner().invoke(app, [command, flag], env={"COLUMNS": str(columns)})
    assert result.exit_code == 0
    return re.sub(r"\x1b\[[\d;]*m", "", result.stdout)


def panels_of(command, flag="--help"):
    """The options in each panel of a command's help, in the order shown."""
    found = re.findall(r"╭─ (.*?) ─+╮\n(.*?)╰", help_of(command, flag), re.DOTALL)
    return {title: re.findall(r"^│ [* ]*--([\w-]+)", body, re.MULTILINE) for title, body in found}


@pytest.mark.parametrize("command", panels.SHORT_HELP)
def test_the_short_help_fits_a_screen_and_the_long_one_has_every_option(command):
    assert len(help_of(command, columns=100).splitlines()) <= 45
    short = panels_of(command)
    assert list(short) == ["Arguments", "Options"]
    assert short["Options"][-2:] == ["help-all", "help"]
    assert len(short["Options"]) == len(panels.SHORT_HELP[command].split()) + 2
    listed = {f"--{name}" for panel in panels_of(command, "--help-all").values() for name in panel}
    parameters = get_command(app).commands[command].params
    assert listed == {"--help", *(flag for p in parameters for flag in p.opts if flag[:2] == "--")}


def test_the_papers_switches_come_last_and_only_on_request():
    assert "--bilevel" not in help_of("run")
    title, options = panels_of("run", "--help-all").popitem()
    assert "paper" in title
    assert "bilevel" in options


def test_hiding_an_option_for_one_command_leaves_it_in_the_others():
    assert "--scale" not in help_of("run")
    assert "--scale" in help_of("export")


def test_profile_refuses_reading_options_without_a_scene(toy):
    assert "--scale has no effect" in refused("profile --engine model.onnx --scale 2")
