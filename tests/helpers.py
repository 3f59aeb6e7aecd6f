"""Writers for every format, and short ways to run the product."""

import json
import sys
from pathlib import Path

import h5py
import numpy as np
import rasterio
from scipy.io import savemat
from typer.testing import CliRunner

from elnas.cli.main import app
from elnas.runtime.backends.choice import open_onnx
from elnas.runtime.mapper import Mapper
from elnas.runtime.options import EngineOptions, MapOptions
from elnas.scene.formats.envi.reader import DATA_TYPES
from elnas.scene.formats.gdal.reader import gdal
from elnas.scene.labels.reading import read_ids
from elnas.scene.opening import open_scene
from elnas.scene.options import ReadOptions

ELNAS = [sys.executable, "-m", "elnas"]
QUICK_RUN = "--model mkl --radius 1 --max-per-class 20 --protocol random --train 50% --val 20%"
UTM = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 380_000, 0, -30, 5_800_000)}
ORDERS = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}


def coded_cube(rows=9, cols=7, bands=5):
    """Each value spells its row, column and band."""
    r, c, b = np.indices((rows, cols, bands))
    return (1000 * r + 30 * c + b + 1).astype(np.uint16)


def write_envi(path, cube, interleave="bil", extra=""):
    path = Path(path)
    path.write_bytes(cube.transpose(ORDERS[interleave]).tobytes())
    code = {np.dtype(kind): code for code, kind in DATA_TYPES.items()}[cube.dtype]
    rows, cols, bands = cube.shape
    path.with_suffix(".hdr").write_text(
        f"ENVI\nsamples = {cols}\nlines = {rows}\nbands = {bands}\ndata type = {code}\n"
        f"interleave = {interleave}\nbyte order = 0\n{extra}",
        encoding="utf-8",
    )
    return path


def write_tiff(path, cube, **profile):
    cube = np.atleast_3d(cube)
    Path(path).unlink(missing_ok=True)
    size = dict(zip(("height", "width", "count"), cube.shape, strict=True))
    with gdal(), rasterio.open(path, "w", "GTiff", dtype=cube.dtype, **size, **profile) as file:
        file.write(cube.transpose(2, 0, 1))
    return Path(path)


def _mat73(path, cube, **storage):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("cube", data=cube.T, **storage).attrs["MATLAB_class"] = b"uint16"
    with path.open("rb+") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\x02IM")


def _hdf5(path, cube):
    with h5py.File(path, "w") as file:
        file.create_dataset("SITE/Reflectance/Reflectance_Data", data=cube, chunks=True)


def _netcdf(path, cube):
    with h5py.File(path, "w") as file:
        data = file.create_dataset("reflectance", data=cube.transpose(2, 0, 1))
        file.create_dataset("bands", data=np.arange(cube.shape[2])).make_scale()
        data.dims[0].attach_scale(file["bands"])


def _lan(path, cube):
    rows, cols, bands = cube.shape
    header = b"HEAD74" + np.array([2, bands, 0, 0, 0], "<i2").tobytes()
    header += np.array([cols, rows], "<i4").tobytes()
    path.write_bytes(header.ljust(128, b"\0") + cube.transpose(0, 2, 1).astype("<i2").tobytes())


WRITERS = {
    "v5.mat": lambda path, cube: savemat(path, {"cube": cube}, do_compression=True),
    "v73.mat": _mat73,
    "chunked.mat": lambda path, cube: _mat73(path, cube, chunks=(2, 1, len(cube)), compression=1),
    **{f"{kind}.img": lambda p, c, kind=kind: write_envi(p, c, kind) for kind in ORDERS},
    "strips.tif": write_tiff,
    "tiles.tif": lambda p, c: write_tiff(
        p, c, tiled=True, blockxsize=16, blockysize=16, compress="deflate"
    ),
    "planes.tif": lambda p, c: write_tiff(p, c, interleave="band", compress="lzw"),
    "erdas.lan": _lan,
    "neon.h5": _hdf5,
    "emit.nc": _netcdf,
    "c.npy": np.save,
    "fortran.npy": lambda path, cube: np.save(path, np.asfortranarray(cube)),
    "zipped.npz": lambda path, cube: np.savez_compressed(path, cube=cube),
}


def write_as(name, cube):
    WRITERS[name](Path(name), cube)
    return Path(name)


def mapped(scene, model="model.onnx", read=None, threads=2, backend="auto", **options):
    """The map of a file or an array, without writing it."""
    if isinstance(scene, np.ndarray):
        np.save("array.npy", scene)
        scene, read = (
            "array.npy",
            (read or ReadOptions()).model_copy(update={"layout": "bands-last"}),
        )
    loaded = open_onnx(
        Path(model).read_bytes(), model, EngineOptions(threads=threads, backend=backend)
    )
    with loaded, Mapper(loaded, MapOptions(**options)) as mapper, open_scene(scene, read) as source:
        binding = mapper.bind(source.meta, read)
        binding.check_scene(source)
        return np.concatenate([strip.ids for strip in mapper.strips(source, binding)])


def ids_of(path):
    return read_ids(path)[0]


def cli(*arguments):
    """Run a command that must succeed; gives its stdout, parsed if it is JSON."""
    words = [
        word
        for part in arguments
        for word in (part.split() if isinstance(part, str) else [str(part)])
    ]
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in words else result.stdout


def refused(command):
    """Run a command that must fail cleanly and leave no file; gives its message."""

    def contents():  # libraries fill their caches as they are first imported
        paths = [path for path in Path().rglob("*") if ".cache/matplotlib" not in path.as_posix()]
        return {path: path.read_bytes() for path in paths if path.is_file()}

    before = contents()
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == 1, result.output
    assert contents() == before
    return result.stderr.split("Error: ", 1)[1]
