"""CSV tables of spectra. They open as a scene one pixel wide, with a row for each spectrum."""

import re
import unicodedata
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from elnas.errors import ElnasError
from elnas.scene.band_names import MIN_NM, common_name_rank, named_fields
from elnas.scene.base import Grid, Metadata, Scene, spectral_fields
from elnas.scene.formats.arrays import ArrayScene, OpenHints
from elnas.scene.formats.envi.regions import is_regions
from elnas.scene.sheets import Sheet, is_sheet, read_sheet

UNIT = r"[ _(\[]*(?P<unit>nm|nanomet\w+|[uµμ]m|micro[mn]\w*)?[)\]]?"
PREFIXES = r"[a-z]{0,3}|band|channel|feature|lambda|wave\w*?|rho\w*?|ref\w*?|rad\w*?"
BAND_TITLE = re.compile(  # 450.5, 450,5 nm, X450.5 as R writes it, band_3, B8A
    rf"(?P<prefix>{PREFIXES})[ _]?(?P<number>\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)(?:(?<=8)a)?{UNIT}",
    re.IGNORECASE,
)
WAVELENGTH_TITLE = re.compile(rf"(wavelengths?|wl|wvl|lambda){UNIT}", re.IGNORECASE)
THOUSANDS_SPACE = re.compile(r"(?<=^\d) (?=\d{3})")
SUMMARIES = ("total", "sum", "mean", "average")
PLACES = ("x", "lon", "longitude", "easting", "col")
OTHER_TABLES = ("scene", "class", *PLACES)
MIN_BANDS = 3
NAMES = "spectra names"


class SpectraTable(NamedTuple):
    """A table's `[spectra, bands]` values, and the cells of its other columns by title."""

    values: np.ndarray
    fields: dict[str, Any]  # of `Metadata`
    columns: dict[str, list[str]]


def open_spectra_table(path: Path, hints: OpenHints) -> Scene:
    """Open a CSV table of spectra."""
    table = read_spectra_table(path)
    if table is None:
        raise ElnasError(
            f"{path} is not a table of spectra, which has a column for each band under its "
            "wavelength, or a first column titled 'wavelength'."
        )
    count, bands = table.values.shape
    meta = Metadata(Grid(count, 1), bands, table.values.dtype, (path,), **table.fields)
    return ArrayScene(table.values[:, None], (0, 1, 2), meta)


def is_spectra_table(path: Path | str) -> bool:
    """Return whether this is a CSV file that holds spectra."""
    if not is_sheet(path) or not Path(path).is_file() or is_regions(path):
        return False
    return read_spectra_table(Path(path)) is not None


def read_spectra_table(path: Path) -> SpectraTable | None:
    """Return the file's spectra, which may be its rows or its columns, or None if it has none."""
    status = path.stat()
    return _read(path, (status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=2)  # a run opens its scene many times
def _read(path: Path, version: tuple[int, ...]) -> SpectraTable | None:
    sheet = read_sheet(path, _is_header)
    if sheet is None:
        return None
    if title := WAVELENGTH_TITLE.fullmatch(next(filter(None, sheet.titles))):
        return _from_columns(sheet, title)
    bands = _band_titles(sheet.titles)
    if not bands:
        return None
    last = max(bands)
    if len(sheet.rows) > 1 and sheet.rows[-2][last] and not sheet.rows[-1][last]:
        raise ElnasError(
            f"{path}, line {sheet.lines[-1]} ends early. If the file is not cut short, write NA "
            "for the missing values."
        )
    if sheet.rows[-1][0].lower() in SUMMARIES:
        raise ElnasError(f"{path}, line {sheet.lines[-1]} sums up the others. Delete it.")
    columns = sheet.columns_except(bands)
    values = _spectra(sheet, list(bands))
    fields = named_fields([sheet.titles[index] for index in bands], len(bands))
    if matches := [match for match in bands.values() if match]:
        numbers = np.array([float(match["number"].replace(",", ".")) for match in matches])
        if len(set(numbers)) < len(numbers) / 2 or (
            not matches[0]["prefix"] and _is_a_spectrum(numbers, values, columns)
        ):
            raise ElnasError(f"{path} has no header row with a wavelength for each band. Add one.")
        marked = [m[0] for m in matches if re.fullmatch(r"\d[.,]\d{3}", m["number"])]
        if marked and numbers.max() > MIN_NM:
            raise ElnasError(f"{path}: write the title '{marked[0]}' without a thousands mark.")
        unit = matches[0]["unit"] or ""
        if unit or numbers.min() >= MIN_NM or (numbers % 1).any():  # else they are indices
            fields |= spectral_fields(numbers, (), unit)
    return SpectraTable(values, fields, columns)


def _is_a_spectrum(numbers: np.ndarray, values: np.ndarray, columns: dict[str, list[str]]) -> bool:
    """Return whether the row that was taken for the header is one more of the table's spectra."""
    steps = np.diff(np.sort(numbers))
    if len(steps) > 3 and np.mean(np.isclose(steps, np.median(steps), rtol=0.1, atol=0)) > 0.7:
        return False  # evenly spaced, as a sensor's bands are
    if any(title in cells for title, cells in columns.items()):
        return True
    rows = np.nan_to_num(values[:500])
    if len(rows) < 2:
        return False
    to_others = [np.partition(np.linalg.norm(rows - row, axis=1), 1)[1] for row in rows]
    return bool(np.linalg.norm(rows - numbers, axis=1).min() <= 1.5 * max(to_others))


def _from_columns(sheet: Sheet, title: re.Match[str]) -> SpectraTable:
    """Return a table that has a row for each wavelength, and a named column for each spectrum."""
    first, *others = [index for index, text in enumerate(sheet.titles) if text]
    widths = [index for index in others if sheet.titles[index].lower().startswith("fwhm")]
    spectra = [index for index in others if index not in widths]
    centres, *fwhm = sheet.numbers([first, *widths]).T
    fields = spectral_fields(centres, fwhm[0] if fwhm else (), title["unit"] or "")
    names = [sheet.titles[index] for index in spectra]
    return SpectraTable(_spectra(sheet, spectra).T, fields, {NAMES: names})


def _spectra(sheet: Sheet, columns: list[int]) -> np.ndarray:
    values = sheet.numbers(columns).astype(np.float32)
    values.flags.writeable = False  # the cache shares it
    return values


def _is_header(titles: list[str]) -> bool:
    filled = list(filter(None, titles))
    if any(title.lower() in OTHER_TABLES for title in filled):
        return True  # so that no row of such a table is taken for band titles
    is_by_columns = len(filled) > 1 and WAVELENGTH_TITLE.fullmatch(filled[0])
    return bool(is_by_columns or _band_titles(titles))


def _band_titles(titles: list[str]) -> dict[int, re.Match[str] | None]:
    """Return the titles that name bands, by column: the largest set that shares one prefix.

    Common names, such as `red` and `nir`, are a set of their own, and have no match. Beside
    coordinates they are a point's colour.
    """
    has_places = any(title.lower() in PLACES for title in titles)
    by_prefix: dict[str | None, dict[int, re.Match[str] | None]] = {}
    for index, title in enumerate(titles):
        if common_name_rank(title) is not None and not has_places:
            by_prefix.setdefault(None, {})[index] = None
        elif match := BAND_TITLE.fullmatch(
            THOUSANDS_SPACE.sub("", unicodedata.normalize("NFKC", title))
        ):
            by_prefix.setdefault(match["prefix"].lower(), {})[index] = match
    bands = max(by_prefix.values(), key=len, default={})
    return bands if len(bands) >= MIN_BANDS else {}
