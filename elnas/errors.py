"""Errors that the user can fix, and the options that they name."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

EXTRAS = {  # for each optional module, the extra that installs it
    "torch": "train",
    "onnx": "train",
    "sklearn": "train",
    "threadpoolctl": "train",
    "jinja2": "train",
    "PIL": "train",
    "pooch": "train",
    "starlette": "train",
    "uvicorn": "train",
    "pypi_simple": "train",
    "matplotlib": "plot",
    "distributed": "cluster",
    "paho": "mqtt",
}


@dataclass(frozen=True)
class Option:
    """An option that a message refers to, by its field name. A switch has the value True."""

    name: str
    value: object = None

    def as_flag(self) -> str:
        """Spell the option for the command line: `--some-option 3`."""
        flag = f"--{self.name.replace('_', '-')}"
        return flag if self.value is None or self.value is True else f"{flag} {self.value}"

    def as_keyword(self) -> str:
        """Spell the option for Python: `some_option=3`."""
        if self.value is None:
            return f"`{self.name}`"
        value = f'"{self.value}"' if isinstance(self.value, str) else self.value
        return f"{self.name}={value}"


class ElnasError(Exception):
    """An error that the user can fix.

    Its message names the file or argument, what was found, what was expected and the next step.
    The message is given in parts: text, options, and other errors that it quotes.

        raise ElnasError(f"{path} has no CRS. Give it with ", Option("label_crs"), ".")

    Options print as flags, unless an interface sets `spell`.
    """

    def __init__(self, *parts: "str | Option | Exception") -> None:
        super().__init__(*parts)
        self.spell: Callable[[Option], str] = Option.as_flag

    def __str__(self) -> str:
        return "".join(
            self.spell(part) if isinstance(part, Option) else str(part) for part in self._parts()
        )

    @property
    def options(self) -> list[Option]:
        """The options that the message refers to."""
        return [part for part in self._parts() if isinstance(part, Option)]

    def _parts(self) -> Iterator[object]:
        for part in self.args:
            if isinstance(part, ElnasError):
                yield from part._parts()
            else:
                yield part


def refuse_unused(
    names: Iterable[str], *where: str | Option, instead: Iterable[str | Option] = ()
) -> None:
    """Raise an error that these options have no effect `where`, if there are any.

    `instead` is what the user can do other than leave them out.
    """
    listing: list[str | Option] = []
    for name in sorted(names):
        listing += [", ", Option(name)] if listing else [Option(name)]
    if not listing:
        return
    verb, pronoun = ("has", "it") if len(listing) == 1 else ("have", "them")
    advice = [f". Leave {pronoun} out", ", or " if instead else "", *instead, "."]
    raise ElnasError(*listing, f" {verb} no effect ", *where, *advice)


@contextmanager
def optional_imports() -> Iterator[None]:
    """Turn a missing optional module into an `ElnasError` that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        name = str(error.name).partition(".")[0]
        if name not in EXTRAS:
            raise
        raise ElnasError(
            f'This needs {name}. In a clone of elnas, run: pip install ".[{EXTRAS[name]}]"'
        ) from error
