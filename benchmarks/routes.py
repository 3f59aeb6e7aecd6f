"""Every way to a map on one core, as a share of the rate of a plain BIL file of the same size."""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
from scipy.io import savemat
from threadpoolctl import threadpool_limits

import elnas
from benchmarks import common, files
from benchmarks.cuda import DEFAULT_MODEL
from benchmarks.timing import Contender, end_to_end, pinned_to, race, repeated
from elnas.pipeline.mapping import MaskOptions
from elnas.pipeline.output.map_files import OutputOptions
from elnas.runtime.backends.native.backend import NativeBackend
from elnas.runtime.mapper import Mapper
from elnas.runtime.model.onnx_file import OnnxFile

PLAIN = "Plain BIL file"
SIZES = (128, 1024)  # lines
CHIP = 64
SMALL_MODEL_PARAMETERS = 3000
CLOUD = 24  # the side of a masked square, of which a tenth of the scene consists


def small_model() -> OnnxFile:
    """Return a network of about 3,000 multiply-adds, which is trained at its first use."""
    path = common.RUNS / "speed" / "small.onnx"
    if not path.exists():
        given = common.sources("indian_pines_random", 0)
        options = {"split": given.split, "max_params": SMALL_MODEL_PARAMETERS, "radius": 1}
        elnas.fit(given.scene, given.labels, **options).save(path)  # type: ignore[arg-type]
    return OnnxFile(path.read_bytes(), path)


def write_inputs(folder: Path, rows: int) -> dict[str, Path]:
    """Write the scene in each format, and a mask."""
    paths = {kind: files.write_scene(folder, kind, rows) for kind in ("bil", "tif", "blocks.tif")}
    cube = np.concatenate([values for _, values in files.strips(rows)])
    noise = np.random.default_rng(0).integers(16, size=cube.shape, dtype=cube.dtype)
    cube += noise  # or its repeats would compress as no real scene does
    paths["mat"] = folder / f"scene-{rows}.v5.mat"
    paths["zipped.mat"] = folder / f"scene-{rows}.zipped.mat"
    savemat(paths["mat"], {"cube": cube})
    savemat(paths["zipped.mat"], {"cube": cube}, do_compression=True)
    clear = np.random.default_rng(0).random((rows // CLOUD + 1, files.COLS // CLOUD + 1)) > 0.1
    paths["mask"] = folder / f"mask-{rows}.npy"
    np.save(paths["mask"], clear.repeat(CLOUD, 0).repeat(CLOUD, 1)[:rows, : files.COLS])
    return paths


def routes(file: OnnxFile, folder: Path, paths: dict[str, Path], rows: int) -> dict[str, Contender]:
    """Return each route's contender, for the scene of so many rows."""
    bil = paths["bil"]
    mapper = Mapper(NativeBackend(file))
    entries = {
        PLAIN: end_to_end(mapper, bil),
        "`--probabilities`": end_to_end(mapper, bil, outputs=OutputOptions(probabilities=True)),
        "`--mask` of scattered clouds": end_to_end(
            mapper, bil, masking=MaskOptions(mask=paths["mask"])
        ),
        "MAT v5": end_to_end(mapper, paths["mat"]),
        "MAT v5, compressed": end_to_end(mapper, paths["zipped.mat"]),
        "Uncompressed GeoTIFF, strips": end_to_end(mapper, paths["tif"]),
        "Uncompressed GeoTIFF, tiles": end_to_end(mapper, paths["blocks.tif"]),
    }
    calibrated = OnnxFile(file.content, file.source)
    bands = file.card.bands.model_copy(update={"calibrated": True})
    calibrated.card = file.card.model_copy(update={"bands": bands})
    for name, dead in {"one dead element": 1, "0.5% dead": files.COLS * files.BANDS // 200}.items():
        references = files.write_references(folder, dead)
        entries[f"References, {name}"] = end_to_end(
            Mapper(NativeBackend(calibrated)), bil, read=references
        )

    path = folder / f"model-{file.card.multiply_adds}.onnx"
    path.write_bytes(file.content)
    model = elnas.load(path, threads=1, device="cpu")
    lines = next(files.strips(CHIP))[1]
    chips = [chip.copy() for chip in np.split(lines, files.COLS // CHIP, axis=1)]
    entries[f"`predict` on {CHIP}×{CHIP} chips"] = repeated(
        lambda: [model.predict(chip) for chip in chips], rows // CHIP, CHIP * files.COLS
    )
    return entries


def print_routes(rounds: int, default: OnnxFile) -> None:
    models = default, small_model()
    core = [min(os.sched_getaffinity(0))]
    columns = {}
    with tempfile.TemporaryDirectory() as name, threadpool_limits(1):
        for rows in SIZES:
            paths = write_inputs(Path(name), rows)
            for file in models:
                entries = routes(file, Path(name), paths, rows)
                pinned = {route: pinned_to(core, work) for route, work in entries.items()}
                columns[f"{file.card.multiply_adds:,}; {rows:,} lines"] = race(pinned, rounds)
    table = [[f"{PLAIN}, pixels a second", *(f"{x[PLAIN]:,.0f}" for x in columns.values())]]
    for route in list(entries)[1:]:
        table.append([route, *(f"{x[route] / x[PLAIN]:.2f}" for x in columns.values())])
    common.print_table(["Multiply-adds and size", *columns], table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    print_routes(parser.parse_args().rounds, OnnxFile(DEFAULT_MODEL.read_bytes(), DEFAULT_MODEL))


if __name__ == "__main__":
    main()
