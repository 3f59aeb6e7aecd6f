"""A run's work grows in step with its list, and follows every edit of its inputs."""

import cProfile
import pstats
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import elnas
from tests.helpers import ELNAS, UTM, write_envi, write_tiff
from tests.scene.products import ground_box, write_layer
from tests.toys import toy_scene

pytestmark = pytest.mark.trains


def calls_of_a_run(scenes):
    """The count of function calls, which unlike time is the same on every machine."""
    rng = np.random.default_rng(0)
    spectra = rng.uniform(0.2, 0.6, (3, 12))
    folder = Path(str(scenes))
    folder.mkdir()
    for index in range(scenes):
        chip = spectra[index % 3] + rng.normal(0, 0.01, (4, 4, 12))
        write_envi(folder / f"c{index}.img", chip.astype("f4"))
        np.save(folder / f"l{index}.npy", np.full((4, 4), 1 + index % 3, "u1"))
    rows = "".join(f"c{index}.hdr,l{index}.npy\n" for index in range(scenes))
    (folder / "list.csv").write_text(f"scene,labels\n{rows}")
    options = {"model": "mkl", "radius": 0, "max_per_class": 20, "workers": 1}
    with cProfile.Profile() as profile:
        elnas.run(folder / "list.csv", output=folder / "out", **options)
    return pstats.Stats(profile).total_calls


def test_the_work_for_a_list_is_linear():
    calls_of_a_run(6)  # with the imports
    assert calls_of_a_run(72) < 4 * calls_of_a_run(18)


def test_an_edit_in_an_open_geopackage_reaches_every_repeat():
    write_tiff("scene.tif", toy_scene()[0], **UTM)
    corners = [(left, top) for left in (2, 12, 22) for top in (1, 9, 17)]
    boxes = [ground_box(left, top, left + 4, top + 4) for left, top in corners]
    write_layer("l.gpkg", boxes, **{"class": np.repeat(["crop", "soil", "weed"], 3).astype(object)})
    run = "run scene.tif l.gpkg --model mkl --radius 0 --workers 1 --repeats 2 -o out --overwrite"
    with closing(sqlite3.connect("l.gpkg")) as editor:
        for (trigger,) in editor.execute(
            "select name from sqlite_master where type='trigger'"
        ).fetchall():
            editor.execute(f'drop trigger "{trigger}"')  # those of the spatial index need GDAL
        editor.execute("pragma journal_mode=wal")
        editor.execute("select * from l").fetchall()
        subprocess.run([*ELNAS, *run.split()], check=True)
        editor.execute("update l set class='water' where class='weed'")
        editor.commit()
        subprocess.run([*ELNAS, *run.split()], check=True)
    assert "water" in elnas.load("out/repeat-0/model.onnx").classes.values()
