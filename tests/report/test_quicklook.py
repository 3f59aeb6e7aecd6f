"""The quicklook of `elnas info --plot` and of a scene in a notebook."""

import base64
import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import elnas
from elnas.report import quicklook
from elnas.report.quicklook import BandReader
from elnas.scene.opening import open_scene
from elnas.scene.options import ReadOptions
from tests.helpers import cli, refused, write_envi, write_tiff

WAVELENGTHS = "wavelength = {460, 550, 650, 850}"


def flag(side=30):
    """Three upright stripes that are bright in the red, the green and the blue band."""
    spectra = np.array([[1, 1, 9, 5], [1, 9, 1, 5], [9, 1, 1, 5]]) * 100
    return np.broadcast_to(spectra.repeat(side // 3, 0), (side, side, 4)).astype(np.uint16)


def image_in(html):
    content = base64.b64decode(re.search(r"base64,([^\"]+)", html)[1])
    return np.asarray(Image.open(io.BytesIO(content)))


def test_a_notebook_shows_a_calibrated_scene_in_colour():
    gain = np.random.default_rng(0).integers(1, 9, (1, 30, 4)).astype(np.uint16)
    write_envi("raw.img", 50 + gain * flag(), extra=WAVELENGTHS)
    write_envi("dark.img", np.full_like(gain, 50))
    write_envi("white.img", 50 + 1000 * gain)
    with elnas.open("raw.img", dark="dark.img", white="white.img") as scene:
        html = scene._repr_html_()
    assert "Colour: 650 nm, 550 nm, 460 nm" in html
    expected = 255 * np.eye(3).repeat(10, 0)
    assert image_in(html)[7, :, :3] == pytest.approx(expected, abs=1)
    assert "<img" not in scene._repr_html_()  # it is closed now


def test_the_notebooks_quicklook_needs_only_the_base_install():
    code = (
        "import sys, numpy, elnas; elnas.open(numpy.ones((5, 6, 4)))._repr_html_();"
        "print({'PIL', 'matplotlib', 'torch', 'sklearn'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_large_tiled_file_shows_only_its_middle_in_a_notebook(monkeypatch):
    monkeypatch.setattr(quicklook, "QUICK_BYTES", 1000)
    monkeypatch.setattr(quicklook, "THUMBNAIL_SIDE", 16)
    write_tiff("tiles.tif", flag(60), tiled=True, blockxsize=16, blockysize=16)
    write_envi("lines.img", flag(60))
    with elnas.open("tiles.tif") as tiles, elnas.open("lines.img") as lines:
        assert "the middle only" in tiles._repr_html_()
        assert image_in(tiles._repr_html_()).shape[:2] == (16, 16)
        assert image_in(lines._repr_html_()).shape[:2] == (15, 15)


@pytest.mark.parametrize(
    ("names", "colour", "false_colour"),
    [
        ("B02, B03, B04, B05, B08, B8A", [2, 1, 0], [4, 2, 1]),
        ("NIR, Red edge, Red, Green, Blue, Pan", [2, 3, 4], [0, 2, 3]),
    ],
)
def test_bands_without_wavelengths_are_found_by_name(names, colour, false_colour):
    write_envi("scene.img", np.ones((4, 5, 6), np.uint16), extra=f"band names = {{{names}}}")
    with open_scene("scene.img") as scene:
        composites = BandReader(scene, ReadOptions()).composites()
    assert composites == {"Colour": colour, "False colour": false_colour}


def test_info_draws_a_scene_and_never_over_an_input():
    write_envi("scene.img", flag(), extra=WAVELENGTHS)
    assert cli("info scene.hdr --plot look.png --json")["bands"] == 4
    image = np.asarray(Image.open("look.png").convert("RGB"))
    left = image[:, : image.shape[1] // 3]
    middles = [np.nonzero((left == color).all(2))[1].mean() for color in 255 * np.eye(3)]
    assert middles == sorted(middles)
    Image.fromarray(flag()[:, :, :3].astype(np.uint8)).save("photo.png")
    assert "is an input" in refused("info photo.png --plot photo.png --overwrite")
    cli("info photo.png --plot photo.svg")
    assert "Colour: band 1, band 2, band 3" in Path("photo.svg").read_text()
