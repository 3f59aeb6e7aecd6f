"""What all commands share: options made from settings, errors without tracebacks, JSON."""

import functools
import inspect
import io
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from elnas.errors import ElnasError, optional_imports
from elnas.progress import log_to_stderr
from elnas.records import Frozen, explain

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing outputs.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]


SceneOrList = Annotated[
    Path, typer.Argument(metavar="SCENE", help="A cube, FILE:NAME for a variable, or a CSV list.")
]
LabelsOfScene = Annotated[
    Path | None, typer.Argument(help="A raster of class ids, or GeoJSON. Not with a list.")
]
GivenSplit = Annotated[
    Path | None, typer.Option(help="Roles on the scene's grid: 1 train, 2 validation, 3 test.")
]
Engine = Annotated[Path, typer.Option(help="The model: .trt, .onnx or .pt.")]
Plot = Annotated[Path | None, typer.Option(help="Also draw a plot: .png, .svg or .pdf.")]


def output_option(text: str) -> Any:
    return typer.Option("--output", "-o", help=text)


def print_json(value: object) -> None:
    print(json.dumps(to_jsonable_python(value), indent=2))


def make_app(*functions: Callable[..., None], description: str | None = None) -> typer.Typer:
    """An application of these commands; one command alone needs no name."""
    app = typer.Typer(
        help=description,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    for function in functions:
        app.command()(_command(function))
    return app


def _command(function: Callable[..., None]) -> Callable[..., None]:
    """Turn each settings parameter into one option a field, and user errors into a message.

    Settings that have a field of the same name share its option.
    """
    parameters = inspect.signature(function, eval_str=True).parameters
    settings = {
        name: parameter.annotation
        for name, parameter in parameters.items()
        if inspect.isclass(parameter.annotation) and issubclass(parameter.annotation, Frozen)
    }
    flat = {
        name: parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name, parameter in parameters.items()
        if name not in settings
    }
    for model in settings.values():
        for name in model.model_fields:
            if name not in flat:
                flat[name] = _option(model, name)

    flat["context"] = inspect.Parameter(
        "context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context
    )

    @functools.wraps(function)
    def run(*, context: typer.Context, **values: Any) -> None:
        log_to_stderr()
        if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack a class name's letters
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            plain = {name: values[name] for name in parameters if name not in settings}
            given = {name: value for name, value in values.items() if _is_given(context, name)}
            with optional_imports():
                function(**plain, **{name: _build(m, given) for name, m in settings.items()})
        except (ElnasError, OSError) as error:
            print(f"Error: {error}", file=sys.stderr)
            raise typer.Exit(1) from error

    run.__signature__ = inspect.Signature(list(flat.values()))  # type: ignore[attr-defined]
    run.__annotations__ = {name: parameter.annotation for name, parameter in flat.items()}
    return run


def _option(model: type[Frozen], name: str) -> inspect.Parameter:
    field = model.model_fields[name]
    names = [f"--{name.replace('_', '-')}"] if field.default is False else []
    panel = model.model_config.get("title")
    option = typer.Option(*names, help=field.description, rich_help_panel=panel)
    annotation = Annotated[field.annotation, option]  # type: ignore[name-defined]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation
    )


def _is_given(context: typer.Context, name: str) -> bool:
    """Whether the user typed this option, even if with its default value."""
    source = context.get_parameter_source(name)
    return source is not None and source.name != "DEFAULT"


def _build(model: type[Frozen], given: dict[str, Any]) -> Frozen:
    """The settings, whose `model_fields_set` names exactly the options that the user typed."""
    try:
        return model(**{name: given[name] for name in model.model_fields if name in given})
    except ValidationError as error:
        option, _, message = explain(error, "--").partition(" ")
        raise ElnasError(f"{option.replace('_', '-')} {message}") from error
