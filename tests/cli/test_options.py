"""How settings become options."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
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


@pytest.mark.parametrize("program", ["main", "infer", "export"])
def test_every_program_tells_its_version(program):
    command = [sys.executable, "-c", f"from elnas.cli.{program} import main; main()", "--version"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == f"elnas {elnas.__version__}\n"


def panels_of(command):
    """The options in each panel of a command's help, in the order shown."""
    text = CliRunner().invoke(app, [command, "--help"], env={"COLUMNS": "200"}).stdout
    text = re.sub(r"\x1b\[[\d;]*m", "", text)
    found = re.findall(r"╭─ (.*?) ─+╮\n(.*?)╰", text, re.DOTALL)
    return {title: re.findall(r"^│ [* ]*--([\w-]+)", body, re.MULTILINE) for title, body in found}


def test_the_help_of_run_leads_with_ten_options_and_ends_with_the_papers():
    shown = panels_of("run")
    assert list(shown)[:2] == ["Arguments", "Options"]
    assert shown["Options"] == [
        *(name.replace("_", "-") for name in panels.MOST_NEEDED["run"]),
        "help",
    ]
    assert len(shown["Options"]) == 11
    last_title, last_options = shown.popitem()
    assert "paper" in last_title
    assert sorted(last_options) == sorted(n.replace("_", "-") for n in panels.PAPER_SWITCHES)


def test_placing_an_option_for_one_command_leaves_it_in_place_for_the_others():
    assert "json" in panels_of("run")[panels.MORE_PANEL]
    assert "json" in panels_of("doctor")["Options"]


def test_profile_refuses_reading_options_without_a_scene(toy):
    assert "--scale has no effect" in refused("profile --engine model.onnx --scale 2")
