"""The preview, the wand, the clusters and the suggestions, on scenes with known classes."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from elnas.labelling import feature_tiles
from elnas.labelling.preview import PreviewModel
from elnas.scene.options import ReadOptions
from elnas.scene.subsampling import whole
from tests.helpers import write_envi
from tests.labelling.scenes import SHAPE, edit, square, stripes, workspace, write_scene


def preview(space, cutout=None, scene=0):
    """Return the previewed class ids, the doubt and the novelty."""
    (ids, indices), (_, doubt), (_, novelty) = (
        space.analysis().preview(scene, cutout or whole(SHAPE, (1, 1)), name)
        for name in ("preview", "doubt", "novelty")
    )
    return np.append(0, ids)[indices], doubt, novelty


def label_all_three(space):
    edit(space, "add-class")
    for key in (1, 2, 3):
        square(space, key, 20, 20 * key - 14)


def test_the_preview_follows_the_labels_and_points_at_what_has_none(monkeypatch):
    monkeypatch.setattr(feature_tiles, "TILE", 16)
    truth = write_scene()
    with workspace() as space:
        square(space, 1, 20, 6)
        assert space.analysis().preview(0, whole(SHAPE, (1, 1))) is None
        square(space, 2, 20, 26)
        ids, _, novelty = preview(space)
        assert np.array_equal(ids[truth < 3], truth[truth < 3])
        assert novelty[truth == 3].min() > np.quantile(novelty[truth < 3], 0.99)
        places = space.analysis().suggest(0)
        assert any(p["reason"] == "novel" and p["left"] >= 39 for p in places[:2])
        labels = space.store.scenes[0].ids
        assert not any(labels[p["top"] :, p["left"] :][:3, :3].any() for p in places)

        edit(space, "add-class")
        square(space, 3, 20, 46)
        assert np.array_equal(preview(space)[0], truth)
        part = slice(4, 39, 2), slice(18, 57, 2)
        assert np.array_equal(preview(space, part)[0], truth[part])
        edit(space, "undo")
        assert 3 not in preview(space)[0]


def test_doubt_is_high_where_two_classes_have_the_same_spectra():
    truth = write_scene()
    with workspace() as space:
        edit(space, "add-class")
        for key, top, left in [(1, 10, 6), (2, 5, 26), (3, 25, 26)]:
            square(space, key, top, left, side=10)
        doubt = preview(space)[1]
    assert np.median(doubt[truth == 2]) > 80 > 20 > np.median(doubt[truth == 1])


@pytest.mark.parametrize("bands", [1, 2, 16])
def test_one_pixel_a_class_is_enough_at_any_band_count(bands):
    cube, truth = stripes()
    np.save("scene.npy", cube[:, :, -bands:] if bands > 2 else cube[:, :, 12 : 12 + bands])
    with workspace("scene.npy", read=ReadOptions(layout="bands-last")) as space:
        square(space, 1, 20, 6, side=1)
        square(space, 2, 20, 26, side=1)
        square(space, 2, 0, 0, side=2)  # on nodata
        assert np.mean((preview(space)[0] == truth)[truth < 3]) > 0.95


def test_references_are_applied_to_the_picture_the_spectrum_and_the_preview():
    cube, truth = stripes()
    gain = np.random.default_rng(0).uniform(0.5, 1.5, (1, *cube.shape[1:]))
    write_envi("raw.img", (100 + gain * np.maximum(cube, 500)).astype(np.float32))
    write_envi("dark.img", np.full(gain.shape, 100, np.float32))
    write_envi("white.img", (100 + 4000 * gain).astype(np.float32))
    read = ReadOptions(dark=Path("dark.img"), white=Path("white.img"))
    with workspace("raw.img", read=read) as space:
        label_all_three(space)
        part = slice(4, 40, 4), slice(8, 60, 4)
        assert np.array_equal(preview(space, part)[0], truth[part])
        shown = space.readers[0].values(part, [3, 9])
        assert shown == pytest.approx(cube[part][:, :, [3, 9]] / 4000, rel=1e-4)
        spectrum = space.analysis().pixel(0, 9, 33)["spectrum"]
        assert spectrum == pytest.approx(cube[9, 33] / 4000, rel=1e-4)


def test_labels_in_one_scene_preview_another():
    write_scene()
    truth = write_scene("other.tif", shape=(30, 45), seed=1)
    Path("list.csv").write_text("scene\nscene.tif\nother.tif\n")
    with workspace("list.csv", "labels.csv") as space:
        label_all_three(space)
        assert np.array_equal(preview(space, whole((30, 45), (1, 1)), scene=1)[0], truth)


def test_a_large_class_is_sampled_and_a_stroke_reads_only_its_own_pixels(monkeypatch):
    write_scene(shape=(400, 450))
    with workspace() as space:
        square(space, 1, 0, 0, side=150)
        edit(
            space,
            "polygon",
            scene=0,
            class_id=2,
            points=[(150, 0), (300, 0), (300, 400), (150, 400)],
        )
        analysis = space.analysis()
        assert isinstance(analysis.update(), PreviewModel)
        reads = []
        read = analysis.tiles.at
        monkeypatch.setattr(
            analysis.tiles, "at", lambda *place: reads.append(place) or read(*place)
        )
        square(space, 1, 300, 40, side=3)
        analysis.update()
        assert [len(rows) for _, rows, _ in reads] == [9]


def test_the_wand_takes_a_material_within_the_view_and_spares_labels():
    cube, truth = stripes()
    cube[18:21], truth[18:21] = cube[5, 5], 1  # a bar that cuts the other stripes in two
    np.save("scene.npy", cube)
    wand = {"scene": 0, "class_id": 2, "row": 5, "col": 30, "tolerance": 65}
    with workspace("scene.npy") as space:
        labels = space.store.scenes[0].ids
        square(space, 1, 0, 22, side=3)
        is_wanted = (truth == 2) & (labels == 0)
        edit(space, "wand", **wand, connected=True, view=(0, 0, *SHAPE))
        assert np.array_equal(labels == 2, is_wanted & (np.arange(40) < 18)[:, None])
        edit(space, "wand", **wand, connected=False, view=(0, 0, 30, 60))
        assert np.array_equal(labels == 2, is_wanted & (np.arange(40) < 30)[:, None])


def test_clusters_give_classes_with_pure_patches_and_spare_named_ones():
    truth = write_scene()
    with workspace() as space:
        edit(space, "rename", class_id=1, name="rare")
        edit(space, "all-clusters", scene=0, count=3)
        names = [item.name for item in space.store.classes.values()]
        assert names == ["rare", "cluster 2", "cluster 3", "cluster 4"]
        labels = space.store.scenes[0].ids
        assert adjusted_rand_score(labels[labels > 0], truth[labels > 0]) == 1
        assert adjusted_rand_score(preview(space)[0].ravel(), truth.ravel()) == 1
        edit(space, "undo")
        edit(space, "cluster", scene=0, class_id=1, row=20, col=50, count=3)
        assert set(truth[labels > 0]) == {3}
        assert np.ptp(np.nonzero(labels)[0]) > 15
