"""The benchmarks' splits and tasks, which must be the same on every machine."""

import numpy as np
import pytest
from scipy import ndimage

from benchmarks import common, tasks
from elnas.evaluate.splits import TEST, TRAIN, VAL


@pytest.fixture(autouse=True)
def own_runs(monkeypatch, tmp_path):
    monkeypatch.setattr(common, "RUNS", tmp_path)
    monkeypatch.setattr(tasks, "RUNS", tmp_path)


@pytest.mark.parametrize("name", common.GENERATORS)
def test_the_generators_give_the_frozen_splits(name, reference):
    for seed in range(common.SPLITS):
        frozen = np.load(reference / "splits" / f"{name}_{seed}.npy")
        assert np.array_equal(np.load(common.split_file(name, seed)), frozen)


def test_indian_pines_needs_no_folder_and_the_others_name_their_files(monkeypatch, capsys):
    monkeypatch.delenv("ELNAS_REFERENCE_DATA", raising=False)
    assert common.at_hand(["potsdam_random", "indian_pines_random"]) == ["indian_pines_random"]
    assert "potsdam_labels.tif" in capsys.readouterr().err
    roles = np.load(common.split_file("indian_pines_random", 0))
    assert np.bincount(roles.ravel())[[TRAIN, VAL, TEST]].tolist() == [314, 314, 9621]


def test_the_ends_of_fields_keep_their_windows_apart():
    roles = np.load(common.split_file("indian_pines_disjoint", 7))
    for first, second in ((TRAIN, VAL), (TRAIN, TEST), (VAL, TEST)):
        distances = ndimage.distance_transform_cdt(roles != first)
        assert distances[roles == second].min() == 5


def test_a_generated_task_tests_on_every_label_that_it_does_not_train_on(monkeypatch):
    monkeypatch.delenv("ELNAS_REFERENCE_DATA", raising=False)
    folder = tasks.task_folder(tasks.task_names()[0])
    ((_, known),) = tasks.read_list(folder / "train.csv")
    ((_, tested),) = tasks.read_list(folder / "test.csv")
    labels = np.load(common.scene_files("indian_pines")[1])
    assert len(np.unique(known[known >= 0])) == 16
    assert np.array_equal(np.maximum(known, 0) + np.maximum(tested, 0), labels)
