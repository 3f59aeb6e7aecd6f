"""Locks on outputs. tests/runtime/test_companions.py covers a command that is killed."""

import os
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
    assert lock_in_another_thread("new/a.tif")
    assert not list(Path().iterdir())


def test_lock_files_do_not_grow_with_the_paths_and_any_user_can_test_them():
    umask = os.umask(0o077)
    try:
        with lock_paths(Path(f"{number}.tif") for number in range(3000)):
            modes = {file.suffix: file.stat().st_mode & 0o777 for file in Path().iterdir()}
            assert len(list(Path().iterdir())) == 2
    finally:
        os.umask(umask)
    assert modes == {".lock": 0o666, ".paths": 0o644}


def test_a_lock_holds_under_another_temp_folder_and_another_name_of_the_folder(monkeypatch):
    with lock_paths([Path("out/a.tif")]):
        monkeypatch.setattr(tempfile, "tempdir", "private")
        Path("out").rename("mounted")
        with pytest.raises(ElnasError, match="Another elnas command"):
            lock_in_another_thread("mounted/a.tif")


def test_a_folder_that_cannot_be_made_is_left_to_the_check_of_outputs():
    Path("file").touch()
    assert lock_in_another_thread("file/a.tif")
