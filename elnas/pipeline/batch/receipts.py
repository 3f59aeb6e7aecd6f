"""Receipts, by which a batch that is run again knows what it has written, and from what.

Each lies in a hidden folder beside its output. An output with a matching receipt is kept if its
inputs are the same, and replaced if they are not. Any other existing file is the user's.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import ClassVar, Literal

from isal.isal_zlib import crc32

from elnas import __version__
from elnas.errors import ElnasError, Option
from elnas.files import scratch
from elnas.pipeline.output.claims import claim_outputs, is_summary
from elnas.records import Frozen, Record

FOLDER = ".elnas-receipts"
CHUNK_BYTES = 1 << 20


class Receipt(Record):
    """The record of one output. While that is being written, it has only its scenes."""

    noun: ClassVar[str] = "receipt"
    format: Literal["elnas-receipt"] = "elnas-receipt"
    version: Literal[1] = 1

    scenes: list[str]
    inputs: str | None = None
    checksums: dict[str, int] | None = None


class Product(Frozen):
    """Files that a batch writes together.

    Attributes:
        files: The main one first.
        scenes: What they are made from. Files that were made from none of these are never replaced.
        inputs: A `digest` of all that their content depends on.
    """

    files: list[Path]
    scenes: list[Path]
    inputs: str

    def is_up_to_date(self) -> bool:
        """Return whether all files are as written from these inputs. Refuse any of the user's."""
        receipt = self._read_receipt()
        if receipt and receipt.checksums is None:  # a killed command's
            return False
        written = (receipt and receipt.checksums) or {}
        present = self._checksums()
        for path in self.files:
            name = self._name(path)
            if present.get(name) in (None, written.get(name)) or is_summary(path):
                continue
            state = "has changed since it was written" if name in written else "exists"
            raise ElnasError(
                f"{path} {state}. Move it away, or pass ", Option("overwrite", True), "."
            )
        return bool(receipt and receipt.inputs == self.inputs and present == written)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Record the files that the block writes. After a kill, they count as out of date."""
        earlier = self._read_receipt()
        scenes = list(map(self._name, self.scenes))
        self._write_receipt(Receipt(scenes=scenes))
        try:
            yield
        except (ElnasError, OSError):
            if earlier:
                self._write_receipt(earlier)
            else:
                self._receipt_path.unlink()
            raise
        self._write_receipt(Receipt(scenes=scenes, inputs=self.inputs, checksums=self._checksums()))

    @property
    def _receipt_path(self) -> Path:
        return self.files[0].parent / FOLDER / f"{self.files[0].name}.json"

    def _read_receipt(self) -> Receipt | None:
        with suppress(OSError, ElnasError):
            receipt = Receipt.parse(self._receipt_path.read_bytes(), self._receipt_path)
            if not set(receipt.scenes).isdisjoint(map(self._name, self.scenes)):
                return receipt
        return None

    def _write_receipt(self, receipt: Receipt) -> None:
        """Replace it in one step. It is not synced, since a lost one costs only a refusal."""
        with scratch(self._receipt_path) as draft:
            draft.write_text(receipt.model_dump_json(), "utf-8")
            draft.replace(self._receipt_path)

    def _name(self, path: Path) -> str:
        """Return a path from the main file's folder, so that a whole project may be moved."""
        return ascii(os.path.relpath(path, self.files[0].parent))[1:-1]

    def _checksums(self) -> dict[str, int]:
        return {self._name(path): checksum(path) for path in self.files if path.is_file()}


@contextmanager
def claim_products(
    products: Sequence[Product], inputs: Iterable[Path], overwrite: bool
) -> Iterator[Callable[[Product | None], bool]]:
    """Reserve the products' files, and yield a test of whether one is to be written."""
    files = [file for product in products for file in product.files]
    with claim_outputs(files, inputs, overwrite=True):
        due = {item.files[0] for item in products if overwrite or not item.is_up_to_date()}
        try:
            yield lambda product: product is not None and product.files[0] in due
        finally:
            for folder in {path.parent for path in due}:
                with suppress(OSError):  # unless it has got a receipt
                    (folder / FOLDER).rmdir()


def checksum(path: Path) -> int:
    """Return the CRC of a file's content."""
    value = 0
    with path.open("rb") as file:
        for chunk in iter(partial(file.read, CHUNK_BYTES), b""):
            value = crc32(chunk, value)
    return value


def file_states(files: Iterable[Path]) -> list[tuple[str, int, int]]:
    """Return each file's name, size and time of change. Scenes are too large to hash each time."""
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def digest(*parts: object) -> str:
    """Return a hash of plain values and of elnas's version."""
    return hashlib.sha256(json.dumps([__version__, *parts]).encode()).hexdigest()[:32]
