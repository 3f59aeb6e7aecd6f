"""TIFF files that hold a page for each band, as cameras and ImageJ write them."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

import numpy as np

from elnas.errors import ElnasError
from elnas.scene.base import Grid, Metadata, Scene
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.formats.gdal.reader import GdalScene
from elnas.scene.formats.stacks import StackedScene
from elnas.scene.schema import MAX_BANDS


class _PagesAsLines(Scene):
    """Pages that are each one line of `(cols, bands)`, as tifffile writes a bands-last array."""

    def __init__(self, pages: Sequence[Scene]) -> None:
        self._pages = self.owned = pages
        first = pages[0].meta
        cols, bands = first.grid.shape
        self.meta = Metadata(
            Grid(len(pages), cols), bands, first.dtype, first.files, nodata=first.nodata
        )
        self.block = 1, cols

    def _read(self, rows: slice, cols: slice) -> np.ndarray:
        return np.stack([page.read(cols)[:, :, 0] for page in self._pages[rows]])


def open_tiff(path: Path, hints: OpenHints) -> Scene:
    """Open a TIFF. Pages of the first one's size are its bands; smaller ones are previews."""
    with ExitStack() as stack:
        first = GdalScene(path, "GTiff")
        pages = [stack.enter_context(first)]
        _check_last_page(path)
        for name in first.pages[1:]:
            page = stack.enter_context(GdalScene(path, "GTiff", name))
            if page.grid.shape == first.grid.shape:
                pages.append(page)
            else:
                page.close()
        if len(pages) > 1 and any(page.meta.bands > 1 for page in pages):
            raise ElnasError(
                f"{path} has {len(pages)} pages with several bands each. Save the scene in a file "
                "of its own."
            )
        description = first.meta.tags.get("tifftag_imagedescription", "")
        images = re.search(r"(?s)^ImageJ.*\bimages=(\d+)", description)
        if images and int(images[1]) > len(pages):
            raise ElnasError(
                f"{path} is an ImageJ stack of {images[1]} images, of which {len(pages)} are TIFF "
                "pages. Save it as BigTIFF or ENVI."
            )
        scene = _joined(pages, hints) if len(pages) > 1 else first
        stack.pop_all()
    return scene


def _joined(pages: Sequence[Scene], hints: OpenHints) -> Scene:
    """Stack the pages as bands, or as lines if the layout or the expected shape requires it."""
    height, width = pages[0].grid.shape
    fits_bands = hints.fit(height, width, len(pages))
    fits_lines = hints.fit(len(pages), height, width)
    layout = hints.options.layout
    if layout == "bands-last" or (layout is None and fits_lines and not fits_bands):
        return _PagesAsLines(pages)
    return StackedScene(pages)


def _check_last_page(path: Path) -> None:
    """Refuse a file whose chain of pages runs past its end. GDAL would give the pages before."""
    with path.open("rb") as file:
        start = file.read(4)
        order: Literal["little", "big"] = "little" if start.startswith(b"II") else "big"
        count_size, entry_size, link_size = (8, 20, 8) if b"+" in start else (2, 12, 4)

        def number(position: int, size: int) -> int:
            file.seek(position)
            if len(content := file.read(size)) < size:
                raise ElnasError(f"{path} ends before its last page. The file is cut short.")
            return int.from_bytes(content, order)

        page = number(link_size, link_size)
        for _ in range(2 * MAX_BANDS):
            if not page:
                return
            page = number(page + count_size + entry_size * number(page, count_size), link_size)
