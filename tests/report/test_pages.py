"""Both reports stand alone, keep names as text, and fit a narrow window."""

import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import cli
from tests.report.scenes import (
    NAMES,
    QUICK,
    TELLING_BANDS,
    saved_rows,
    script_data,
    squares,
    write_names,
)


class Page(HTMLParser):
    """A page's text, its headings, and the addresses that it would fetch."""

    def __init__(self, path):
        super().__init__()
        html = Path(path).read_text(encoding="utf-8")
        self.headings = re.findall(r"<h[23][^>]*>(.*?)</h", html)
        self.words = []
        self.outside = []
        self.feed(html)
        self.text = " ".join(self.words)

    def handle_starttag(self, tag, attributes):
        addresses = [value for name, value in attributes if name in ("src", "href")]
        self.outside += [address for address in addresses if not address.startswith(("data:", "#"))]

    def handle_data(self, data):
        if self.cdata_elem is None:
            self.words += data.split()


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """The folder of a network's run under a random split, and of a comparison."""
    folder = tmp_path_factory.mktemp("network")
    cube, labels = squares()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        np.save("scene.npy", cube)
        np.save("labels.npy", labels)
        write_names("names.csv")
        cli(
            "run scene.npy labels.npy -o out --class-names names.csv",
            "--effort 0.05 --radius 1 --ops se --protocol random --train 10%",
        )
        cli(
            "compare out/map.tif labels.npy --labels labels.npy --split out/split.tif",
            "--scene scene.npy --all-pixels --class-names names.csv -o compare.html",
        )
    return folder


def test_a_run_leads_with_the_verdict_and_ends_with_the_search(network):
    page = Page(network / "out/report.html")
    assert page.outside == []
    assert page.headings[:3] == ["Map", "Classes", "Labels to check"]
    assert page.headings[-1] == "The search"
    assert page.text.index("This score leaks.") < page.text.index("Macro-F1")
    assert "overstates how it will do on new ground" in page.text
    assert all(name in page.text for name in NAMES.values())


def test_a_comparison_stands_alone(network):
    page = Page(network / "compare.html")
    assert page.outside == []
    assert "Odds ratio" in page.text
    assert NAMES[1] in page.text


def test_a_networks_bands_that_matter_are_those_that_carry_the_classes(network):
    shares = [group["share"] for group in script_data(network / "out/report.html")["bandGroups"]]
    assert sorted(np.argsort(shares)[-3:]) == TELLING_BANDS
    assert np.take(shares, TELLING_BANDS).sum() > 0.85


@pytest.mark.parametrize("name", ["out/report.html", "compare.html"])
def test_a_phone_shows_a_page_whole_and_fetches_nothing(network, browser, name):
    browser.open(network / name, width=380)
    assert [url for url in browser.requests if not url.startswith("data:")] == [
        (network / name).as_uri()
    ]
    assert browser.value("document.title") != "run"
    assert browser.value("document.documentElement.scrollWidth") <= 380
    assert browser.value("[...document.images].every(image => image.naturalWidth > 300)")
    assert browser.value("document.querySelectorAll('table:not([data-csv])').length") == 0


def test_a_comparisons_tables_can_be_saved(network, browser):
    browser.open(network / "compare.html")
    assert ["labels", "100"] in [row[:2] for row in saved_rows(browser, "maps")]


def test_spectra_without_places_have_no_map_and_are_checked_one_by_one(browser):
    cube, labels = squares()
    spectra = cube[labels > 0][::8]
    classes = labels[labels > 0][::8]
    classes[40] = 7 if classes[40] != 7 else 1
    np.save("table.npy", spectra[:, None])
    np.save("labels.npy", classes[:, None])
    cli("run table.npy labels.npy -o out --folds 2", QUICK)
    assert "Map" not in Page("out/report.html").headings
    browser.open("out/report.html")
    header, first = saved_rows(browser, "labels-to-check")[:2]
    assert dict(zip(header, first, strict=True))["Spectrum, counted from 1"] == "41"


def test_a_model_of_chosen_bands_without_a_score_shows_them_among_all(browser):
    cube, labels = squares()
    np.save("scene.npy", cube)
    np.save("labels.npy", labels)
    quick = QUICK.removesuffix(" --workers 1")
    cli("run scene.npy labels.npy -o out --max-bands 3 --folds 0 --max-per-class 30", quick)
    used = [group["bands"][0] for group in script_data("out/report.html")["bandGroups"]]
    assert cli("info out/model.onnx --json")["used_bands"].startswith(str(used[0]))
    assert "No score." in Page("out/report.html").text
    browser.open("out/report.html")
    assert browser.value("document.querySelectorAll('.read-band').length") == len(used) <= 3
    assert len(saved_rows(browser, "spectra")) == 1 + cube.shape[2]
    assert browser.of("#layers", "innerText").split() == ["Map", "Scene", "Labels", "Confidence"]
