"""The commands of the manual and of release 0.2.0, run in order on small synthetic files.

Each page's function writes the files that the page takes its reader to have, yields, and then
checks the results. Options are added only to shorten training and profiling. TensorRT is the test
double. The guides run in tests/pipeline/test_guides.py.
"""

import difflib
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import typer
from scipy.io import savemat
from typer.testing import CliRunner

import elnas
from elnas.cli.main import app
from elnas.scene.schema import ClassInfo
from tests.api.conftest import NAMES
from tests.batch.tiles import cut
from tests.belts import belt, records_of
from tests.filling import fill, pixels_of
from tests.helpers import UTM, cli, ids_of, write_envi, write_tiff
from tests.labelling.driving import paint_by_command
from tests.pages import (
    PAGES,
    RELEASED,
    RELEASED_PAGES,
    ROOT,
    blocks,
    commands,
    editions,
    elnas_arguments,
    read_page,
)
from tests.runtime.test_tensorrt import install_fakes
from tests.scene.products import ground_box, listed, write_layer
from tests.scene.test_labels import box, drawing
from tests.toys import IDS, toy_model, toy_scene

CUBE, LABELS = toy_scene(48)
CENTRES = 400 + 10 * np.arange(12)
WAVELENGTHS = listed("wavelength", CENTRES)
SQUARES = [(left, top, left + 4, top + 4) for left in (3, 13, 23) for top in (2, 14, 26, 38)]
SQUARE_IDS = [int(LABELS[top, left]) for left, top, _, _ in SQUARES]

SMALL_SEARCH = "--effort 0.05 --ops se --width 16 --max-per-class 20"
NETWORK = {
    "run": f"{SMALL_SEARCH} --folds 0",
    "search": SMALL_SEARCH,
    "train": "--effort 0.05 --max-per-class 20",
    "profile": "--seconds 0.1",
}
KERNEL_MACHINE = {"run": "--model mkl --radius 0 --max-per-class 20 --folds 0"}  # for file formats
NOT_ELNAS = ("#", ". ", "make ", "pip ", "sudo ", "python", ".venv/", "docker build", "trtexec ")
NOT_OURS = {
    "--noTF32",
    "--platform",
    "--some-option",
    "--stronglyTyped",
    "--user",
}


def is_right(path, least=0.8):
    return (ids_of(path) == LABELS).mean() > least


def write_scenes(*names, cube=CUBE, extra=WAVELENGTHS):
    for name in names:
        write_envi(f"{name}.raw", cube, extra=extra)


def write_placed_scene():
    write_tiff("scene.tif", CUBE, **UTM)
    Path("scene.tif.hdr").write_text(
        f"ENVI\nsamples = 30\nlines = 48\nbands = 12\nfile type = TIFF\n{WAVELENGTHS}"
    )


def write_squares(path, **fields):
    write_layer(path, [ground_box(*square) for square in SQUARES], **fields)


def draw_squares(path):
    shapes = [box(left, -top, right, -bottom) for left, top, right, bottom in SQUARES]
    drawing(path, *zip(shapes, SQUARE_IDS, strict=True))


def write_table(path, rows):
    Path(path).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def write_library():
    names = [f"material{LABELS[0, col]}x {col}" for col in range(30)]
    extra = "file type = ENVI Spectral Library\n" + listed("spectra names", names) + WAVELENGTHS
    write_envi("library.sli", CUBE[0, :, :, None], "bsq", extra)
    return names


def write_camera(capture):
    for name, command in (("camera", f"cat {capture}"), ("sorter", "cat > sorted.raw")):
        Path(name).write_text(f"#!/bin/sh\n{command}\n")
        Path(name).chmod(0o755)


def readme(request):
    write_scenes("scene", "flight")
    draw_squares("labels.geojson")
    yield NETWORK
    assert is_right("map.tif")
    assert is_right("flight.map.tif")


def running(request):
    write_scenes("scene")
    write_scenes("flight2", cube=toy_scene(48, seed=1)[0])
    write_tiff("labels.tif", LABELS)
    draw_squares("few.geojson")
    yield NETWORK
    assert Path("search.png").is_file()
    for path in ("model.onnx", "adapted.pt"):
        assert (elnas.load(path).predict(CUBE) == LABELS).mean() > 0.8


def training(request):
    write_scenes("scene")
    write_scenes("capture", cube=toy_scene(48, bands=22)[0], extra="")
    write_tiff("labels.tif", LABELS * (np.indices(LABELS.shape)[0] < 2).astype(np.uint8))
    toy_model(Path("model.onnx"), radius=0)
    execute("elnas export model.onnx")
    yield NETWORK
    assert "TensorRT" in Path("orin.json").read_text()
    assert len(elnas.load("out/model.onnx").card.bands.used) <= 20


def inputs(request):
    write_scenes("scene")
    write_placed_scene()
    toy_model(Path("model.onnx"), radius=0)
    write_layer("field.gpkg", [ground_box(0, 0, 30, 20)], name=["north"])
    write_tiff("clouds.tif", (np.indices(LABELS.shape)[0] >= 20).astype(np.uint8), **UTM)
    yield {}
    ids = ids_of("scene.map.tif")
    assert (ids[:20] == LABELS[:20]).all()
    assert (ids[20:] <= 0).all()


def batches(request):
    cut(CUBE, rows=(0, 20, 48))
    toy_model(Path("model.onnx"), radius=1)
    write_tiff("labels.tif", LABELS, **UTM)
    write_squares("fields.gpkg", plot=range(12))
    yield {}
    assert is_right("all.tif")
    assert pyogrio.read_info("all.zones.gpkg")["features"] == 12


def labels(request):
    write_placed_scene()
    write_tiff("labels.tif", LABELS * (np.indices(LABELS.shape)[0] < 8).astype(np.uint8), **UTM)
    species = [f"tree{key}x" for key in SQUARE_IDS]
    write_squares("survey.gpkg", layer="plots", species=species, plot=range(12))
    write_squares("patches.gpkg", **{"class": SQUARE_IDS})
    write_squares("crowns.shp", crown=range(12))
    write_table("species.csv", [("crown", "class"), *enumerate(species)])
    write_table("chips.csv", [["scene"], ["scene.tif"]])
    write_table("survey.csv", [("row", "col", "class"), (45, 5, 1), (45, 25, 7)])
    rows = [(name, "any", name.split()[0]) for name in write_library()]
    write_table("library.csv", [("spectra names", "level_1", "level_2"), *rows])
    rows = [(key, *spectrum) for key, spectrum in zip(LABELS[0], CUBE[0], strict=True)]
    write_table("spectra.csv", [("class", *(f"{centre}nm" for centre in CENTRES)), *rows])
    yield KERNEL_MACHINE
    ids = elnas.load("out/model.onnx").predict(CUBE)
    assert len(set(zip(ids.flat, LABELS.flat, strict=True))) == len(np.unique(ids)) == 3


def sensors(request):
    write_scenes("scene")
    between = (CUBE[..., :-1] + CUBE[..., 1:]) // 2
    finer = np.insert(CUBE, range(1, 12), between, axis=2)
    write_scenes("other", cube=finer, extra=listed("wavelength", range(400, 511, 5)))
    write_placed_scene()
    write_library()
    np.save("labels.npy", LABELS)
    rows = [("scene", "labels"), ("scene.hdr", "labels.npy"), ("other.hdr", "labels.npy")]
    write_table("two-sensors.csv", rows)
    toy_model(Path("model.onnx"), radius=0, wavelengths=CENTRES.tolist())
    yield KERNEL_MACHINE
    assert is_right("other.map.tif")
    assert len(np.unique(elnas.load("out/model.onnx").predict("scene.tif"))) == 3


def scores(request):
    ids = np.kron(np.arange(36).reshape(6, 6) % 3 + 1, np.pad(np.ones((8, 8)), 4)).astype(np.uint8)
    write_tiff("labels.tif", ids)
    is_north = np.indices(ids.shape)[0] < 48
    savemat("train.mat", {"train": ids * is_north})
    savemat("test.mat", {"test": ids * ~is_north})
    np.save("scene.npy", belt(np.maximum(ids, 1) - 1, noise=1500))
    cli("split labels.tif -o split.tif --radius 2")
    model = elnas.fit("scene.npy", ids, split="split.tif", model="mkl", radius=0, max_per_class=20)
    model.save("model.onnx")
    for name in ("map", "a", "b", "a-random", "b-random"):
        cli(f"infer scene.npy --engine model.onnx -o {name}.tif")
    yield {}
    assert "McNemar" in Path("comparison.html").read_text(encoding="utf-8")
    assert np.array_equal(np.maximum(ids_of("fixed.labels.tif"), 0), ids)


def sampling(request):
    write_placed_scene()
    write_squares("labels.gpkg", **{"class": SQUARE_IDS})
    cli("run scene.tif labels.gpkg -o out", KERNEL_MACHINE["run"])
    yield KERNEL_MACHINE
    assert is_right("out1/map.tif")
    assert elnas.areas("out/map.tif", "points.gpkg").oa > 0.9


def objects(request):
    kinds = np.zeros((48, 30), int)
    kinds[5:12, 4:12], kinds[25:33, 15:25] = 1, 2
    write_scenes("belt", cube=belt(kinds))
    write_camera("belt.raw")
    write_placed_scene()
    write_squares("fields.gpkg", field=range(12))
    names = zip(IDS, ("belt", "PET", "PVC"), strict=True)
    classes = tuple(ClassInfo(id=key, name=name, color=(key, 0, 0)) for key, name in names)
    toy_model(Path("model.onnx"), radius=0, classes=classes)
    yield {}
    records = records_of("pieces.jsonl")
    assert [(item["name"], item["pixels"]) for item in records] == [("PET", 56), ("PVC", 80)]
    for page in editions("docs/objects.md", "json"):
        assert json.loads(blocks(page, "json")[0]).keys() - {"reject"} <= records[0].keys()
    assert pyogrio.read_info("scene.map.zones.gpkg")["features"] == 12


def streams(request):
    write_scenes("capture")
    write_camera("capture.raw")
    toy_model(Path("model.onnx"))
    execute("elnas export model.onnx")
    yield {}
    assert is_right("recording.img")
    assert np.array_equal(np.fromfile("sorted.raw", np.uint8), ids_of("recording.img").ravel())


def deploying(request):
    write_scenes("scene")
    network = request.getfixturevalue("network")
    network.save("model.pt")
    network.export("model.onnx")
    yield NETWORK
    assert is_right("map.tif")
    assert set(np.fromfile("vectors/classes.raw", np.int32)) == set(range(len(NAMES)))


def labelling(request):
    write_scenes("scene")
    yield {}
    assert np.count_nonzero(ids_of("labels.tif") == LABELS) == 16 * len(SQUARES)


READERS = {"README.md": readme} | {
    f"docs/{reader.__name__}.md": reader
    for reader in (
        *(running, training, inputs, labels, labelling, sensors),
        *(scores, sampling, objects, streams, deploying, batches),
    )
}


def execute(command, shortened=None):
    """Run one of a page's commands, as its reader would."""
    if filled := re.match(r"# fill in ([\w.]+)", command):
        return fill(filled[1], LABELS[pixels_of(filled[1], UTM["transform"])])
    arguments = elnas_arguments(command)
    if arguments is None or command.startswith("docker"):
        return None
    remove_earlier_output(arguments)
    if arguments[0] == "label":
        squares = [(key, *square) for key, square in zip(SQUARE_IDS, SQUARES, strict=True)]
        return paint_by_command(arguments[1:], squares)
    if "--profile" in arguments:
        speed_up(Path(arguments[arguments.index("--profile") + 1]))
    added = (shortened or {}).get(arguments[0], "")
    has_tensorrt = bool(re.search(r"\.trt\b|export \S+\.onnx$", command))
    if re.search(r" [|<>] ", command):
        return in_shell(re.sub(r"( > |$)", rf" {added}\1", command, count=1), has_tensorrt)
    with pytest.MonkeyPatch.context() as patch:
        if has_tensorrt:
            install_fakes("10.3", patch)
        result = CliRunner().invoke(app, [*arguments, *added.split()], catch_exceptions=False)
    assert result.exit_code == 0, f"{command}\n{result.output}"
    return None


def remove_earlier_output(arguments):
    """A page's commands are often alternatives that write to one place."""
    named = [arguments[i + 1] for i, word in enumerate(arguments) if word in ("-o", "--objects")]
    default_maps = Path().glob(f"{Path(arguments[1]).stem}.map.*") if arguments[1:] else []
    for path in [*map(Path, named), *default_maps]:
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)


def speed_up(path):
    """Give the double's profile the rate of a device, so that no test depends on a timing."""
    path.write_text(json.dumps(json.loads(path.read_text()) | {"pixels_per_second": 1e9}))


def in_shell(command, has_tensorrt):
    folders = [".", str(Path(sys.executable).parent), os.environ["PATH"]]
    env = os.environ | {"PATH": os.pathsep.join(folders)}
    if has_tensorrt:
        env["PYTHONPATH"] = os.pathsep.join([str(ROOT / "tests/runtime/doubles"), str(ROOT)])
        env["ELNAS_TENSORRT"] = "tensorrt"
    shell = ["bash", "-o", "pipefail", "-c", command]
    done = subprocess.run(shell, env=env, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stderr}"


def merged_commands(page):
    """The commands of the page and of its released edition, in order, and shared ones once."""
    released = f"{RELEASED}/{page}"
    lines = difflib.ndiff(commands(page), commands(released) if released in RELEASED_PAGES else [])
    return dict.fromkeys(line[2:] for line in lines if not line.startswith("?"))


@pytest.mark.parametrize("page", READERS)
def test_the_commands_of_a_page_run_in_order(page, request):
    with contextmanager(READERS[page])(request) as shortened:
        for command in merged_commands(page):
            execute(command, shortened)


@pytest.mark.parametrize("page", editions("docs/inputs.md", "csv"))
def test_the_list_of_scenes_trains_and_tests(page):
    for seed, day in enumerate(("monday", "friday")):
        write_scenes(day, cube=toy_scene(48, seed=seed)[0])
        write_scenes(f"dark{seed + 1}", cube=np.full_like(CUBE, 100))
        write_scenes(f"white{seed + 1}", cube=np.full_like(CUBE, 5000))
        draw_squares(f"{day}.geojson")
    Path("scenes.csv").write_text(blocks(page, "csv")[0])
    metrics = cli("run scenes.csv -o out --model mkl --radius 0 --max-per-class 20 --json")
    assert metrics["oa"] > 0.9
    assert is_right("out/maps/friday.tif")


@pytest.mark.parametrize("page", [page for page in PAGES + RELEASED_PAGES if commands(page)])
def test_every_command_is_understood(page):
    """This covers what cannot run here: containers, installs and other programs."""
    program = typer.main.get_command(app)
    for command in commands(page):
        if arguments := elnas_arguments(command):
            name, *rest = arguments
            assert program.commands[name].make_context(name, rest).params, command
        else:
            assert command.startswith(NOT_ELNAS), command
        if target := re.match(r"make (\w+)", command):
            assert f"\n{target[1]}:" in read_page("Makefile")
        if extra := re.search(r'pip install "\.\[(\w+)\]"', command):
            assert f"\n{extra[1]} = [" in read_page("pyproject.toml")
        for path in re.findall(r"\b(?:docker|tests)/[\w.]+", command):
            assert (ROOT / path).exists(), command


@pytest.mark.parametrize("page", [*PAGES, f"{RELEASED}/options.txt"])
def test_every_option_in_the_prose_exists(page):
    """`options.txt` lists those that the release's prose named."""
    programs = typer.main.get_command(app).commands.values()
    known = {flag for p in programs for o in p.params for flag in (*o.opts, *o.secondary_opts)}
    prose = re.sub(r"```.*?```", "", read_page(page), flags=re.DOTALL)
    for benchmark in (ROOT / "benchmarks").glob("*.py"):
        if f"benchmarks.{benchmark.stem}" in prose:
            known |= set(re.findall(r'add_argument\("(--[\w-]+)', benchmark.read_text()))
    assert set(re.findall(r"(?<![\w-])--(?!help)[a-z][\w-]*", prose)) - known <= NOT_OURS
