"""What all commands share: options made from settings, errors without tracebacks, JSON."""

import copy
import functools
import inspect
import io
import json
import sys
from collections.abc import Callable, Mapping
from inspect import Parameter
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import typer
from pydantic_core import to_jsonable_python
from typer.models import OptionInfo

from elnas import __version__
from elnas.cli.panels import panel_of, rank_of
from elnas.errors import ElnasError, optional_imports
from elnas.progress import log_to_stderr
from elnas.records import Frozen

Command = Callable[..., None]

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing outputs.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]
SceneOrList = Annotated[
    Path,
    typer.Argument(
        metavar="SCENE",
        help="A cube, FILE:NAME for a variable, a CSV list, or a library or table of spectra.",
    ),
]
LabelsOfScene = Annotated[
    Path | None, typer.Argument(help="A raster or mask of classes, polygons, or a CSV of points.")
]
GivenSplit = Annotated[
    Path | None, typer.Option(help="Roles on the scene's grid: 1 train, 2 validation, 3 test.")
]
Engine = Annotated[Path, typer.Option(help="The model: .trt, .onnx or .pt.")]
Plot = Annotated[Path | None, typer.Option(help="Also draw a plot: .png, .svg or .pdf.")]


def output_option(text: str) -> Any:
    """The `--output` or `-o` option, with `text` as its help."""
    return typer.Option("--output", "-o", help=text)


def print_json(value: object) -> None:
    """Print a value, with the settings, records and paths in it, as JSON on stdout."""
    print(json.dumps(to_jsonable_python(value), indent=2))


def make_app(*functions: Command, description: str | None = None) -> typer.Typer:
    """A program with these functions as its commands, and with `--version`.

    A program of one function runs it without a command's name.
    """
    app = typer.Typer(
        help=description,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    is_alone = len(functions) == 1
    if not is_alone:
        app.callback()(_before_any_command)
    for function in functions:
        app.command()(_command(function, with_version=is_alone))
    return app


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"elnas {__version__}")
        raise typer.Exit


Version = Annotated[
    bool,
    typer.Option(
        "--version", callback=_print_version, is_eager=True, help="Show the version and exit."
    ),
]


def _before_any_command(version: Version = False) -> None:
    pass


def _command(function: Command, with_version: bool) -> Command:
    """`function` as Typer takes it, with one option for each field of its settings.

    An error that the user can mend is printed without a traceback, and the exit code is 1.
    """
    parameters = inspect.signature(function, eval_str=True).parameters
    settings = {
        name: parameter.annotation
        for name, parameter in parameters.items()
        if inspect.isclass(parameter.annotation) and issubclass(parameter.annotation, Frozen)
    }

    @functools.wraps(function)
    def run(*, context: typer.Context, **values: Any) -> None:
        log_to_stderr()
        if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack a class name's letters
            sys.stdout.reconfigure(errors="backslashreplace")
        plain = {name: values[name] for name in parameters if name not in settings}
        typed = {name: value for name, value in values.items() if _is_typed(context, name)}
        try:
            with optional_imports():
                function(
                    **plain, **{name: kind.from_options(typed) for name, kind in settings.items()}
                )
        except (ElnasError, OSError) as error:
            print(f"Error: {error}", file=sys.stderr)
            raise typer.Exit(1) from error

    flat = _in_help_order(function.__name__, _flatten(parameters, settings))
    flat.append(Parameter("context", Parameter.KEYWORD_ONLY, annotation=typer.Context))
    if with_version:
        flat.append(Parameter("version", Parameter.KEYWORD_ONLY, default=False, annotation=Version))
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


def _flatten(
    parameters: Mapping[str, Parameter], settings: Mapping[str, type[Frozen]]
) -> list[Parameter]:
    """The plain parameters, then the settings' fields. Fields of one name share an option."""
    flat = {
        name: parameter.replace(kind=Parameter.KEYWORD_ONLY)
        for name, parameter in parameters.items()
        if name not in settings
    }
    for kind in settings.values():
        for name in kind.model_fields:
            if name not in flat:
                flat[name] = _option(kind, name)
    return list(flat.values())


def _option(kind: type[Frozen], name: str) -> Parameter:
    """The option for one field of settings. A switch that is off by default has no `--no-` form."""
    field = kind.model_fields[name]
    flags = [_flag(name)] if field.default is False else []
    panel = kind.model_config.get("title")
    is_shown = isinstance(field.default, str | int | float)
    option = typer.Option(
        *flags, help=field.description, show_default=is_shown, rich_help_panel=panel
    )
    typed = _typer_type(field.annotation)
    annotation = Annotated[typed, option]  # type: ignore[valid-type]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation)


def _typer_type(annotation: Any) -> Any:
    """Return the field's type if Typer can parse it. Else the settings get text to parse."""
    is_union = get_origin(annotation) in (Union, UnionType)
    kinds = set(get_args(annotation)) - {NoneType} if is_union else {annotation}
    if len(kinds) == 1 and get_origin(kinds.pop()) not in (tuple, frozenset, Annotated):
        return annotation
    return str | None


def _in_help_order(command: str, parameters: list[Parameter]) -> list[Parameter]:
    """The parameters as `--help` should list them, each option in its panel."""
    placed = []
    for parameter in sorted(parameters, key=lambda item: rank_of(command, item.name)):
        kind, declaration = get_args(parameter.annotation)  # each is Annotated for Typer
        if isinstance(declaration, OptionInfo):
            declaration = copy.copy(declaration)  # other commands share it
            own_panel = declaration.rich_help_panel
            declaration.rich_help_panel = panel_of(command, parameter.name, own_panel)
        placed.append(parameter.replace(annotation=Annotated[kind, declaration]))
    return placed


def _is_typed(context: typer.Context, name: str) -> bool:
    """Whether the user typed this option, even if with its default value."""
    source = context.get_parameter_source(name)
    return source is not None and source.name != "DEFAULT"


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
