"""The reports, as a parser reads them and, where it is installed, as Chromium shows them."""

import base64
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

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


class Page(HTMLParser):
    """A page's text, its pictures' widths, and what it would run or fetch."""

    def __init__(self, html):
        super().__init__()
        self.text = ""
        self.widths = []
        self.scripts = 0
        self.outside = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        addresses = [value for name, value in attributes if name in ("src", "href")]
        self.outside += [address for address in addresses if not address.startswith("data:")]
        self.scripts += tag == "script"
        if tag == "img":
            png = base64.b64decode(addresses[0].partition(",")[2])
            self.widths.append(int.from_bytes(png[16:20], "big"))

    def handle_data(self, data):
        self.text += data


def check_in_browser(html, page):
    Path("probed.html").write_text(html + PROBE, encoding="utf-8")
    command = [BROWSER, *FLAGS.split(), Path("probed.html").absolute().as_uri()]
    if os.geteuid() == 0:
        command.insert(1, "--no-sandbox")
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    found = json.loads(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1])
    assert (found["scripts"], found["outside"], found["images"]) == (1, 0, page.widths)
    assert found["overflow"] <= 0
    assert NAME in found["text"]


def shown(path):
    """Check that a page stands alone and keeps `NAME` as text; gives its text."""
    html = Path(path).read_text(encoding="utf-8")
    page = Page(html)
    assert (page.scripts, page.outside) == (0, [])
    assert min(page.widths) > 300
    assert NAME in page.text
    if BROWSER:
        check_in_browser(html, page)
    return page.text


def test_both_reports_stand_alone_and_keep_names_as_text(toy):
    Path("names.csv").write_text(f"id,name\n3,{NAME}\n")
    cli(
        "run scene.npy labels.npy -o out --class-names names.csv",
        "--effort 0.05 --radius 1 --ops se --protocol random",
    )
    page = shown("out/report.html")
    assert "The search" in page
    assert "This score leaks." in page
    assert "overstates how it will do on new ground" in page
    cli(
        "compare out/map.tif labels.npy --labels labels.npy --split out/split.tif",
        "--scene scene.npy --all-pixels --class-names names.csv -o c.html",
    )
    assert "Odds ratio" in shown("c.html")


def test_the_report_of_a_cross_validation_shows_the_folds(toy):
    Path("names.csv").write_text(f"id,name\n3,{NAME}\n")
    cli(
        "run scene.npy labels.npy -o out --class-names names.csv",
        "--model mkl --radius 1 --max-per-class 10",
    )
    page = shown("out/report.html")
    for phrase in ("Leak-free.", "fold 3", "trained on all labels", "plain SVM"):
        assert phrase in page
