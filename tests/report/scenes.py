"""Small scenes for the reports' tests, and ways to read a report."""

import csv
import io
import json
import re
from pathlib import Path

import numpy as np

QUICK = "--model mkl --metric euclidean --weighting single --front pca --radius 0 --workers 1"
IDS = (1, 3, 7)
NAMES = {
    1: "</script><script>document.title='run'</script> & $x^{",
    3: '=SUM(1,2) "Ünï" 小麦',
    7: "soil " * 30 + "end",
}
TELLING_BANDS = [4, 5, 13]  # counted from 0
PLANTED = np.s_[13:18, 19:24]  # a square of class 1 that is labelled 3


def squares(rows=30, cols=42, bands=20, seed=0):
    """Squares of three classes that differ only in `TELLING_BANDS`, under noise that all share.

    Returns the cube, and labels that leave out each square's first row and column.
    """
    rng = np.random.default_rng(seed)
    down, across = np.indices((rows, cols))
    index = (down // 6 * 3 + across // 6 + down // 6 % 2) % 3
    spectra = np.full((3, bands), 2000.0)
    spectra[1, TELLING_BANDS[:2]] += 400
    spectra[2, TELLING_BANDS[2]] += 500
    light = rng.uniform(0.8, 1.2, (rows, cols, 1))
    cube = light * spectra[index] + rng.normal(0, 30, (rows, cols, bands))
    labels = np.where((down % 6 > 0) & (across % 6 > 0), np.array(IDS)[index], 0)
    return cube.astype(np.uint16), labels.astype(np.uint8)


def write_names(path):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "name"), *NAMES.items()])


def script_data(path):
    """Return the data that a run's report holds for its scripts."""
    html = Path(path).read_text(encoding="utf-8")
    return json.loads(re.search(r'type="application/json">(.*?)</script>', html)[1])


def saved_rows(browser, name):
    """Save a table by its button, and return the file's rows."""
    content = browser.download(f"[data-saves='{name}']", f"{name}.csv")
    assert content.startswith(b"\xef\xbb\xbf")
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))
