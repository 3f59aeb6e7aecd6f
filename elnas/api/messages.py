"""Errors as a Python caller should see them: one class, and keywords in place of `--options`."""

import difflib
import functools
import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from elnas.errors import ElnasError, Option, optional_imports

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

SWITCHES = {
    "overwrite",
    "fill_bands",
    "keep_brightness",
    "ranked_ids",
    "refit",
    "unknown",
    "resample",
    "invert_mask",
    "cut_at_gaps",
}
SHELL_COMMAND = (
    r"\belnas[ -](?:export|infer|profile|run|sample|search|split|train)\b.*?(?=[.,;] |\.?$)"
    r"|--system-site-packages"
)
OPTION = (
    r"(?<![\w/.-])--(?P<name>[a-z][a-z0-9-]*)"
    r"(?: (?:(?P<ranges>\d+(?:[-,]\d+)+)"
    r"|(?P<number>-?\d+(?:\.\d+)?(?:e[+-]?\d+)?)(?![\w%])"
    r"|(?P<word>nas|mkl|cpu|cuda|random|disjoint|paper|bands-last|bands-first|ROWSxCOLS)\b))?"
)


def with_keywords(message: str) -> str:
    """Return the message with each `--some-option 3` as `some_option=3`.

    A shell command that the message quotes stays as it is.
    """

    def rewrite(match: re.Match[str]) -> str:
        if match["name"] is None:
            return match[0]
        name = match["name"].replace("-", "_")
        if name in ("fp16", "int8"):
            return match[0].removeprefix("--")
        if match["number"]:
            return f"{name}={match['number']}"
        if text := match["word"] or match["ranges"]:
            return f'{name}="{text}"'
        if name in SWITCHES:
            return f"{name}=True"
        return f"`{name}`"

    return re.sub(f"{SHELL_COMMAND}|{OPTION}", rewrite, message, flags=re.MULTILINE)


@contextmanager
def keyword_errors() -> Iterator[None]:
    """Reword an `ElnasError` that leaves the block with `with_keywords`."""
    try:
        with optional_imports():
            yield
    except ElnasError as error:
        error.spell = Option.as_keyword
        error.args = (with_keywords(str(error)),)
        raise


def public(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a function raise `ElnasError` for arguments that do not fit, and for file errors."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            names = ", ".join(name for name in signature.parameters if name != "self")
            raise ElnasError(f"{function.__name__}(): {error}. It takes {names}.") from None
        try:
            with keyword_errors():
                return function(*args, **kwargs)
        except OSError as error:
            raise ElnasError(str(error)) from error

    return checked


def unknown_keyword(function: str, name: str, known: Iterable[str]) -> ElnasError:
    """Return the error for a keyword that `function` lacks, with the nearest one that it has."""
    known = sorted(known)
    if nearest := difflib.get_close_matches(name, known, n=1, cutoff=0.7):
        advice = f"Did you mean `{nearest[0]}`?"
    else:
        advice = f"Its options are {', '.join(known)}."
    return ElnasError(f"{function}() has no option `{name}`. {advice}")
