"""`elnas sample` and `elnas evaluate --areas`, with the filling in between."""

import csv
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from rasterio import Affine
from rasterio.crs import CRS

import elnas
from elnas.scene.base import Grid
from elnas.scene.formats.writers.create import write_raster
from elnas.scene.formats.writers.raster import Raster
from elnas.scene.labels.legend import Legend
from elnas.scene.labels.raster import stripwise
from elnas.scene.schema import ClassInfo
from tests.filling import UNPLACED, fields_of, fill, pixels_of
from tests.helpers import UTM, cli, refused, write_tiff
from tests.scene.test_labels import box, drawing

pytestmark = pytest.mark.filterwarnings("ignore:'crs' was not provided")

NAMES = {1: "Forest", 3: "Crop", 7: "Open water"}
MAPPED = np.repeat([0, 1, 3, 7], [10, 60, 28, 2])[:, None].repeat(50, 1)  # 0 is nodata
TRUTH = np.where(np.arange(50) % 5 == 0, 3, MAPPED)
EVALUATE = "evaluate map.tif points.gpkg --areas"


def write_map(ids=MAPPED, names=NAMES, unknown=False):
    classes = tuple(ClassInfo(id=key, name=name, color=(0, 0, 0)) for key, name in names.items())
    grid = Grid(*ids.shape, CRS.from_string(UTM["crs"]), UTM["transform"])
    write_raster(Path("map.tif"), Raster(grid, Legend(classes, unknown)), ids)


def sampled(options="-n 120"):
    """Draw a sample of the map, and give its rows and columns."""
    cli("sample map.tif -o points.gpkg", options)
    return pixels_of("points.gpkg", UTM["transform"])


def point(row, col):
    return {"type": "Point", "coordinates": UTM["transform"] * (col + 0.5, row + 0.5)}


def by_hand(mapped, true, ids=MAPPED):
    """Each true class's area in m²: the sum of the ground that its points stand for."""
    weights = np.array([900 * (ids == key).sum() / (mapped == key).sum() for key in mapped])
    return {int(key): pytest.approx(weights[true == key].sum()) for key in np.unique(true)}


def areas_of(found):
    return {row["id"]: row["area_m2"] for row in found["areas"] if row["area_m2"]}


def test_a_sample_is_stratified_and_gives_nothing_away():
    write_map()
    rows, cols = sampled()
    fields = fields_of("points.gpkg")
    assert fields.pop("id") == list(range(1, 121))
    assert fields.pop("class") == [None] * 120
    assert [len(set(values)) for values in fields.values()] == [1]
    assert np.bincount(MAPPED[rows, cols])[[0, 1, 3, 7]].tolist() == [0, 68, 32, 20]
    assert len(set(zip(rows, cols, strict=True))) == 120
    assert abs(np.corrcoef(np.arange(120), MAPPED[rows, cols])[0, 1]) < 0.25
    assert b"Forest" not in Path("points.gpkg").read_bytes()


def test_a_seed_repeats_a_sample_and_a_filled_one_is_not_replaced():
    write_map()
    first = sampled()
    assert "exists" in refused("sample map.tif -o points.gpkg")
    Path("points.gpkg-wal").write_text("what QGIS had not merged")
    assert np.array_equal(sampled("-n 120 --overwrite"), first)
    assert not Path("points.gpkg-wal").exists()
    assert not np.array_equal(sampled("-n 120 --overwrite --seed 1"), first)


def test_names_ids_and_blanks_may_be_mixed(monkeypatch):
    monkeypatch.setattr(stripwise, "STRIP_PIXELS", 1)
    write_map()
    pixels = sampled()
    spellings = [str, NAMES.get, lambda key: f" {NAMES[key].upper()} ", lambda key: f"{key}.0"]
    values = [spellings[n % 4](key) for n, key in enumerate(TRUTH[pixels].tolist())]
    fill("points.gpkg", [None, "", " ", *values[3:]])
    found = cli(EVALUATE, "--json")
    assert areas_of(found) == by_hand(MAPPED[pixels][3:], TRUTH[pixels][3:])
    assert [row["name"] for row in found["areas"]] == list(NAMES.values())
    assert found["total_m2"] == 90 * 50 * 900
    assert "left out: 3" in found["warnings"][0]
    text = cli(EVALUATE)
    assert "Estimated, ha" in text
    assert f"{found['areas'][0]['area_m2'] / 10_000:.2f} ± " in text
    assert "drawn at random" in text


@pytest.mark.parametrize("saved_as", ["numbers.gpkg", "points.shp", "points.geojson"])
def test_a_sample_may_be_saved_in_another_form(saved_as):
    write_map()
    pixels = sampled()
    fill("points.gpkg", [np.nan, *TRUTH[pixels][1:]], saved_as, float)
    found = cli("evaluate map.tif", saved_as, "--areas --json")
    assert areas_of(found) == by_hand(MAPPED[pixels][1:], TRUTH[pixels][1:])


def test_edits_count_while_the_gis_still_has_the_file_open():
    write_map()
    pixels = sampled()
    with closing(sqlite3.connect("points.gpkg")) as database:
        database.execute("PRAGMA journal_mode = WAL")
        with database:
            edits = [(key, number) for number, key in enumerate(TRUTH[pixels].tolist(), 1)]
            database.executemany("UPDATE points SET class = ? WHERE id = ?", edits)
        assert areas_of(cli(EVALUATE, "--json")) == by_hand(MAPPED[pixels], TRUTH[pixels])


@pytest.mark.parametrize(
    "place",
    [
        UTM,
        {},
        {"transform": UTM["transform"]},
        {"crs": "EPSG:4326", "transform": Affine(0.01, 0, 179.8, 0, -0.01, 0.5)},
    ],
)
def test_every_format_holds_the_same_pixels(place):
    is_placed = "crs" in place
    write_tiff("map.tif", MAPPED, **place)
    for suffix in ("gpkg", "geojson", "csv"):
        cli(f"sample map.tif -n 60 -o points.{suffix}")
    pixels = pixels_of("points.gpkg", place.get("transform", UNPLACED))
    values = TRUTH[pixels].tolist()
    fill("points.gpkg", values)
    document = json.loads(Path("points.geojson").read_text())
    rows = list(csv.reader(Path("points.csv").read_text().splitlines()))
    for feature, row, value in zip(document["features"], rows[1:], values, strict=True):
        feature["properties"]["class"] = value
        row[1] = str(value)
    Path("points.geojson").write_text(json.dumps(document))
    Path("points.csv").write_text("\n".join(map(";".join, rows)))
    found = elnas.areas("map.tif", "points.gpkg")
    assert elnas.areas("map.tif", "points.geojson") == found
    assert elnas.areas("map.tif", "points.csv") == found
    expected = np.zeros((8, 8), int)
    np.add.at(expected, (MAPPED[pixels], TRUTH[pixels]), 1)
    assert found.counts == expected[np.ix_([*NAMES], [*NAMES])].tolist()
    assert (found.areas[0].area_m2 is not None) == is_placed
    assert ("Estimated, pixels" in str(found)) != is_placed


def test_a_class_that_was_never_mapped_gets_an_area(caplog):
    write_map()
    pixels = sampled()
    fill("points.gpkg", ["Bog"] * 10 + TRUTH[pixels][10:].tolist())
    bog = elnas.areas("map.tif", "points.gpkg").areas[-1]
    assert (bog.id, bog.name, bog.mapped_m2) == (8, "Bog", 0)
    assert bog.area_m2 == by_hand(MAPPED[pixels], np.arange(120) < 10)[1]
    assert (bog.users_accuracy, bog.producers_accuracy) == (None, 0)
    assert "If it is misspelt" in caplog.text
    assert "no such class as 'Bog'" in caplog.text


def test_unknown_pixels_are_sampled_and_never_right():
    ids = np.where(np.arange(50) < 10, 254, MAPPED)
    write_map(ids, unknown=True)
    pixels = sampled()
    true = np.maximum(MAPPED[pixels], 1)
    fill("points.gpkg", true)
    found = cli(EVALUATE, "--json")
    assert areas_of(found) == by_hand(ids[pixels], true, ids)
    assert found["oa"] == pytest.approx(1 - (ids == 254).sum() / (ids > 0).sum())
    assert np.shape(found["error_matrix"]) == (4, 3)
    assert "\nunknown " in cli(EVALUATE)


def test_a_background_of_0_is_a_class():
    write_map(names={0: "background", **NAMES})
    pixels = sampled()
    fill("points.gpkg", TRUTH[pixels])
    expected = by_hand(MAPPED[pixels], TRUTH[pixels])
    assert 0 in expected
    assert areas_of(cli(EVALUATE, "--json")) == expected
    labels = np.full(MAPPED.shape, 255, np.uint8)
    labels[pixels] = TRUTH[pixels]
    write_tiff("sample.tif", labels, nodata=255, **UTM)
    assert areas_of(cli("evaluate map.tif sample.tif --areas --json")) == expected
    write_tiff("sample.tif", np.where(labels == 255, 0, labels), **UTM)
    assert "another nodata value" in refused("evaluate map.tif sample.tif --areas")


def test_0_is_a_class_of_another_tools_map_on_request_or_beside_other_nodata():
    def strata(options=""):
        drawn = cli("sample map.tif -o points.gpkg --overwrite --json", options)
        return [row["id"] for row in drawn["classes"]]

    write_tiff("map.tif", MAPPED, **UTM)
    assert strata() == [1, 3, 7]
    assert strata("--background 0") == [0, 1, 3, 7]
    pixels = pixels_of("points.gpkg", UTM["transform"])
    fill("points.gpkg", MAPPED[pixels] + 1)
    assert cli(EVALUATE, "--id-offset 1 --json")["oa"] == pytest.approx(1)
    assert "another --background" in refused(EVALUATE)
    write_tiff("map.tif", MAPPED, nodata=7, **UTM)
    assert strata() == [0, 1, 3]


def test_class_names_link_a_sample_to_a_map():
    write_tiff("map.tif", MAPPED, **UTM)
    pixels = sampled()
    expected = by_hand(MAPPED[pixels], TRUTH[pixels])
    fill("points.gpkg", [NAMES[key] for key in TRUTH[pixels]])
    assert "--class-names" in refused(EVALUATE)
    found = elnas.areas("map.tif", "points.gpkg", class_names=NAMES)
    assert areas_of(found.model_dump()) == expected
    assert [row.name for row in found.areas] == list(NAMES.values())

    write_map()
    fill("points.gpkg", [{1: 3, 3: 1, 7: "open water"}[key] for key in TRUTH[pixels]])
    found = elnas.areas("map.tif", "points.gpkg", class_names={3: "forest", 1: "crop"})
    assert areas_of(found.model_dump()) == expected


def test_thin_strata_widen_the_intervals_or_are_refused():
    write_map()
    forest = [(point(20, 2 * col), 1) for col in range(20)]
    crop = [(point(80, 2 * col), 3) for col in range(20)]
    water = 2 * 50 * 900
    drawing("none.geojson", *forest, *crop)
    found = elnas.areas("map.tif", "none.geojson")
    assert [row.paper_interval_m2 for row in found.areas] == pytest.approx([water] * 3)
    assert (found.areas[2].area_m2, found.areas[2].users_accuracy) == (pytest.approx(water), None)
    assert "'Open water'" in found.warnings[0]
    assert all(row.widened and row.interval_m2 > water for row in found.areas)
    assert "\n* Few errors" in str(found)
    drawing("one.geojson", *forest, *crop, (point(99, 0), 3))
    found = elnas.areas("map.tif", "one.geojson")
    assert [row.paper_interval_m2 for row in found.areas] == pytest.approx([0.98 * water] * 3)
    assert (found.areas[2].area_m2, found.areas[2].producers_accuracy) == (0, None)
    drawing("forest.geojson", *forest)
    assert "No point lies in the 33.33%" in refused("evaluate map.tif forest.geojson --areas")


def test_two_points_in_a_pixel_both_count_and_those_off_the_map_do_not():
    write_map()
    places = [(20, 0, 1), (20, 0, 3), (80, 0, 3), (80, 0, 3), (99, 0, 7), (99, 5, 7)]
    places += [(0, 0, 1), (50, 70, 1)]
    drawing("own.geojson", *((point(row, col), key) for row, col, key in places))
    found = elnas.areas("map.tif", "own.geojson")
    assert found.counts == [[1, 1, 0], [0, 2, 0], [0, 0, 2]]
    assert found.warnings == ("Points on nodata or beyond the map are left out: 2.",)


def test_a_raster_of_patches_is_pointed_out_and_one_of_every_pixel_is_not():
    patches = np.zeros_like(TRUTH)
    patches[66:, 10:16] = TRUTH[66:, 10:16]
    assert "clumps" in elnas.areas(MAPPED, patches).warnings[0]
    whole = elnas.areas(MAPPED, TRUTH * (MAPPED > 0))
    assert whole.warnings == ()
    assert [row.share for row in whole.areas] == pytest.approx(
        [(TRUTH[10:] == key).mean() for key in NAMES]
    )


def test_a_geographic_maps_strata_weigh_by_their_ground():
    ids = np.repeat([1, 2], 30)[:, None].repeat(20, 1)
    write_tiff("map.tif", ids, crs="EPSG:4326", transform=Affine(1, 0, 0, 0, -1, 60))
    elnas.sample("map.tif", "points.gpkg", 100, min_per_class=2)
    fill("points.gpkg", ids[pixels_of("points.gpkg", Affine(1, 0, 0, 0, -1, 60))])
    north, south = elnas.areas("map.tif", "points.gpkg").areas
    assert north.share == pytest.approx(1 - np.sin(np.pi / 6) / np.sin(np.pi / 3), abs=0.002)
    assert (north.points, south.points) == (42, 58)


def test_what_is_no_random_sample_of_this_map_is_refused():
    write_map()
    pixels = sampled()
    assert "Fill that field in" in refused(EVALUATE)
    fill("points.gpkg", TRUTH[pixels])
    for option in ("--split map.tif", "--radius 1", "--ranked-ids", "--more-labels points.gpkg"):
        assert "has no effect" in refused(f"{EVALUATE} {option}")
    drawing("drawn.geojson", (point(20, 0), 1), (box(380_000, 5_799_000, 380_300, 5_798_000), 1))
    assert "polygons" in refused("evaluate map.tif drawn.geojson --areas")
    write_map(TRUTH)
    assert "drawn on another map" in refused(EVALUATE)


def test_a_plain_score_of_a_stratified_sample_comes_with_a_warning(caplog):
    write_map()
    pixels = sampled()
    fill("points.gpkg", [None, "forest", *TRUTH[pixels][2:]])
    assert [row.id for row in elnas.score("map.tif", "points.gpkg").per_class] == [1, 3, 7]
    assert "--areas" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o p.gpkg -n 5", "at least 6"),
        ("-o p.gpkg -n 100 --min-per-class 40", "at least 120"),
        ("-o p.gpkg -n 5000", "only 4,500 pixels"),
        ("-o p.gpkg -n 0", "1 to 100,000"),
        ("-o p.kml", "suffix"),
        ("-o p.gpkg --engine m.onnx --patch-size 5", "--engine, --patch-size have no effect"),
    ],
)
def test_a_sample_that_cannot_be_drawn_is_refused(options, message):
    write_map()
    assert message in refused(f"sample map.tif {options}")


def test_a_sample_of_a_later_version_is_refused():
    write_map()
    cli("sample map.tif -o points.csv")
    Path("points.csv").write_text(Path("points.csv").read_text().replace(",areas v1", "1,areas v2"))
    assert "Upgrade elnas" in refused("evaluate map.tif points.csv --areas")
