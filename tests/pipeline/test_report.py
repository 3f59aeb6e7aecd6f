"""The reports, as headless Chromium shows them."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.helpers import cli

NAME = "<script>document.title='run'</script> & $x^{"
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --user-data-dir=profile --dump-dom"
)
PROBE = """<script>addEventListener("load", () => { document.body.textContent = JSON.stringify({
  text: document.body.innerText, scripts: document.scripts.length,
  images: [...document.images].map(image => image.naturalWidth),
  outside: document.querySelectorAll("[src]:not([src^=data]), [href]:not([href^=data])").length,
  overflow: document.documentElement.scrollWidth - innerWidth}).replace(/[<>&]/g,
  mark => "\\\\u00" + mark.charCodeAt().toString(16)) })</script>"""

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not BROWSER, reason="Chromium is not installed")


def shown(page):
    Path("probed.html").write_text(Path(page).read_text(encoding="utf-8") + PROBE, encoding="utf-8")
    flags = FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0)
    command = [BROWSER, *flags, Path("probed.html").absolute().as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    found = json.loads(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1])
    assert (found["scripts"], found["outside"], min(found["images"]) > 300) == (1, 0, True)
    assert found["overflow"] <= 0
    assert NAME in found["text"]
    return found


def test_both_reports_stand_alone_and_keep_names_as_text(toy):
    Path("names.csv").write_text(f"id,name\n3,{NAME}\n")
    cli(
        "run scene.npy labels.npy -o out --class-names names.csv",
        "--effort 0.05 --radius 1 --ops se --protocol random",
    )
    page = shown("out/report.html")
    assert len(page["images"]) == 4
    assert "This score leaks." in page["text"]
    assert "overstates how it will do on new ground" in page["text"]
    cli(
        "compare out/map.tif labels.npy --labels labels.npy --split out/split.tif",
        "--scene scene.npy --all-pixels --class-names names.csv -o c.html",
    )
    assert "Odds ratio" in shown("c.html")["text"]
