"""How the API's objects print, as text and in a notebook. Users' names stay text in both."""

from collections.abc import Iterable, Mapping
from html import escape

from elnas.report.text import one_line

LEFT = 'style="text-align: left"'


def facts_text(title: str, facts: Mapping[str, str]) -> str:
    """Return the title, and below it one aligned line for each fact."""
    width = max(map(len, facts))
    lines = [f"  {name:<{width}}  {one_line(fact)}" for name, fact in facts.items()]
    return "\n".join([one_line(title), *lines])


def facts_html(title: str, facts: Mapping[str, str]) -> str:
    """Return the facts as an HTML table under the title."""
    rows = [
        f"<tr><th {LEFT}>{escape(name)}</th><td {LEFT}>{escape(fact)}</td></tr>"
        for name, fact in facts.items()
    ]
    return f"<table><caption {LEFT}>{escape(title)}</caption>{''.join(rows)}</table>"


def text_html(text: str) -> str:
    """Return a command's text as HTML, with its columns aligned and its sentences wrapped."""
    return f'<pre style="white-space: pre-wrap">{escape(text)}</pre>'


def wavelength_range(wavelengths: Iterable[float]) -> str:
    """Return the least and the greatest wavelength, such as `400 to 2500 nm`."""
    ordered = sorted(wavelengths)
    return f"{ordered[0]:.0f} to {ordered[-1]:.0f} nm"
