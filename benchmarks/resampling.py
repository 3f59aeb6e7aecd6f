"""What spectral resampling keeps of a map, how it compares with Spectral Python, and its cost.

Each sensor's view of Indian Pines is made without the code under test: the AVIRIS bands are joined
by straight lines into a spectrum with a value every 0.5 nm, which Gaussian bands then measure.
"""

import argparse
import tempfile
import time
import timeit
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
from spectral import BandResampler

import elnas
from benchmarks import common
from elnas.scene.options import parse_ranges
from elnas.scene.values.responses import FWHM_PER_SIGMA, Sensor, resampling_matrix

BACKENDS = ("native", "onnxruntime")
WATER_BANDS = "104-108,150-163,220"
SMOOTHING_NM = 20.0  # the FWHM of the model's sensor: two AVIRIS bands


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=["nas", "mkl"], default="nas")
    family = parser.parse_args().model
    cube, labels = map(np.load, common.scene_files("indian_pines"))
    aviris = aviris_centres()
    centres = np.sort(aviris)
    own = Sensor(centres, np.full(len(centres), SMOOTHING_NM))
    fine = np.arange(centres[0] - 2, centres[-1] + 4, 4.0)
    fine = fine[np.abs(fine[:, None] - centres).min(1) < 10]
    others = {
        "Shifted by 2.5 nm": Sensor(centres + 2.5, own.fwhm),
        "Shifted by 5 nm, half a band": Sensor(centres + 5, own.fwhm),
        "Every 4 nm, 12 nm wide": Sensor(fine, np.full(len(fine), 12.0)),
    }
    rows = []
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        values = cube @ view(aviris, own)
        scene = write_envi(folder / "own.img", values, own)
        model = elnas.fit(scene, labels, model=family, radius=2, max_per_class=50)
        onnx = model.save(folder / "model.onnx")
        expected = model.predict(scene)
        rows.append(["The model's own", "", "", *milliseconds(onnx, values, own)])
        for name, sensor in others.items():
            values = cube @ view(aviris, sensor)
            found = model.predict(write_envi(folder / "other.img", values, sensor), resample=True)
            values_by_lines = values @ straight_lines(sensor.wavelengths, centres)
            linear = model.predict(write_envi(folder / "linear.img", values_by_lines, own))
            kept = [f"{(ids == expected)[labels > 0].mean():.2%}" for ids in (found, linear)]
            rows.append([name, *kept, *milliseconds(onnx, values, sensor)])
    common.print_table(
        ["Sensor", "Kept", "By linear interpolation", *(f"{b}, ms" for b in BACKENDS)], rows
    )
    compare_with_spectral(cube.reshape(-1, len(aviris)), aviris)


def aviris_centres() -> np.ndarray:
    """Return nominal wavelengths of the scene's 200 bands: 220 even steps, less the water bands."""
    return np.delete(np.linspace(400, 2500, 220), np.array(parse_ranges(WATER_BANDS, 220)) - 1)


def view(aviris: np.ndarray, sensor: Sensor) -> np.ndarray:
    """Return the weights from the AVIRIS bands to a sensor's."""
    sigma = np.array(sensor.fwhm) / FWHM_PER_SIGMA
    fine = np.arange(300, 2600, 0.5)
    weights = np.exp(-0.5 * ((fine[:, None] - sensor.wavelengths) / sigma) ** 2)
    return straight_lines(aviris, fine) @ (weights / weights.sum(0))


def straight_lines(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the weights of linear interpolation."""
    order = np.argsort(source)
    return np.stack([np.interp(target, source[order], row[order]) for row in np.eye(len(source))])


def write_envi(path: Path, cube: np.ndarray, sensor: Sensor) -> Path:
    cube.astype("<f4").tofile(path)
    rows, cols, bands = cube.shape
    path.with_suffix(".hdr").write_text(
        f"ENVI\nsamples = {cols}\nlines = {rows}\nbands = {bands}\ndata type = 4\n"
        f"interleave = bip\nwavelength = {{{', '.join(map(str, sensor.wavelengths))}}}\n"
        f"fwhm = {{{', '.join(map(str, np.array(sensor.fwhm)))}}}\n"
    )
    return path


def milliseconds(onnx: Path, cube: np.ndarray, sensor: Sensor) -> list[str]:
    """Return each back end's least processor time for the cube tiled 3 × 3, on one thread."""
    scene = write_envi(onnx.with_name("large.img"), np.tile(cube.astype("f4"), (3, 3, 1)), sensor)
    found = []
    for backend in BACKENDS:
        model = elnas.load(onnx, backend=backend, threads=1)
        call = partial(model.predict, scene, resample=True)
        seconds = timeit.repeat(call, timer=time.process_time, repeat=4, number=1)
        found.append(f"{1000 * min(seconds):.0f}")
    return found


def compare_with_spectral(spectra: np.ndarray, aviris: np.ndarray) -> None:
    """Print the differences from 5 nm to 20 nm bands, as shares of each spectrum's mean."""
    source = Sensor(np.arange(400.0, 1350, 5), np.full(190, 5.0))
    target = Sensor(np.arange(452.0, 1300, 20), np.full(43, 20.0))
    theirs = BandResampler(source.wavelengths, target.wavelengths, source.fwhm, target.fwhm)
    measured = spectra @ view(aviris, source)
    results = {
        "elnas": measured @ resampling_matrix(source, target),
        "Spectral Python": measured @ theirs.matrix.T,
        "the true bands": spectra @ view(aviris, target),
    }
    for first, second in combinations(results, 2):
        shares = np.abs(results[first] - results[second]) / measured.mean(1, keepdims=True)
        print(
            f"{first} against {second}: {shares.mean():.3%} on average, {shares.max():.2%} at most"
        )


if __name__ == "__main__":
    main()
