"""`.npy` and MAT output."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError
from elnas.files import FileSet
from elnas.scene.formats.writers.raster import Append, Raster

MAX_MAT_BYTES = 2**31 - 2**20


@contextmanager
def create_npy(path: Path, raster: Raster, files: FileSet) -> Iterator[Append]:
    """Write the values alone: the format has no place for tags."""
    with files.draft(path).open("wb") as file:
        header = {"descr": raster.dtype.str, "fortran_order": False, "shape": raster.shape}
        np.lib.format.write_array_header_1_0(file, header)
        yield lambda rows: file.write(rows.tobytes())


@contextmanager
def create_mat(path: Path, raster: Raster, files: FileSet) -> Iterator[Append]:
    """Gather the rows in memory and write them at the end, since MAT runs down the columns."""
    from scipy.io import savemat

    if math.prod(raster.shape) * raster.dtype.itemsize > MAX_MAT_BYTES:
        raise ElnasError(f"{path}: a MAT map holds up to 2 GiB. Write a .tif.")
    draft = files.draft(path)
    strips: list[np.ndarray] = []
    yield strips.append
    with draft.open("wb") as file:
        variables = {"map": np.concatenate(strips), "elnas": json.dumps(raster.tags)}
        savemat(file, variables, do_compression=True)
