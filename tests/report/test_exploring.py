"""A user explores a run's report in Chromium. What it shows is checked against the run's files."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
import rasterio
from PIL import Image

from elnas.report import map_data, map_layout
from elnas.report.pictures import RIGHT, WRONG
from tests.browser import wait_for
from tests.helpers import UTM, cli, ids_of, write_tiff
from tests.report.scenes import (
    IDS,
    NAMES,
    PLANTED,
    QUICK,
    saved_rows,
    script_data,
    squares,
    write_names,
)

READ_TIP = """((tip) => {
  const terms = [...tip.querySelectorAll("dt")];
  const pairs = terms.map((term) => [term.textContent, term.nextSibling.textContent]);
  return !tip.checkVisibility() ? null : { ...Object.fromEntries(pairs), text: tip.innerText };
})"""


class Map:
    """The map of an open report, as its user sees it."""

    def __init__(self, browser, report, width=1000):
        browser.open(report, width, 700)
        self.browser = browser

    def point(self, right=0.5, down=0.5):
        """Return the point of the window that lies at these shares of the map's frame."""
        x, y, width, height = self.browser.box("#map-canvas")
        return round(x + right * width), round(y + down * height)

    def tip(self, name="map-tip"):
        """Return what the tip says, with its pixel's row and column as `place`."""
        found = self.browser.value(f"{READ_TIP}(document.getElementById('{name}'))")
        if found:
            found["place"] = tuple(map(int, re.findall(r"(?:row|column) (\d+)", found["text"])))
        return found

    def suspect(self):
        """Return what the page says of the object that Show went to."""
        return self.tip("suspect-readout")

    def at(self, point):
        self.browser.hover(point)
        return self.tip()

    def tips(self, count):
        """Return the tips at points that are spread over the frame, where they meet a scene."""
        points = [self.point(*shares) for shares in np.random.default_rng(0).random((count, 2))]
        return list(filter(None, map(self.at, points)))

    def picture(self):
        """Return the window's colours, with the pointer out of the way."""
        self.point()
        self.browser.hover((0, 0))
        return np.asarray(Image.open(io.BytesIO(self.browser.screenshot())).convert("RGB"))

    def columns_across(self):
        """Return how many of the scene's columns lie in the middle fifth of the frame."""
        return self.at(self.point(0.6))["place"][1] - self.at(self.point(0.4))["place"][1]


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    """The folder of a cross-validated run on a georeferenced scene with one wrong label."""
    folder = tmp_path_factory.mktemp("field")
    cube, labels = squares()
    assert (labels[PLANTED] == 1).all()
    labels[PLANTED] = 3
    cube[:6, :6] = 0
    write_tiff(folder / "scene.tif", cube, nodata=0, **UTM)
    write_tiff(folder / "labels.tif", np.where(cube[:, :, 0] > 0, labels, 0), **UTM)
    write_names(folder / "names.csv")
    inputs = [folder / "scene.tif", folder / "labels.tif", "--class-names", folder / "names.csv"]
    cli("run", *inputs, "-o", folder, QUICK, "--max-per-class 40")
    return folder


@pytest.fixture
def page(field, browser):
    yield Map(browser, field / "report.html")
    assert browser.errors == []


def test_the_pointer_names_what_the_files_hold(field, page):
    mapped, labels, folds = (ids_of(field / f"{name}.tif") for name in ("map", "labels", "folds"))
    with rasterio.open(field / "map.confidence.tif") as file:
        confidence = file.read(1)
        tips = page.tips(20)
        assert len(tips) > 10
        for tip in tips:
            place = tip["place"]
            assert tip["Map"] == NAMES.get(mapped[place], "no data")
            assert tip["Label"] == NAMES.get(labels[place], "none")
            assert tip.get("Role") == (f"fold {folds[place]}" if folds[place] > 0 else None)
            assert tip.get("Confidence", "nan%") == f"{100 * confidence[place]:.0f}%"
            assert "x {:.0f}, y {:.0f}".format(*file.xy(*place)) in tip["text"]
    assert page.at(page.point(0.12, 0.1))["Map"] == "no data"
    assert page.at(page.point(0.002, 0.5)) is None


def test_each_layer_is_drawn_in_crisp_pixels_of_its_own_colours(field, page):
    colors = {item["id"]: item["color"] for item in script_data(field / "report.html")["classes"]}
    page.browser.click("[data-suspect]")
    seen = {}
    for layer in ("map", "scene", "labels", "confidence", "errors", "roles"):
        page.browser.click(f"#layers [value={layer}]")
        x, y = page.point()
        square = page.picture()[y - 5 : y + 5, x - 5 : x + 5]
        assert (square == square[0, 0]).all()
        seen[layer] = tuple(square[0, 0])
    assert seen["map"] == tuple(colors[ids_of(field / "map.tif")[15, 21]])
    assert seen["labels"] == tuple(colors[3])
    assert seen["errors"] == WRONG.color
    assert len(set(seen.values())) >= 5

    page.browser.click("#layers [value=errors]")
    assert (page.picture() == RIGHT.color).all(2).mean() > 0.1
    page.browser.click("#legend-entries button:last-child")
    assert (page.picture() == RIGHT.color).all(2).mean() < 0.001


def test_the_wheel_zooms_about_the_pointer_and_the_mouse_pans(page):
    point = page.point(0.3, 0.7)
    before = page.at(point)["place"]
    whole = page.columns_across()
    page.browser.wheel(point, -240)
    assert page.at(point)["place"] == before
    assert page.columns_across() < whole / 2
    moved = point[0] + 150, point[1] - 90
    page.browser.drag(point, (point[0] + 50, point[1]), moved)
    assert page.at(moved)["place"] == before != page.at(point)["place"]
    page.browser.click("#zoom-fit")
    assert page.at(page.point(0.3, 0.7))["place"] == before


def test_the_wheel_scrolls_the_page_past_a_map_that_is_shown_whole(page):
    point = page.point()
    before = page.browser.value("scrollY")
    page.browser.wheel(point, 120)
    wait_for(lambda: page.browser.value("scrollY") > before)


def test_keys_zoom_and_pan(page):
    whole = page.columns_across()
    page.browser.click("#map-canvas")
    for key in ("+", "+"):
        page.browser.press(key)
    row, col = page.tip()["place"]
    for key in ("ArrowRight", "ArrowUp"):
        page.browser.press(key)
    assert page.tip()["place"][0] < row
    assert page.tip()["place"][1] > col
    assert page.columns_across() < whole / 2
    page.browser.press("0")
    assert page.columns_across() == whole


def test_fingers_pinch_pan_and_tap(page):
    whole = page.columns_across()
    x, y = page.point(0.52, 0.52)
    page.browser.touch(*([(x - spread, y), (x + spread, y)] for spread in (30, 60, 90)))
    page.browser.touch([(x, y)])
    tapped = page.tip()["place"]
    page.browser.touch([(x, y)], [(x + 40, y + 50)], [(x + 80, y + 100)])
    page.browser.touch([(x + 80, y + 100)])
    assert page.tip()["place"] == tapped
    assert page.columns_across() < whole / 2


def test_the_wrong_label_leads_the_list_and_a_click_shows_it(page):
    header, first = saved_rows(page.browser, "labels-to-check")[:2]
    found = dict(zip(header, first, strict=True))
    assert (found["Labelled as"], found["Looks like"]) == ("'" + NAMES[3], NAMES[1])
    assert (found["Test pixels"], found["Row"], found["Column"]) == ("25", "15", "21")
    assert (float(found["x"]), float(found["y"])) == UTM["transform"] * (21.5, 15.5)
    page.browser.click("[data-suspect]")
    tip = page.suspect()
    assert (tip["place"], tip["Label"], tip["Held-out class"]) == ((15, 21), NAMES[3], NAMES[1])
    assert 0 <= page.browser.of("#map-canvas", "getBoundingClientRect().top") < 700
    assert page.at(page.point())["place"] == (15, 21)


def test_the_way_back_from_show_ends_at_the_objects_row(page):
    page.browser.click("[data-suspect]")
    page.browser.click("#suspect-back")
    assert page.suspect() is None
    assert page.browser.value("document.activeElement.textContent") == "Show"
    assert 0 <= page.browser.value("document.activeElement.getBoundingClientRect().top") < 700
    assert page.at(page.point(0.12, 0.1))["Map"] == "no data"  # the whole map is in view again


def test_on_a_phone_swipes_scroll_past_the_map_and_show_hides_nothing(field, browser):
    page = Map(browser, field / "report.html", width=380)
    for _ in range(2):
        x, y = page.point()
        before = browser.value("scrollY")
        browser.touch(*([(x, y - up)] for up in (0, 8, 30, 60)))
        wait_for(lambda before=before: browser.value("scrollY") > before)
        assert browser.value("getComputedStyle(byId('map-canvas')).touchAction") == "pan-y"
    page = Map(browser, field / "report.html", width=380)
    browser.click("[data-suspect]")
    canvas, readout = (
        browser.of(name, "getBoundingClientRect().toJSON()") for name in ("#map-canvas", "#suspect")
    )
    assert page.tip() is None
    assert -1 <= canvas["top"] < canvas["bottom"] <= readout["top"] < 600


def test_the_keyboards_readout_has_a_marker(page):
    def darkest_beside_the_middle():
        x, y = page.point()
        screen = np.asarray(Image.open(io.BytesIO(page.browser.screenshot())).convert("L"))
        return screen[y - 2 : y + 3, x + 11 : x + 17].min()

    page.browser.click("#layers [value=labels]")
    page.browser.of("#map-canvas", "focus()")
    assert darkest_beside_the_middle() > 30
    page.browser.press("0")
    assert darkest_beside_the_middle() < 10


def test_long_names_are_shown_to_their_end(page):
    is_whole = """[...document.querySelectorAll(".name")].every((name) => {
      const text = new Range();
      text.selectNodeContents(name);
      const [inner, outer] = [text, name].map((own) => own.getBoundingClientRect());
      return inner.right <= outer.right + 1 && inner.height <= outer.height + 1;
    })"""
    assert page.browser.value(is_whole)


def test_the_most_confused_pair_is_named_and_outlined(field, page):
    confusion = json.loads((field / "metrics.json").read_text())["confusion"]
    sentence = f"most confused pair is {NAMES[3]} and {NAMES[1]}: {confusion[1][0]} test pixels"
    assert sentence in " ".join(page.browser.of(".findings", "textContent").split())
    place = "[cell.parentElement.sectionRowIndex, cell.cellIndex - 1]"
    outlined = page.browser.value(
        f"[...document.querySelectorAll('.confused')].map(cell => {place})"
    )
    assert outlined == [[0, 1]] * bool(confusion[0][1]) + [[1, 0]]


def test_keys_and_fingers_read_the_spectra_as_they_are_drawn(field, page):
    def values():
        found = page.tip("spectra-tip")
        return sorted(float(key.replace(",", "")) for key in found.keys() - {"text", "place"})

    medians = np.sort(
        [c["median"][4] for c in script_data(field / "report.html")["spectra"]["classes"]]
    )
    page.browser.click("#spectra-view [value=difference]")
    page.browser.of("#spectra-chart", "focus()")
    page.browser.press("Home", *["ArrowRight"] * 4)
    assert "differences from the average at band 5" in page.tip("spectra-tip")["text"]
    assert values() == pytest.approx(medians - medians.mean(), abs=0.1)
    page.browser.click("#spectra-view [value=values]")
    x, y, width, height = page.browser.box("#spectra-chart")
    page.browser.touch([(x + width - 15, y + height / 2)])
    assert "medians at band 20" in page.tip("spectra-tip")["text"]


def test_saved_tables_hold_the_metrics_and_keep_names_as_text(field, page):
    metrics = json.loads((field / "metrics.json").read_text())
    names = [NAMES[1], "'" + NAMES[3], NAMES[7]]
    header, *rows = saved_rows(page.browser, "classes")
    assert [row[1] for row in rows] == names
    f1 = [float(row[header.index("F1")]) for row in rows]
    assert f1 == pytest.approx([100 * row["f1"] for row in metrics["per_class"]], abs=0.051)

    header, *rows = saved_rows(page.browser, "confusion")
    assert header[1:] == [row[0] for row in rows] == [*names, "Total"]
    counts = np.array(metrics["confusion"])[:, :-1]
    counts = np.column_stack([counts, counts.sum(1)])
    assert np.array(rows)[:, 1:].astype(int).tolist() == np.vstack([counts, counts.sum(0)]).tolist()


def test_the_spectra_are_the_classes_own(page):
    cube, labels = squares()
    header, *rows = saved_rows(page.browser, "spectra")
    assert header[7:] == [
        f"{NAMES[7]}, {level}" for level in ("median", "10th percentile", "90th percentile")
    ]
    expected = np.percentile(cube[labels == 7], [50, 10, 90], axis=0).T
    assert np.array(rows, float)[:, 7:] == pytest.approx(expected, rel=0.06)
    spreads = "document.querySelectorAll('.spread').length"
    assert page.browser.value(spreads) == len(IDS)
    page.browser.click("#spectra-classes button")
    assert page.browser.value(spreads) == len(IDS) - 1


def test_a_long_reduced_belt_names_true_classes_and_keeps_suspects_in_full(browser, monkeypatch):
    monkeypatch.setattr(map_layout, "MAX_PIXELS", 1500)
    monkeypatch.setattr(map_data, "CLOSE_UP", 12)
    cube, pieces = squares(402, 24)
    belt = np.random.default_rng(0).normal(np.linspace(300, 900, 20), 20, cube.shape)
    is_piece = (pieces > 0) & (np.indices(pieces.shape) // 6 % 2 == 1).all(0)
    labels = np.where(is_piece, pieces, 0)
    labels[199:204, 7:12] = 0  # a piece whose label was forgotten
    np.save("belt.npy", np.where(is_piece[:, :, None], cube, belt).astype(np.uint16))
    np.save("labels.npy", labels)
    cli("run belt.npy labels.npy -o out --background 0 --folds 2 --max-per-class 40", QUICK)
    mapped = ids_of("out/map.tif")

    page = Map(browser, "out/report.html")
    assert "one row in 3 and one column in 3" in browser.of("#reduced", "innerText")
    tips = page.tips(24)
    assert np.ptp([tip["place"][0] for tip in tips]) > 250
    for tip in tips:
        key = mapped[tip["place"]]
        assert tip["Map"] == (f"class {key}" if key else "background")
    browser.click("[data-suspect]")
    assert (page.suspect()["place"], page.suspect()["Label"]) == ((201, 9), "background")
    x, y = page.point()
    assert page.at((x + 20, y + 20))["place"] == (202, 10)
    by_object = json.loads(Path("out/metrics.json").read_text())["by_object"]
    assert sum(int(row[2]) for row in saved_rows(browser, "objects")[1:]) == by_object["pieces"]


def test_a_list_shows_a_bounded_number_of_scenes_with_the_suspect_one(browser, monkeypatch):
    monkeypatch.setattr("elnas.pipeline.run.reporting.MAX_SCENES", 3)
    for number in range(6):
        cube, labels = squares(18, 24, seed=number)
        if number == 5:
            labels[PLANTED] = 3
        np.save(f"line_two_late_shift_chip{number}.npy", cube)
        np.save(f"labels{number}.npy", labels)
    lines = [f"line_two_late_shift_chip{number}.npy,labels{number}.npy" for number in range(6)]
    Path("list.csv").write_text("\n".join(["scene,labels", *lines]))
    cli("run list.csv -o out --folds 2 --max-per-class 40", QUICK)

    page = Map(browser, "out/report.html")
    assert "3 of the 6 scenes" in browser.of("body", "innerText")
    names = set()
    for tip in page.tips(20):
        name = re.search(r"chip\d", tip["text"])[0]
        assert (
            tip["Map"]
            == f"class {ids_of(f'out/maps/line_two_late_shift_{name}.tif')[tip['place']]}"
        )
        names.add(name)
    assert names == {"chip0", "chip1", "chip5"}
    browser.click("[data-suspect]")
    assert "chip5.npy" in page.suspect()["text"]
    assert browser.of("#scene-choice", "selectedOptions[0].text") == "3. …chip5.npy"
    browser.of("#scene-choice", "value = '1'")
    browser.of("#scene-choice", "dispatchEvent(new Event('change'))")
    assert "chip1.npy" in page.at(page.point())["text"]
