import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from elnas.evaluate.splits import SplitOptions
from elnas.pipeline.data import SampleOptions, Sources
from elnas.pipeline.fitting import families
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.pipeline.job import Job
from elnas.pipeline.run import run
from elnas.scene.options import LabelOptions
from elnas.search.options import SearchOptions
from tests.helpers import UTM, cli, ids_of, refused, write_envi, write_tiff
from tests.toys import toy_scene

QUICK = "--effort 0.1 --radius 1 --ops se --width 16"
MKL = "--model mkl --radius 1 --max-per-class 20"


@pytest.fixture
def plain_split(toy):
    roles = np.zeros(toy[1].shape, np.uint8)
    roles[:3], roles[7:9], roles[13:] = 1, 2, 3
    np.save("split.npy", roles)
    return roles


def weights_of(path):
    return onnx.load(path).graph.SerializeToString()


def test_run_leaves_everything_and_its_parts_agree(toy):
    metrics = cli("run scene.npy labels.npy -o out --protocol disjoint --json", QUICK)
    assert (metrics["leakage"]["verdict"], metrics["oa"] > 0.9) == ("leak-free", True)
    names = {
        "split.tif",
        "genotype.json",
        "model.pt",
        "model.onnx",
        "map.tif",
        "map.png",
        "report.html",
    }
    assert names < {path.name for path in Path("out").iterdir()}
    assert not list(Path("out").glob(".*"))
    again = cli(
        "evaluate out/map.tif labels.npy --split out/split.tif",
        "--confidence out/map.confidence.tif --json",
    )
    assert again.items() <= json.loads(Path("out/metrics.json").read_text()).items()
    assert cli("info out/model.pt --json")["parameters"] == metrics["model"]["parameters"]
    assert [cli("info --json out/" + name)["kind"] for name in ("split.tif", "genotype.json")] == [
        "split",
        "genotype",
    ]
    assert "--overwrite" in refused("run scene.npy labels.npy -o out")

    cli("search scene.npy labels.npy --split out/split.tif -o g.json --plot g.png", QUICK)
    cli("train scene.npy labels.npy --split out/split.tif --genotype g.json -o m.pt --effort 0.1")
    cli("export m.pt")
    cli("infer scene.npy --engine m.onnx -o map.tif")
    assert weights_of("m.onnx") == weights_of("out/model.onnx")
    stepwise = cli("evaluate map.tif labels.npy --split out/split.tif --json")
    assert stepwise["leakage"]["verdict"] == "leak-free"


@pytest.mark.parametrize("options", [QUICK, MKL])
def test_the_test_labels_do_not_reach_the_model(toy, plain_split, options):
    noise = np.random.default_rng(0).choice([1, 3, 7, 9], toy[1].shape)
    np.save("other.npy", np.where(plain_split == 3, noise, toy[1]))
    for name in ("labels", "other"):
        cli(f"run scene.npy {name}.npy --split split.npy -o {name}", options)
    assert Path("labels/model.onnx").read_bytes() == Path("other/model.onnx").read_bytes()


def test_the_paper_preset_makes_a_patch_model(toy):
    options = "--preset paper --effort 0.02 --radius 1 --node-width 4 --ops ir3 --max-per-class 8"
    found = cli("run scene.npy labels.npy -o out --folds 0 --json", options)
    assert found["model"]["mode"] == "patch"


@pytest.mark.parametrize("options", ["", "--protocol disjoint"])
def test_labels_that_cannot_be_separated_give_a_map_and_the_reason(toy, options):
    np.save("labels.npy", np.pad(toy[1][10:13, 8:22], ((10, 11), (8, 8))))
    printed = cli("run scene.npy labels.npy -o out --model mkl --radius 8", options)
    assert "only 0 of 3 classes" in printed
    assert set(ids_of("out/map.tif").ravel()) == {1, 3, 7}
    assert "oa" not in json.loads(Path("out/metrics.json").read_text())


def test_the_default_radius_is_what_a_given_split_keeps_apart(plain_split):
    plain_split[8:] = 3
    np.save("split.npy", plain_split)
    assert (
        load_dataset(Sources(scene="scene.npy", labels="labels.npy", split="split.npy")).radius == 2
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.npy labels.npy", "does not exist"),
        ("scene.npy small.npy", "(5, 5)"),
        ("scene.npy labels.npy --ignore 1,3", "only one class"),
        ("scene.npy labels.npy --train 90%", "at most 100%"),
        ("scene.npy labels.npy --radius 99", "--radius"),
        ("scene.npy labels.npy --max-params 10", "No network fits"),
        ("scene.npy labels.npy --background 5", "no pixel has that label"),
    ],
)
def test_bad_input_leaves_nothing(toy, arguments, message):
    np.save("small.npy", np.ones((5, 5)))
    assert message in refused(f"run {arguments} -o out")
    assert not Path("out").exists()


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_gpu_that_is_asked_for_must_be_there(toy):
    assert "no usable GPU" in refused("run scene.npy labels.npy -o out --device cuda")


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch has no GPU")
def test_search_and_training_run_on_cuda(toy):
    assert cli("run scene.npy labels.npy -o out --device cuda --json", QUICK)["oa"] > 0.9


def test_an_interrupted_run_goes_on_without_overwrite(toy, monkeypatch, caplog):
    def interrupt(*arguments):
        raise RuntimeError("killed")

    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(families, "train_model", interrupt)
        cli("run scene.npy labels.npy -o out --folds 0", QUICK)
    assert [path.name for path in Path("out").iterdir()] == [".unfinished"]
    cli("run scene.npy labels.npy -o out --folds 0", QUICK)
    assert "Resuming" in caplog.text


def test_budgets_bind_the_model(toy):
    profile = cli("profile --engine model.onnx --scene scene.npy --seconds 0 --json")
    profile |= {"pixels_per_second": 1000, "multiply_adds": 3000, "bytes_per_pixel": 2000}
    Path("p.json").write_text(json.dumps(profile))
    options = "--effort 0.02 --radius 1 --ops se --max-params 4000 --min-rate 1000 --profile p.json"
    found = cli("run scene.npy labels.npy -o out --folds 0 --json", options)
    assert found["model"]["parameters"] <= 4000
    assert found["model"]["multiply_adds"] <= 3000


def test_a_genotype_that_saw_all_labels_gives_no_verified_score(toy, plain_split):
    cli("search scene.npy labels.npy -o g.json", QUICK)
    cli("train scene.npy labels.npy --split split.npy --genotype g.json -o m.pt --effort 0.1")
    cli("infer scene.npy --engine m.pt -o map.tif")
    leakage = cli("evaluate map.tif labels.npy --split split.npy --json")["leakage"]
    assert leakage["verdict"] == "unverified"
    assert "g.json" in leakage["explanation"]


def test_a_run_takes_arrays_and_a_folder_as_text():
    cube, labels = toy_scene()
    job = Job(
        sources=Sources(scene=cube, labels=labels),
        model="mkl",
        splitting=SplitOptions(radius=1),
        sampling=SampleOptions(max_per_class=20),
    )
    assert run(job, "out")["leakage"]["verdict"] == "leak-free"
    assert np.mean(ids_of("out/map.tif") == labels) > 0.9
    other = job.model_copy(update={"sources": Sources(scene=cube + 1, labels=labels)})
    assert other.fingerprint() != job.fingerprint()


def test_a_job_changes_with_the_devices_profile(toy):
    job = Job(
        sources=Sources(scene="scene.npy", labels="labels.npy"),
        searching=SearchOptions(min_rate=1000, profile="p.json"),
    )
    Path("p.json").write_text("{}")
    before = job.fingerprint()
    Path("p.json").write_text('{"pixels_per_second": 1}')
    assert job.fingerprint() != before


def test_refit_trains_on_all_labels_and_says_that_its_score_is_from_before(toy):
    found = cli(
        "run scene.npy labels.npy -o out --refit --json",
        "--protocol disjoint --model mkl --radius 1",
    )
    origin = cli("info out/model.onnx --json")["provenance"]
    assert (origin["training_pixels"], origin["score_before_refit"]["oa"]) == (720, found["oa"])
    assert (
        cli("evaluate out/map.tif labels.npy --split out/split.tif --json")["leakage"]["verdict"]
        == "unverified"
    )


def test_useless_bands_are_left_out_and_their_pixels_stay(toy):
    cube = toy[0].astype(np.float32)
    cube[:, :, 2], cube[:, :, 4] = np.nan, 7
    write_envi("x.img", cube, extra="bbl = {0" + ", 1" * 11 + "}\n")
    cli("run x.img labels.npy -o out --drop-bands 12 --folds 0", MKL)
    assert cli("info out/model.onnx --json")["used_bands"] == "2,4,6-11"
    assert (ids_of("out/map.tif") > 0).all()


def test_a_huge_background_is_capped(toy):
    np.save("labels.npy", np.where(toy[1] == 1, 0, toy[1]))
    dataset = load_dataset(
        Sources(scene="scene.npy", labels="labels.npy", meaning=LabelOptions(background=0))
    )
    samples = dataset.samples(options=SampleOptions(max_per_class=25))
    assert (np.bincount(samples.train.targets).tolist(), samples.background) == ([25] * 3, 0)


@pytest.mark.parametrize(
    ("shift", "verdict"), [(40, "leak-free"), (30, "unverified"), (10, "unverified")]
)
def test_a_list_holds_out_whole_scenes_unless_they_share_ground(shift, verdict):
    for index in range(2):
        place = {
            **UTM,
            "transform": UTM["transform"] * UTM["transform"].translation(index * shift, 0),
        }
        for name, values in zip("xy", toy_scene(seed=index), strict=True):
            write_tiff(f"{name}{index}.tif", values, **place)
    Path("list.csv").write_text("scene,labels,role\nx0.tif,y0.tif,train\nx1.tif,y1.tif,test\n")
    found = cli("run list.csv -o out --json", MKL)
    assert (found["pixels"], found["leakage"]["verdict"]) == (720, verdict)
    assert (ids_of("out/maps/x1.tif") == toy_scene()[1]).mean() == found["oa"]
    again = cli("evaluate out/maps/x1.tif y1.tif --split out/splits/x1.tif --json")
    assert again["leakage"]["verdict"] == verdict


def test_the_potsdam_tiles_train_as_a_list(reference):
    tiles = reference / "scenes/potsdam/tiles"
    pairs = zip(
        *(sorted((tiles / kind).glob("*.tif")) for kind in ("images", "labels")), strict=True
    )
    Path("list.csv").write_text("scene,labels\n" + "".join(f"{a},{b}\n" for a, b in pairs))
    found = cli("run list.csv -o out --json --model mkl --radius 0 --max-per-class 40")
    assert "whole scenes" in found["leakage"]["explanation"]
    assert (len(list(Path("out/maps").glob("*.png"))), found["oa"] > 0.4) == (18, True)
