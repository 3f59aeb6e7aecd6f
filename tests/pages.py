"""The documentation's pages, and the code in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
QUICK_NETWORK = "--effort 0.15 --ops se --width 16 --folds 2"  # keeps the pages' runs short


def read_page(name):
    """The text of a page, named from the project's root."""
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(name, language):
    """The page's fenced blocks of code in this language."""
    return re.findall(rf"```{language}\n(.*?)```", read_page(name), re.DOTALL)
