"""Outputs that are whole or absent, and never replace an input."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from elnas.errors import ElnasError


def check_outputs(
    outputs: Iterable[Path], inputs: Iterable[Path] = (), overwrite: bool = False
) -> None:
    """Refuse, before any work, outputs that are inputs, exist already or cannot be written."""
    present = [path for path in inputs if path.exists()]
    seen: set[Path] = set()
    for output in outputs:
        if output.resolve() in seen:
            raise ElnasError(f"Two outputs would be written to {output}. Name them apart.")
        seen.add(output.resolve())
        if output.is_dir():
            raise ElnasError(f"{output} is a folder. Give the output a file name.")
        if output.exists() and any(output.samefile(path) for path in present):
            raise ElnasError(f"{output} is an input, which is never replaced. Choose another name.")
        if output.exists() and not overwrite:
            raise ElnasError(f"{output} exists. Pass --overwrite to replace it.")
        folder = next(parent for parent in output.absolute().parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise ElnasError(f"Cannot write {output}: {folder} is not a writable folder.")


@contextmanager
def scratch(path: Path) -> Iterator[Path]:
    """Yield a hidden name beside `path`, and remove that file afterwards."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name[:80]}.{secrets.token_hex(4)}.part")
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden name beside `path`, and rename it into place if the block succeeds."""
    with scratch(path) as draft:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)


def write_atomic(path: Path, content: str | bytes) -> None:
    """Write a small file whole, text as UTF-8."""
    with atomic(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def staged(folder: Path, names: Sequence[Path]) -> Iterator[Path]:
    """Yield a hidden folder whose files then move into `folder`, in place of `names`.

    The last name moves last, and so marks a finished set. After an error nothing is left; after
    an interruption the hidden folder stays, for its hidden files to be taken up again.
    """
    work, is_new = folder / ".unfinished", not folder.exists()
    for stale in [path for path in work.rglob("[!.]*") if path.is_file()]:
        stale.unlink()
    try:
        yield work
    except ElnasError:
        shutil.rmtree(work, ignore_errors=True)
        if is_new and folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
        raise
    made = {path.relative_to(work) for path in work.rglob("[!.]*") if path.is_file()}
    for name in {names[-1], *(set(names) - made)}:
        (folder / name).unlink(missing_ok=True)
    for name in sorted(made, key=lambda name: name == names[-1]):
        (folder / name).parent.mkdir(exist_ok=True)
        (work / name).replace(folder / name)
    shutil.rmtree(work)
