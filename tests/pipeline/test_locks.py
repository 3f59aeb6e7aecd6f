"""Locks on outputs. tests/runtime/test_companions.py covers a command that is killed."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from elnas.errors import ElnasError
from elnas.locks import lock_paths


def lock_in_another_thread(*names):
    def lock():
        with lock_paths(map(Path, names)):
            return True

    with ThreadPoolExecutor(1) as other:
        return other.submit(lock).result()


def test_a_path_is_taken_until_its_block_ends_and_others_stay_free():
    with lock_paths([Path("new/a.tif")]):
        with lock_paths([Path("new/a.tif")]):  # the holder may lock it again
            pass
        with pytest.raises(ElnasError, match=r"Another elnas command is writing .*a\.tif"):
            lock_in_another_thread("b.tif", "new/../new/a.tif")
        assert lock_in_another_thread("b.tif", "new/c.tif")
        assert not list(Path().iterdir())
    assert lock_in_another_thread("new/a.tif")


def test_lock_files_grow_neither_with_the_paths_nor_with_the_commands(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for _ in range(5):
        with lock_paths(Path(f"{number}.tif") for number in range(3000)):
            assert len(list(tmp_path.glob("*/*"))) <= 3


def test_a_command_still_runs_without_a_usable_temp_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert lock_in_another_thread("a.tif")
