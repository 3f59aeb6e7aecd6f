"""Atomic writes that never replace an input or leave stale companion files."""

import filecmp
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path

from elnas.errors import ElnasError, Option
from elnas.locks import lock_paths
from elnas.progress import log

FindDerived = Callable[[Path], Iterable[Path]]  # the files that were made from this file

UNFINISHED = ".unfinished"  # the hidden folder in which a set of outputs is collected

_find_derived: ContextVar[FindDerived | None] = ContextVar("find_derived", default=None)


@contextmanager
def reserve(
    outputs: Iterable[Path], inputs: Iterable[Path] = (), overwrite: bool = False
) -> Iterator[None]:
    """Lock the outputs during the block. Refuse any that is an input, exists or is not writable."""
    outputs = list(outputs)
    with lock_paths(outputs):
        _check_outputs(outputs, inputs, overwrite)
        yield


def _check_outputs(outputs: list[Path], inputs: Iterable[Path], overwrite: bool) -> None:
    present = {_identity(path) for path in inputs if path.exists()}
    seen: set[Path] = set()
    for output in outputs:
        if output.resolve() in seen:
            raise ElnasError(f"Two outputs would be written to {output}. Rename one.")
        seen.add(output.resolve())
        if output.is_dir():
            raise ElnasError(f"{output} is a folder. Give the output a file name.")
        if output.exists() and _identity(output) in present:
            raise ElnasError(f"{output} is an input, which is never replaced. Choose another name.")
        if output.exists() and not overwrite:
            raise ElnasError(
                f"{output} exists. Pass ", Option("overwrite", True), " to replace it."
            )
        folder = next(parent for parent in output.absolute().parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise ElnasError(f"Cannot write {output}: {folder} is not a writable folder.")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


@contextmanager
def removing_derived(find: FindDerived, inputs: Iterable[Path] = ()) -> Iterator[None]:
    """In the block, replacing a file also removes the files that `find` names, except inputs."""
    spared = {path.resolve() for path in inputs}

    def find_others(path: Path) -> list[Path]:
        return [file for file in find(path) if file.resolve() not in spared]

    token = _find_derived.set(find_others)
    try:
        yield
    finally:
        _find_derived.reset(token)


class FileSet:
    """Files that belong together, such as a map, its header and its summary.

    They are written under hidden names, and renamed when the `with` block ends without an
    error. The first one is the main file, which the others describe.
    """

    def __init__(self) -> None:
        self._drafts: dict[Path, Path] = {}
        self._obsolete: list[Path] = []
        self._cleanup = ExitStack()

    def draft(self, path: Path) -> Path:
        """Return the hidden name under which to write `path`."""
        self._drafts[path] = self._cleanup.enter_context(scratch(path))
        return self._drafts[path]

    def write(self, path: Path, content: str | bytes) -> None:
        """Add a small file, text as UTF-8."""
        self.draft(path).write_bytes(content.encode() if isinstance(content, str) else content)

    def remove(self, paths: Iterable[Path]) -> None:
        """Mark files of the old set for removal when this one is published."""
        self._obsolete += paths

    def __enter__(self) -> "FileSet":
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._cleanup:
            if error_type is None:
                publish(self._drafts, self._obsolete)


def publish(drafts: Mapping[Path, Path], obsolete: Iterable[Path] = ()) -> None:
    """Rename finished drafts into place, so that old files are never beside new ones.

    All that describes the old main file is removed first. Then the main file is replaced in one
    step, and the others follow in their order.

    Args:
        drafts: Each final path with its draft, the main file first.
        obsolete: Old files that are removed and not replaced.
    """
    for draft in drafts.values():
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
    old_files = [*obsolete, *reversed(list(drafts)[1:])]
    if find := _find_derived.get():
        old_files = [file for path in (*drafts, *old_files) for file in find(path)] + old_files
    for path in old_files:
        if not path.is_file():
            continue
        if path not in drafts:
            log.info(f"Removed {path}, which belonged to the replaced output.")
            path.unlink()
        elif not filecmp.cmp(path, drafts[path], shallow=False):
            path.unlink()
    for path, draft in drafts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.replace(path)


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
    with FileSet() as files:
        yield files.draft(path)


def write_atomic(path: Path, content: str | bytes) -> None:
    """Write a small file atomically, text as UTF-8."""
    with FileSet() as files:
        files.write(path, content)


@contextmanager
def staged(folder: Path, names: Sequence[Path]) -> Iterator[Path]:
    """Yield a hidden folder whose files move into `folder` when the block succeeds.

    After an error or a kill, the hidden folder keeps all that was written into it. The next
    attempt reuses its hidden files, such as resume files, and writes the others again.

    Args:
        folder: Where the files end up.
        names: The files of the set, relative to `folder`. Old ones are removed, also those that
            this block did not write. The last one moves last, and so marks a finished set.
    """
    work = folder / UNFINISHED
    for path in visible_files(work):
        path.unlink()
    try:
        yield work
    except Exception:
        if any(path.is_file() for path in work.rglob("*")):
            log.warning(f"The work so far is kept in {work}; the same command resumes it.")
        else:
            shutil.rmtree(work, ignore_errors=True)
        raise
    marker = folder / names[-1]
    made = {folder / path.relative_to(work): path for path in visible_files(work)}
    drafts = dict(sorted(made.items(), key=lambda pair: pair[0] == marker))
    marker.unlink(missing_ok=True)
    publish(drafts, [folder / name for name in names if folder / name not in drafts])
    shutil.rmtree(work)


def visible_files(folder: Path) -> list[Path]:
    """Return the files below `folder` that are neither hidden nor in a hidden folder."""
    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not any(part[0] == "." for part in path.relative_to(folder).parts)
    ]
