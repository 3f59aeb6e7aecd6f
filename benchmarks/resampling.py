"""What spectral resampling keeps of a map, how it compares with Spectral Python, and its cost.

Each sensor's view of Indian Pines is made without the code under test: the AVIRIS bands are joined
by straight lines into a spectrum with a value every 0.5 nm, which Gaussian bands then measure.
"""

import argparse
import csv
import tempfile
import time
from itertools import combinations
from pathlib import Path

import numpy as np
from spectral import BandResampler

import elnas
from benchmarks import common
from elnas.scene.values.responses import FWHM_PER_SIGMA, Sensor, resampling_matrix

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
    with tempfile.TemporaryDirectory() as folder:
        scene = write_envi(Path(folder, "own.img"), cube @ view(aviris, own), own)
        model = elnas.fit(scene, labels, model=family, radius=2, max_per_class=50)
        expected, plain_seconds = timed_map(model, scene)
        for name, sensor in others.items():
            values = cube @ view(aviris, sensor)
            other = write_envi(Path(folder, "other.img"), values, sensor)
            found, seconds = timed_map(model, other, resample=True)
            lines = straight_lines(sensor.wavelengths, centres)
            linear = model.predict(write_envi(Path(folder, "linear.img"), values @ lines, own))
            kept = [f"{(ids == expected)[labels > 0].mean():.2%}" for ids in (found, linear)]
            rows.append([name, *kept, f"{seconds / plain_seconds:.1f}"])
    common.print_table(["The other sensor", "Kept", "By linear interpolation", "Time, times"], rows)
    compare_with_spectral(cube.reshape(-1, len(aviris)), aviris)


def aviris_centres() -> np.ndarray:
    """Return the wavelengths of the 200 bands of the corrected scene."""
    with (common.reference() / "scenes/indian_pines/wavelengths_220.csv").open() as file:
        rows = list(csv.DictReader(file))
    kept = [row for row in rows if row["documented_as_kept_in_corrected"] == "1"]
    return np.array([float(row["centre_nm"]) for row in kept])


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


def timed_map(model: elnas.Model, scene: Path, resample: bool = False) -> tuple[np.ndarray, float]:
    """Return the map, and the least processor time of five calls."""
    seconds = []
    for _ in range(5):
        start = time.process_time()
        ids = model.predict(scene, resample=resample)
        seconds.append(time.process_time() - start)
    return ids, min(seconds)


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
