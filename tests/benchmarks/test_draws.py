"""The benchmarks' splits and tasks, which must be the same on every machine."""

import numpy as np
import pytest
from scipy import ndimage

from benchmarks import common, draws, task_files, tasks
from elnas.evaluate.splits import TEST, TRAIN, VAL


@pytest.fixture(autouse=True)
def own_runs(monkeypatch, tmp_path):
    monkeypatch.setattr(common, "RUNS", tmp_path)
    monkeypatch.setattr(task_files, "RUNS", tmp_path)


@pytest.mark.parametrize("name", common.GENERATORS)
def test_the_generators_give_the_frozen_splits(name, reference):
    for seed in range(common.SPLITS):
        frozen = np.load(reference / "splits" / f"{name}_{seed}.npy")
        assert np.array_equal(np.load(common.split_file(name, seed)), frozen)


@pytest.mark.parametrize("name", task_files.RECIPES)
def test_the_public_files_give_the_frozen_tasks(name, reference, tmp_path):
    task_files.write_task(name, tmp_path / name)
    for role in ("train.csv", "test.csv"):
        made = tasks.read_list(tmp_path / name / role)
        frozen = tasks.read_list(reference / "tasks" / name / role)
        for (cube, ids), (frozen_cube, frozen_ids) in zip(made, frozen, strict=True):
            assert np.array_equal(cube, frozen_cube, equal_nan=True)
            assert np.array_equal(ids, frozen_ids)


def test_squares_shrink_to_fit_a_thin_class():
    labels = np.ones((40, 40), np.uint8)
    labels[:, 20:22] = 2
    labels[:, 22:26] = 3
    labels[:, 26:] = 0
    drawn = draws.drawn_squares(labels, seed=0, count=1, side=5)
    assert np.bincount(drawn.ravel())[1:].tolist() == [25, 1, 9]
    assert np.array_equal(drawn[drawn > 0], labels[drawn > 0])


def test_a_task_of_ones_own_is_run_too(monkeypatch, tmp_path):
    monkeypatch.setenv("ELNAS_REFERENCE_DATA", str(tmp_path))
    (tmp_path / "tasks" / "mine").mkdir(parents=True)
    (tmp_path / "tasks" / "mine" / "train.csv").touch()
    assert task_files.task_names() == ["mine", "pines_drawn_0", "pines_drawn_1"]
    assert task_files.task_folder("mine") == tmp_path / "tasks" / "mine"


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
    assert task_files.task_names() == ["pines_drawn_0", "pines_drawn_1"]
    folder = task_files.task_folder("pines_drawn_0")
    ((_, known),) = tasks.read_list(folder / "train.csv")
    ((_, tested),) = tasks.read_list(folder / "test.csv")
    labels = np.load(common.scene_files("indian_pines")[1])
    assert len(np.unique(known[known >= 0])) == 16
    assert np.array_equal(np.maximum(known, 0) + np.maximum(tested, 0), labels)
