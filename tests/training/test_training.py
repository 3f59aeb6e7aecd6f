from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from elnas.errors import ElnasError
from elnas.evaluate.splits import SplitOptions
from elnas.network.genotype import Genotype
from elnas.network.head import window_shares
from elnas.pipeline.data import SampleOptions, Sources
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.scene.datasets import fetch_scene
from elnas.scene.sampling.held_out import inner_folds
from elnas.scene.sampling.pixels import MISSING, PixelTable, class_weights
from elnas.scene.sampling.samples import Windows
from elnas.training.batches import WindowBatches
from elnas.training.collages import make_collages
from elnas.training.inputs import TrainingSet
from elnas.training.judging import WindowTrial, candidate_windows, choose_window
from elnas.training.options import TrainOptions
from elnas.training.resuming import ResumeFile
from elnas.training.train import train_model
from tests.networks import interrupted
from tests.toys import toy_samples

SMALL = {"radius": 2, "width": 8, "node_width": 4}


def coded_windows(places, labels, radius):
    """Windows in which each pixel's spectrum is its row and column."""
    offsets = np.moveaxis(np.indices((2 * radius + 1,) * 2) - radius, 0, 2)
    values = (places[:, None, None] + offsets).astype(np.float32)
    targets = labels[tuple(places.T)]
    return Windows(values, np.ones(values.shape[:3], bool), targets, np.insert(places, 0, 0, 1))


@given(seed=st.integers(0, 1000), radius=st.integers(0, 3))
def test_the_table_holds_each_pixel_once_with_its_label_and_neighbours(seed, radius):
    rng = np.random.default_rng(seed)
    labels = rng.integers(-1, 3, (9, 11))
    windows = coded_windows(rng.permutation(np.argwhere(labels >= 0))[:8], labels, radius)
    table = PixelTable.of_windows(windows, [labels])
    places = table.spectra.astype(int)
    assert np.array_equal(table.spectra[table.windows], windows.values)
    assert len(np.unique(places, axis=0)) == len(table)
    assert np.array_equal(table.labels, np.pad(labels, 3, constant_values=-1)[tuple(places.T + 3)])
    assert np.array_equal(table.surroundings(table.centres, radius), table.windows)
    around = table.surroundings(np.arange(len(table)), 2)
    expected = places[:, None, None] + np.moveaxis(np.indices((5, 5)) - 2, 0, 2)
    assert np.array_equal(places[around][around != MISSING], expected[around != MISSING])


def test_inner_folds_keep_objects_whole_and_cut_only_a_lone_one():
    labels = np.full((30, 30), -1)
    for index in range(6):
        labels[1:4, 5 * index : 5 * index + 3] = 0
    labels[10:13, :27] = 1
    labels[20, 20] = 2
    windows = coded_windows(np.argwhere(labels >= 0), labels, 1)
    table = PixelTable.of_windows(windows, [labels])
    folds = np.full(labels.shape, -2)
    folds[labels >= 0] = inner_folds(table, windows.places, np.random.default_rng(0)).of_window
    squares = [np.unique(folds[1:4, 5 * i : 5 * i + 3]).item() for i in range(6)]
    thirds = [np.unique(folds[10:13, 9 * i : 9 * i + 9]).item() for i in range(3)]
    assert (sorted(squares), sorted(thirds), folds[20, 20]) == ([0, 0, 1, 1, 2, 2], [0, 1, 2], -1)


def test_inner_folds_hold_out_whole_scenes_where_every_class_has_several():
    labels = np.repeat([[0, 0, -1, 1, 1, -1, 0]], 2, axis=0)
    one = coded_windows(np.argwhere(labels >= 0), labels, 0)
    windows = sum((replace(one, places=one.places + np.array([k, 0, 0])) for k in range(1, 6)), one)
    folds = inner_folds(PixelTable.of_windows(windows), windows.places, np.random.default_rng(0))
    by_scene = [np.unique(own).item() for own in folds.of_window.reshape(6, -1)]
    assert sorted(by_scene) == [0, 0, 1, 1, 2, 2]


def test_thinning_changes_no_class_share():
    counts = np.array([10_000, 100])
    for kept in ([1000, 100], [50, 50]):
        targets = np.repeat([0, 1], kept)
        shares = np.bincount(targets, class_weights(targets, counts, 0.5))
        assert shares == pytest.approx([10 / 11, 1 / 11])


def test_a_collage_keeps_its_centre_beside_foreign_ground():
    own = np.zeros(200, int)
    collages = make_collages(own, own + 1, 3, np.random.default_rng(0))
    pasted = collages.assemble(np.arange(2)[:, None, None] * np.ones((7, 7), int))
    assert not pasted[:, 3, 3].any()
    assert {7, 9, 28} <= set((pasted == 0).sum((1, 2)))  # a strip, a piece and a half plane


def test_of_windows_that_tie_the_one_that_smooths_less_is_taken():
    def trial(radius, loss, at_edges):
        fields = {"decay": 0.5, "edge_stop": 0.1, "accuracy": 1.0, "collage_accuracy": at_edges}
        return WindowTrial(radius=radius, loss=loss, **fields)

    assert choose_window([trial(4, 0.010, 1.0), trial(0, 0.011, 1.0)], 4).radius == 0
    trials = [trial(4, 0.2, 0.7), trial(2, 0.3, 0.8), trial(0, 0.6, 0.9)]
    assert [choose_window(trials, radius).radius for radius in (4, 3)] == [4, 2]


@pytest.mark.parametrize("distil", [False, True])
def test_a_killed_training_resumes_to_the_same_weights(monkeypatch, distil):
    def weights(path):
        genotype = Genotype(pool=1, noise=0.2, distil=distil, **SMALL)
        options = TrainOptions(effort=0.05, device="cpu")
        model = train_model(toy_samples(), genotype, options, ResumeFile(path, 1))
        return model.network.state_dict()

    whole = weights(None)
    resumed, batches = interrupted(monkeypatch, 16, lambda: weights(Path("resume")))
    assert batches == (22 if distil else 5)
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)
    assert ResumeFile(Path("resume"), 1).get("Training")
    assert ResumeFile(Path("resume"), 2).get("Training") is None


@pytest.mark.parametrize("distil", [False, True])
def test_classes_of_one_pixel_are_learned(distil):
    samples = toy_samples(per_class=1)
    genotype = Genotype(distil=distil, radius=2, width=16)
    model = train_model(replace(samples, val=samples.val[:0]), genotype, TrainOptions(effort=0.3))
    logits = model.network(torch.tensor(model.front(samples.train.within(0))))
    assert logits.argmax(-1).flatten().tolist() == [0, 1, 2]


def test_a_loss_that_is_not_finite_is_an_error(monkeypatch):
    loss = WindowBatches.loss
    monkeypatch.setattr(WindowBatches, "loss", lambda *arguments: loss(*arguments) * torch.nan)
    with pytest.raises(ElnasError, match="not finite"):
        train_model(toy_samples(), Genotype(**SMALL), TrainOptions(effort=0.02))


def test_the_mildest_window_keeps_a_road_of_trees_through_a_real_field():
    cube, labels = map(np.load, fetch_scene("indian-pines", "pines")[:2])
    splitting = SplitOptions(protocol="random", train="3%", val="0")
    samples = load_dataset(Sources(scene=cube, labels=labels), 4, splitting).samples()
    guide = TrainingSet(samples, normalise=True).guide
    rng = np.random.default_rng(0)
    fields = sliding_window_view(cube, (9, 9), (0, 1))
    inside = np.argwhere(sliding_window_view(labels == 11, (9, 9)).all((2, 3)))
    windows = np.moveaxis(fields[tuple(rng.choice(inside, 100).T)], 1, 3).astype(np.float32)
    windows[:, 4] = rng.choice(cube[ndimage.binary_erosion(labels == 14)], (100, 9))
    mildest = min(candidate_windows(4)[1:], key=lambda w: (w.edge_stop, w.decay, -w.radius))
    shares = window_shares(torch.from_numpy(guide(windows)), mildest).view(100, 9, 9)
    assert (shares[:, 4].sum(1) > 0.5).float().mean() > 0.95


def test_windows_keep_their_scenes_number_after_a_scene_that_does_not_train():
    rng = np.random.default_rng(0)
    for name in "ab":
        np.save(f"{name}.npy", rng.uniform(100, 200, (12, 12, 5)))
        np.save(f"{name}_labels.npy", rng.integers(1, 3, (12, 12)))
    rows = ["scene,labels,role", "a.npy,a_labels.npy,test", "b.npy,b_labels.npy,train"]
    Path("list.csv").write_text("\n".join(rows))
    samples = load_dataset(Sources(scene="list.csv"), 1).samples(0, SampleOptions(max_per_class=9))
    table = TrainingSet(samples, normalise=True).table
    assert set(samples.train.places[:, 0]) == {1}
    assert len(table.labelled) > 3 * len(samples.train)
