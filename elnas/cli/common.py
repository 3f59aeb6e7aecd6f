"""What all commands share: options made from settings, errors without tracebacks, printing."""

import functools
import inspect
import io
import json
import sys
from collections.abc import Callable, Mapping
from inspect import Parameter
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import typer
from pydantic_core import to_jsonable_python

from elnas import __version__
from elnas.cli.panels import SHORT_HELP, arrange
from elnas.errors import ElnasError, Option, optional_imports
from elnas.progress import log_to_stderr
from elnas.records import Frozen, as_settings

T = TypeVar("T")
Command = Callable[..., None]
ARGUMENTS = ("scene", "labels")  # fields of settings that are given by position

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing outputs.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]
Engine = Annotated[Path, typer.Option(help="The model: .trt, .onnx or .pt.")]
Plot = Annotated[Path | None, typer.Option(help="Also draw a plot: .png, .svg or .pdf.")]


def output_option(text: str) -> Any:
    """Return the `--output` or `-o` option, with `text` as its help."""
    return typer.Option("--output", "-o", help=text)


def print_json(value: object) -> None:
    """Print a value, with the settings, records and paths in it, as JSON."""
    print(json.dumps(to_jsonable_python(value), indent=2))


def print_result(value: T, as_json: bool, to_text: Callable[[T], str]) -> None:
    """Print a command's result as JSON, or else as text."""
    if as_json:
        print_json(value)
    else:
        print(to_text(value))


def make_app(*functions: Command, description: str | None = None) -> typer.Typer:
    """Return a program with these functions as its commands, and with `--version`.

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


def _print_all_help(context: typer.Context, is_asked: bool) -> None:
    if is_asked:
        for option in context.command.params:
            option.hidden = False  # type: ignore[attr-defined]
        print(context.get_help())
        raise typer.Exit


HelpAll = Annotated[
    bool,
    typer.Option(
        "--help-all", callback=_print_all_help, is_eager=True, help="Show every option and exit."
    ),
]


def _before_any_command(version: Version = False) -> None:
    pass


def _command(function: Command, with_version: bool) -> Command:
    """Wrap `function` for Typer, with one option for each field of its settings.

    An error that the user can fix is printed without a traceback, and the exit code is 1.
    """
    parameters = inspect.signature(function, eval_str=True).parameters
    settings = {name: kind for name, p in parameters.items() if (kind := as_settings(p.annotation))}

    @functools.wraps(function)
    def run(*, context: typer.Context, **values: Any) -> None:
        log_to_stderr()
        if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack a class name's letters
            sys.stdout.reconfigure(errors="backslashreplace")
        plain = {name: values[name] for name in parameters if name not in settings}
        given = {name: value for name, value in values.items() if _is_given(context, name)}
        try:
            with optional_imports():
                built = {name: kind.from_options(given) for name, kind in settings.items()}
                function(**plain, **built)
        except (ElnasError, OSError) as error:
            print(f"Error: {error}", file=sys.stderr)
            raise typer.Exit(1) from error

    flat = arrange(function.__name__, _flatten(parameters, settings))
    flat.append(Parameter("context", Parameter.KEYWORD_ONLY, annotation=typer.Context))
    if function.__name__ in SHORT_HELP:
        flat.append(
            Parameter("help_all", Parameter.KEYWORD_ONLY, default=False, annotation=HelpAll)
        )
    if with_version:
        flat.append(Parameter("version", Parameter.KEYWORD_ONLY, default=False, annotation=Version))
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


def _flatten(
    parameters: Mapping[str, Parameter], settings: Mapping[str, type[Frozen]]
) -> list[Parameter]:
    """Return the plain parameters, then the settings' fields. Fields of one name share one."""
    flat = {
        name: parameter.replace(kind=Parameter.KEYWORD_ONLY)
        for name, parameter in parameters.items()
        if name not in settings
    }
    for kind in settings.values():
        for name, owner in kind.option_owners().items():
            flat.setdefault(name, _option(owner, name))
    return list(flat.values())


def _option(kind: type[Frozen], name: str) -> Parameter:
    """Return the option for one field. A switch that is off by default has no `--no-` form."""
    field = kind.model_fields[name]
    if name in ARGUMENTS:
        option = typer.Argument(help=field.description)
    else:
        option = typer.Option(
            *([Option(name).as_flag()] if field.default is False else []),
            help=field.description,
            show_default=isinstance(field.default, str | int | float),
            rich_help_panel=kind.model_config.get("title"),
        )
    annotation = Annotated[_typer_type(field.annotation), option]  # type: ignore[valid-type]
    default = Parameter.empty if field.is_required() else field.default
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _typer_type(annotation: Any) -> Any:
    """Return the field's type if Typer can parse it. Else the settings get text to parse."""
    is_union = get_origin(annotation) in (Union, UnionType)
    kinds = set(get_args(annotation)) - {NoneType} if is_union else {annotation}
    if len(kinds) == 1 and get_origin(kinds.pop()) not in (tuple, frozenset, Annotated):
        return annotation
    return str | None


def _is_given(context: typer.Context, name: str) -> bool:
    """Return whether the user typed this option, even with its default value."""
    source = context.get_parameter_source(name)
    return source is not None and source.name != "DEFAULT"
