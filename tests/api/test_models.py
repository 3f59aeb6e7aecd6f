"""Fitting, predicting, streaming, saving and loading from Python."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import elnas
from elnas import ElnasError
from tests.api.conftest import NAMES, QUICK
from tests.helpers import cli, ids_of, write_envi, write_tiff
from tests.runtime.test_tensorrt import install_fakes
from tests.toys import toy_model, toy_scene

CUBE, LABELS = toy_scene()
STORED = Path(__file__).parents[1] / "stored/v1"


def hesitant_cube():
    """Mixtures of the classes' spectra, so that probabilities are not all 0 or 1."""
    share = np.random.default_rng(0).uniform(0, 1, (24, 30, 1))
    return (share * CUBE + (1 - share) * np.roll(CUBE, 10, axis=1)).astype(np.float32)


def test_a_fit_learns_from_arrays_and_writes_nothing():
    model = elnas.fit(CUBE, LABELS, radius=1, **QUICK["mkl"])
    assert (model.predict(toy_scene(seed=1)[0]) == LABELS).mean() > 0.95
    assert list(model.classes) == [1, 3, 7]
    assert list(Path().iterdir()) == []


def test_all_labels_train_unless_a_split_says_otherwise():
    labels = LABELS.copy()
    labels[3:] = 0
    assert elnas.fit(CUBE, labels, model="mkl", radius=0).card.provenance.training_pixels == 90
    roles = np.where(labels > 0, 3, 0)
    roles[0] = 1
    model = elnas.fit(CUBE, labels, split=roles, model="mkl", radius=0)
    assert model.card.provenance.training_pixels == 30


def test_every_kind_of_source_gives_the_same_model(machine):
    write_envi("scene.img", CUBE)
    write_tiff("labels.tif", LABELS)
    Path("list.csv").write_text("scene,labels\nscene.hdr,labels.tif\n")
    expected = machine.predict(hesitant_cube(), confidence=True).confidence
    for sources in [
        ("scene.hdr", "labels.tif"),
        (Path("scene.img"), LABELS.tolist()),
        (elnas.open("scene.hdr"), elnas.open("labels.tif")),
        ("list.csv",),
    ]:
        model = elnas.fit(*sources, radius=1, **QUICK["mkl"])
        assert np.allclose(model.predict(hesitant_cube(), confidence=True).confidence, expected)


def test_predictions_are_those_of_the_command(fitted):
    cube = hesitant_cube()
    cube[5, 6, 2] = np.nan
    write_tiff("scene.tif", cube)
    fitted.save("m.onnx")
    cli("infer scene.tif --engine m.onnx -o map.npy --confidence --novelty --min-confidence 0.7")
    for scene in (cube, "scene.tif", elnas.open("scene.tif"), cube.transpose(2, 0, 1)):
        ids, confidence, novelty = fitted.predict(
            scene, confidence=True, novelty=True, min_confidence=0.7
        )
        np.testing.assert_array_equal(ids, np.load("map.npy"), strict=True)
        np.testing.assert_allclose(confidence, np.load("map.confidence.npy"), atol=1e-5)
        np.testing.assert_allclose(novelty, np.load("map.novelty.npy"), rtol=1e-3, atol=1e-3)
    assert ids[5, 6] == fitted.nodata_id == 0
    assert np.array_equal(ids == fitted.unknown_id, confidence < 0.7)


def check_probabilities(model, cube):
    cube = cube.copy()
    cube[2, 3] = np.nan
    found = model.predict(cube, probabilities=True, confidence=True)
    valid = found.ids != model.nodata_id
    assert found.probabilities.shape == (*cube.shape[:2], len(model.classes))
    assert np.isnan(found.probabilities[~valid]).all()
    assert (~valid).sum() == 1
    shares = found.probabilities[valid]
    assert np.allclose(shares.sum(1), 1, atol=2e-3)
    assert np.allclose(shares.max(1), found.confidence[valid], atol=2e-3)
    assert np.array_equal(np.array(list(model.classes))[shares.argmax(1)], found.ids[valid])


def test_probabilities_agree_with_ids_and_confidence(fitted):
    check_probabilities(fitted, hesitant_cube())


@pytest.mark.parametrize("mode", ["dense", "patch"])
def test_probabilities_hold_across_tiles(mode):
    model = elnas.load(toy_model(Path("m.onnx"), mode=mode))
    check_probabilities(model, np.tile(hesitant_cube(), (13 if mode == "dense" else 3, 3, 1)))


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_an_export_has_its_precision_and_its_probabilities(network, precision):
    assert network.export("m.onnx", precision=precision) == Path("m.onnx")
    loaded = elnas.load("m.onnx")
    assert (loaded.card.precision, loaded.classes) == (precision, NAMES)
    assert (loaded.predict(CUBE) == network.predict(CUBE)).mean() > 0.97
    check_probabilities(loaded, CUBE.astype(np.float32))
    assert [path.name for path in Path().iterdir()] == ["m.onnx"]


def test_a_saved_or_pickled_model_is_the_same_and_needs_no_file(network):
    copies = [elnas.load(network.save(name)) for name in ("m.pt", "m.onnx")]
    cli("export m.pt -o again.onnx")
    for path in Path().glob("*.*"):
        path.unlink()
    copies += [pickle.loads(pickle.dumps(model)) for model in (network, *copies)]
    expected = network.predict(hesitant_cube(), probabilities=True).probabilities
    for copy in copies:
        assert np.allclose(
            copy.predict(hesitant_cube(), probabilities=True).probabilities, expected
        )


def test_saving_replaces_only_on_request_and_takes_old_exports_along(network):
    network.save("m.pt")
    network.export("m.fp16.onnx", "fp16")
    before = Path("m.pt").read_bytes()
    other = elnas.fit(CUBE, LABELS, radius=0, **QUICK["nas"])
    for write in (lambda: other.save("m.pt"), lambda: other.export("m.fp16.onnx", "fp16")):
        with pytest.raises(ElnasError, match="Pass overwrite=True"):
            write()
    assert Path("m.pt").read_bytes() == before
    other.save("m.pt", overwrite=True)
    assert elnas.load("m.pt").radius == 0
    assert [path.name for path in Path().iterdir()] == ["m.pt"]


def test_a_kernel_machine_is_saved_and_exported_as_onnx_alone(machine):
    with pytest.raises(ElnasError, match=r"no \.pt form\. Save it as m\.onnx"):
        machine.save("m.pt")
    assert machine.export("a.onnx").read_bytes() == machine.save("b.onnx").read_bytes()


def test_an_engine_is_built_loaded_and_freed(machine, monkeypatch):
    cuda = install_fakes("10.3", monkeypatch)
    machine.export("m.trt")
    with elnas.load("m.trt") as engine:
        assert np.array_equal(engine.predict(CUBE), machine.predict(CUBE))
        check_probabilities(engine, hesitant_cube())
        assert cuda.leaks
    assert not cuda.leaks
    Path("m.onnx").unlink()
    with elnas.load("m.trt") as alone, pytest.raises(ElnasError, match=r"m\.onnx beside m\.trt"):
        alone.predict(CUBE, probabilities=True)


def test_version_1_files_give_their_map_and_probabilities_where_they_can():
    scene = STORED / "scene.npy"
    for name in ("model.pt", "model.onnx"):
        assert np.array_equal(elnas.load(STORED / name).predict(scene), ids_of(STORED / "map.npy"))
    check_probabilities(elnas.load(STORED / "model.pt"), np.load(scene).astype(np.float32))
    with pytest.raises(ElnasError, match=r"load its \.pt file"):
        elnas.load(STORED / "model.onnx").predict(scene, probabilities=True)


def test_a_table_of_spectra_trains_and_is_mapped_at_radius_0(windowed):
    spectra, labels = CUBE.reshape(-1, 12), LABELS.ravel()
    model = elnas.fit(spectra, labels, **QUICK["mkl"])
    found = model.predict(spectra, probabilities=True)
    assert np.array_equal(found.ids, model.predict(CUBE).ravel())
    assert found.probabilities.shape == (720, 3)
    assert model.predict(spectra[-1]) == 7
    assert elnas.score(found, labels).oa > 0.95
    with pytest.raises(ElnasError, match="needs each pixel's neighbours"):
        windowed.predict(spectra)
    with pytest.raises(ElnasError, match="background=0"):
        elnas.fit(spectra, labels - 1)
    assert list(elnas.fit(spectra, labels - 1, background=0, **QUICK["mkl"]).classes) == [0, 2, 6]


@given(batch=st.integers(1, 30), gap=st.integers(0, 24))
def test_a_stream_equals_the_map_on_each_side_of_a_gap(windowed, batch, gap):
    cube = hesitant_cube()
    lines = list(windowed.stream([*cube[:gap], elnas.GAP, *cube[gap:]], batch=batch))
    parts = [windowed.predict(part) for part in (cube[:gap], cube[gap:]) if len(part)]
    assert np.array_equal(lines, np.concatenate(parts))


def test_a_stream_reads_only_the_lines_that_it_needs_from_one_reused_buffer(windowed):
    taken = []

    def camera():
        buffer = np.empty_like(CUBE[0])
        for line in CUBE:
            buffer[...] = line
            taken.append(line)
            yield buffer

    stream = windowed.stream(camera(), batch=2)
    assert not taken
    first = next(stream)
    assert len(taken) <= 2 + windowed.radius
    expected = windowed.predict(CUBE)
    assert np.array_equal([first, *stream], expected)
    assert list(windowed.stream([])) == []


def test_a_streams_header_gives_its_scale(machine):
    write_envi("capture.raw", CUBE * np.uint16(10), extra="reflectance scale factor = 10\n")
    lines = machine.stream(CUBE * np.uint16(10), header="capture.hdr")
    assert np.array_equal(list(lines), machine.predict(CUBE))


def test_threads_can_share_a_model(windowed):
    cubes = [np.roll(hesitant_cube(), shift, axis=1) for shift in range(12)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(windowed.predict, cubes))
    assert np.array_equal(found, [windowed.predict(cube) for cube in cubes])


def test_the_base_install_is_enough_to_load_predict_stream_and_score(toy):
    script = """
import sys
import elnas
assert not {"numpy", "pydantic", "onnxruntime"} & set(sys.modules)
for name in ("torch", "onnx", "sklearn", "jinja2", "matplotlib", "threadpoolctl", "joblib"):
    sys.modules[name] = None
from elnas import *
import elnas.kernels.options
import pydoc
assert "predict" in pydoc.render_doc(elnas)
model = load("model.onnx")
found = model.predict("scene.npy", probabilities=True)
assert len(list(model.stream(elnas.open("scene.npy").read()))) == 24
print(model, score(found, "labels.npy"), model.save("copy.onnx"))
for use in (lambda: fit("scene.npy", "labels.npy"), lambda: elnas.Classifier):
    try:
        use()
    except ElnasError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count('pip install ".[train]"') == 2
