"""A Specim capture's references, each with its own dark and its own exposure."""

from pathlib import Path

import numpy as np
import pytest

from elnas.scene.opening import open_scene
from elnas.scene.options import ReadOptions
from elnas.scene.values.calibration import read_calibration
from tests.helpers import write_envi

REFLECTANCE = np.random.default_rng(0).uniform(0.1, 0.9, (4, 20, 6))
RESPONSE = np.random.default_rng(1).uniform(300, 400, (20, 6))  # counts a millisecond


def capture(name, reflectance, exposure):
    counts = 100 + exposure * (9 + RESPONSE * reflectance)  # the dark current grows too
    write_envi(Path("capture", f"{name}.raw"), counts.astype("f4"), extra=f"tint = {exposure}")


def calibrated(source, **options):
    with open_scene(source) as scene:
        found = read_calibration(scene.meta, ReadOptions(**options).for_scene(scene.meta))
        return scene.read() * found.gain + found.offset


@pytest.fixture(autouse=True)
def folder():
    Path("capture").mkdir()
    capture("belt", REFLECTANCE, 8.0)
    capture("DARKREF_belt", 0 * REFLECTANCE, 8.0)
    capture("WHITEREF_belt", REFLECTANCE**0, 2.5)
    capture("WHITEDARKREF_belt", 0 * REFLECTANCE, 2.5)


def test_a_folder_brings_all_three():
    assert np.allclose(calibrated("."), REFLECTANCE, atol=1e-4)


def test_files_may_be_named_and_a_given_ratio_wins():
    kinds = {"dark": "DARKREF", "white": "WHITEREF", "white_dark": "WHITEDARKREF"}
    named = {option: Path(f"capture/{kind}_belt.hdr") for option, kind in kinds.items()}
    assert np.allclose(calibrated("capture/belt.hdr", **named), REFLECTANCE, atol=1e-4)
    found = calibrated("capture/belt.hdr", **named, exposure_ratio=1)
    assert np.allclose(found, 3.2 * REFLECTANCE, atol=1e-3)
