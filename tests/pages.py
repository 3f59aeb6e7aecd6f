"""The documentation's pages, and the code in them.

`released_0_2` has the code of each page as elnas 0.2.0 shipped it, under the page's own path.
"""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
RELEASED = "tests/released_0_2"
PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")))]
RELEASED_PAGES = sorted(
    path.relative_to(ROOT).as_posix() for path in ROOT.glob(f"{RELEASED}/**/*.md")
)
QUICK_NETWORK = "--effort 0.15 --ops se --width 16 --folds 2"  # keeps the pages' runs short


def read_page(name):
    """The text of a page, named from the project's root."""
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(name, language):
    """The page's fenced blocks of code in this language."""
    return re.findall(rf"```{language}\n(.*?)```", read_page(name), re.DOTALL)


def editions(name, *languages):
    """The page, and its released edition too if that has other code in these languages."""
    released = f"{RELEASED}/{name}"
    is_same = all(blocks(name, kind) == blocks(released, kind) for kind in languages)
    return [name] if is_same else [name, released]


def commands(name):
    """The page's shell commands, and the comments that have a line of their own."""
    found = []
    for line in "".join(blocks(name, "sh")).replace("\\\n", "").splitlines():
        found += [part.strip() for part in line.partition(" #")[0].split("&&")]
    return found


def elnas_arguments(command):
    """The arguments that a command gives to elnas, also in a pipe or a container; else None."""
    words = shlex.split(command)
    if words[:2] == ["docker", "run"]:
        return words[[word.startswith("elnas:") for word in words].index(True) + 1 :]
    for part in re.split(r" [|<>] ", command):
        if match := re.match(r"elnas[- ](.*)", part):
            return shlex.split(match[1])
    return None
