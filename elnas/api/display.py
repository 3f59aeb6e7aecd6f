"""How the API's objects print, in a terminal and in a notebook. Users' names are escaped."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from html import escape

from elnas.report.text import one_line

LEFT = 'style="text-align: left"'


class PrintsFacts(ABC):
    """Prints as a title and a table with one fact a row."""

    @abstractmethod
    def _facts(self) -> tuple[str, dict[str, str]]:
        """Return the title, and each fact by its name."""

    def __repr__(self) -> str:
        title, facts = self._facts()
        width = max(map(len, facts))
        lines = [f"  {name:<{width}}  {one_line(fact)}" for name, fact in facts.items()]
        return "\n".join([one_line(title), *lines])

    def _repr_html_(self) -> str:
        title, facts = self._facts()
        rows = [
            f"<tr><th {LEFT}>{escape(name)}</th><td {LEFT}>{escape(fact)}</td></tr>"
            for name, fact in facts.items()
        ]
        return f"<table><caption {LEFT}>{escape(title)}</caption>{''.join(rows)}</table>"


class PrintsText:
    """Prints as its `str`, which is the text that the command prints."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap">{escape(str(self))}</pre>'


def wavelength_range(wavelengths: Iterable[float]) -> str:
    """Return the shortest and the longest wavelength, such as `400 to 2500 nm`."""
    ordered = sorted(wavelengths)
    return f"{ordered[0]:.0f} to {ordered[-1]:.0f} nm"
