"""A user labels a scene in Chromium. What the page shows is checked against the files."""

import resource
from pathlib import Path

import numpy as np
import psutil
import pytest
import rasterio

from elnas.scene.labels.reading import read_labels
from tests.browser import wait_for
from tests.helpers import ids_of
from tests.labelling.driving import Page, Server
from tests.labelling.scenes import MARKUP, QUICK, SHAPE, write_scene

COMMAND = ("scene.tif", "-o", "labels.tif")


def saved():
    return np.maximum(ids_of("labels.tif"), 0)


def colors_in_file():
    with rasterio.open("labels.tif") as file:
        return {key: color[:3] for key, color in file.colormap(1).items()}


@pytest.fixture(autouse=True)
def own_tab(browser):
    """Each test has a new tab, whose scripts must not throw."""
    first = browser.tab
    browser.new_tab()
    yield
    errors = list(browser.errors)
    browser.close_tab()
    browser.switch_to(first)
    assert errors == []


def test_from_the_first_stroke_to_a_trained_model(browser):
    truth = write_scene()
    with Server(*COMMAND, "--drop-bands", "1", "--run-options", QUICK) as server:
        page = Page(browser, server, SHAPE)
        assert "Paint two classes" in page.text("#badge")
        page.name_class(MARKUP)
        page.press("]", "]")
        page.drag((8, 10), (30, 10))
        assert np.array_equal(np.nonzero(saved()[:, 10])[0], np.arange(7, 32))

        page.press("2", "p")
        for corner in [(10, 25), (10, 35), (20, 35), (20, 25), (10, 25)]:
            page.drag(corner)
        assert saved()[11:20, 26:35].all()
        assert "Preview" in page.text("#badge")
        browser.hover(page.point((35, 50)))
        page.wait_for_text("#readout", "novel")
        assert browser.value("document.querySelectorAll('#spectrum .median').length") == 3

        page.name_class("water", key="a")
        page.press("w", "]", "]", "]")
        page.drag((35, 50))
        assert np.array_equal(saved() == 3, truth == 3)
        page.press("e")
        page.drag((0, 50), (39, 50))
        assert not saved()[:, 49:52].any()

        browser.of("#opacity", "value = 100")
        browser.of("#opacity", "dispatchEvent(new Event('input'))")
        places = [(35, 15), (35, 30), (20, 50)]
        expected = [colors_in_file()[key] for key in (1, 2, 3)]
        assert page.colors(*places) == expected

        page.click("#train")
        wait_for(psutil.Process(server.process.pid).children)
        page.click("#cancel")
        page.wait_for_text("#stage", "Cancelled")
        assert psutil.Process(server.process.pid).children(recursive=True) == []

        page.click("#scored")
        page.press("Ctrl+Enter")
        wait_for(lambda: page.text("#stage") != "Cancelled.")
        wait_for(lambda: browser.of("#cancel", "hidden"), seconds=600)
        assert "Trained" in page.text("#score"), browser.of("#log", "textContent")
        page.wait_for_text("#badge", "trained model's map")
        assert page.colors(*places) == expected
        assert np.mean(np.maximum(ids_of("labels_run/map.tif"), 0) == truth) > 0.99
        assert "--drop-bands=1" in browser.of("#log", "textContent")
        model = browser.download("#model-link", "model.onnx")
        assert model == Path("labels_run/model.onnx").read_bytes()

        page.drag((20, 10))
        assert "labels have changed" in page.text("#result")
        assert MARKUP in page.text("#classes")
        assert browser.value("[document.title, document.images.length]") == [
            "scene · elnas label",
            0,
        ]
        assert all(url.startswith((server.url, "data:")) for url in browser.requests)
        browser.open(browser.of("#report-link", "href"))
        assert MARKUP in browser.of("#legend-entries", "innerText")


def test_the_keyboard_alone_labels_a_list_and_clusters_start_one(browser):
    write_scene()
    truth = write_scene("other.tif", seed=1)
    Path("list.csv").write_text("scene\nscene.tif\nother.tif\n")
    with Server("list.csv", "-o", "labels.csv", "--run-options", "--no-such-option") as server:
        page = Page(browser, server, SHAPE)
        page.press("0", "Shift+ArrowRight", "Enter", *["Shift+ArrowDown"] * 3, "Shift+Enter")
        rows, cols = np.nonzero(ids_of("labels/scene.tif") == 1)
        assert (np.ptp(rows), np.ptp(cols), len(rows)) == (3, 0, 4)
        page.press("Ctrl+z", "Ctrl+z")
        assert not (ids_of("labels/scene.tif") > 0).any()
        page.press("Ctrl+y")
        assert (ids_of("labels/scene.tif") > 0).sum() == 1

        page.press("PageDown", "c", "[", "[", "[")
        assert "Clusters" in page.text("#badge")
        page.click("#all-clusters")
        labels = read_labels("labels/other.tif").ids
        assert len(set(zip(labels[labels > 0], truth[labels > 0], strict=True))) == 3
        page.press("n")
        page.wait_for_text("#suggestion", "Place 1 of")
        for caption in ("doubt", "novelty"):
            page.press("l")
            assert caption in page.text("#badge")
        page.press(".", "?")
        assert browser.value("[byId('view').value, byId('help').open]") == ["One band", True]

        browser.reload()
        assert browser.value("document.title") == "other · elnas label"
        page.click("#train")
        page.wait_for_text("#stage", "No such option: --no-such-option")


def test_a_second_finger_pinches_and_paints_nothing(browser):
    write_scene()
    with Server(*COMMAND) as server:
        page = Page(browser, server, SHAPE)
        browser.touch([page.point((10, 10))], [page.point((10, 14))], [page.point((10, 19))])
        browser.wait_until_idle()
        assert np.argwhere(saved()).tolist() == [[10, col] for col in range(10, 20)]
        x, y = page.point((20, 30))
        browser.touch(*([(x - spread, y), (x + spread, y)] for spread in (30, 60, 90)))
        browser.wait_until_idle()
        assert browser.of("#canvas", "classList.contains('zoomed')")
        assert np.count_nonzero(saved()) == 10


def test_no_stroke_is_lost_to_a_second_tab_a_full_disk_a_reload_or_a_kill(browser):
    def stroke(row):
        page.drag((row, 10), (row, 19))

    def saved_rows():
        return np.flatnonzero(saved().sum(1) == 10).tolist()

    def limit_file_size(size):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    write_scene()
    with Server(*COMMAND) as server:
        page = Page(browser, server, SHAPE)
        stroke(10)
        first_tab = browser.tab
        browser.new_tab()
        Page(browser, server, SHAPE)
        stroke(12)
        browser.close_tab()
        browser.switch_to(first_tab)
        page.wait_for_text("#classes", "20")
        assert page.colors((12, 15)) == [colors_in_file()[1]]

        limit_file_size(500)
        stroke(14)
        assert "Not saved" in page.text("#alert")
        assert saved_rows() == [10, 12]
        limit_file_size(resource.RLIM_INFINITY)
        page.wait_for_text("#saved", "Saved in labels.tif")
        assert saved_rows() == [10, 12, 14]
        browser.reload()
        assert "30" in page.text("#classes")

        limit_file_size(500)
        stroke(16)
        server.kill()
    page.wait_for_text("#alert", "does not answer")
    browser.drag(page.point((18, 10)), page.point((18, 19)))
    page.wait_for_text("#alert", "keeps 2 unsaved changes")
    assert saved_rows() == [10, 12, 14]

    with Server(*COMMAND, port=server.port) as server:
        page.wait_for_text("#alert", "was restarted")
        browser.close_tab()
        browser.new_tab()
        Page(browser, server, SHAPE)
        assert saved_rows() == [10, 12, 14, 16, 18]
        assert browser.value("localStorage.length") == 0
