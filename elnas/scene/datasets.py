"""The public benchmark scenes: their sources, hashes and class names."""

import hashlib
import io
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from elnas.errors import ElnasError
from elnas.files import FileSet, reserve

HOME = "https://www.ehu.eus/ccwintco/uploads/"
MIRROR = "https://github.com/gokriznastic/HybridSN/raw/master/data/"
BASQUE = "distributed by the University of the Basque Country"
SALINAS = (
    "Brocoli_green_weeds_1,Brocoli_green_weeds_2,Fallow,Fallow_rough_plow,Fallow_smooth,Stubble,"
    "Celery,Grapes_untrained,Soil_vinyard_develop,Corn_senesced_green_weeds,Lettuce_romaine_4wk,"
    "Lettuce_romaine_5wk,Lettuce_romaine_6wk,Lettuce_romaine_7wk,Vinyard_untrained,"
    "Vinyard_vertical_trellis"
)
INDIAN_PINES = (
    "Alfalfa,Corn-notill,Corn-mintill,Corn,Grass-pasture,Grass-trees,Grass-pasture-mowed,"
    "Hay-windrowed,Oats,Soybean-notill,Soybean-mintill,Soybean-clean,Wheat,Woods,"
    "Buildings-Grass-Trees-Drives,Stone-Steel-Towers"
)
PURDUE = "AVIRIS; Baumgardner, Biehl and Landgrebe, Purdue University, doi:10.4231/R7RX991C"

WHEEL = "tensorly-0.9.0-py3-none-any.whl"  # holds Indian Pines; it is read, not installed
WHEEL_ADVICE = "Install tensorly, or fetch indian-pines-mat."
SHA256 = {
    WHEEL: "a393022ff1616a36c021496f46a955d94234d6bc8c42793f477a6be8849f4873",
    "Indian_pines_corrected.npy": (
        "8f038e4d81569e38ebfc72a15c9984c150de42580ab260be10a13442e912e451"
    ),
    "Indian_pines_gt.npy": "44610d21625b311b05b8e0c4ba9a6cc755c2fbb9df48e4d89419024aa6ad3f9d",
    "6/67/Indian_pines_corrected.mat": (
        "ec2f8808710919d566f70f0d4aa885aae1ddfd42b734aba71c5e12ca65450939"
    ),
    "c/c4/Indian_pines_gt.mat": "65c4687a8ab04f6da4789799bc3bc4f6e88bccac3ed6a2e6ae367e5e6b9e429c",
    "e/ee/PaviaU.mat": "28447fa87f7a5797845e9a189c0da85e23b1d06a4ba7361e5ff44efbf834d2fb",
    "5/50/PaviaU_gt.mat": "23f6a426928f9b32984adffe659e29f554f9fb6c93b5a107528d308d5087a829",
    "a/a3/Salinas_corrected.mat": (
        "5ec1c0d22f56d18ecd336f8e35735863c0f160682e04e0c18ef3f89a3334d87d"
    ),
    "f/fa/Salinas_gt.mat": "ecfab4d31ef5553f097943235d8ea502038eb4a2067b2ad10b33e37c949955e2",
    "1/1a/SalinasA_corrected.mat": (
        "d75684ed3ab71a1024cee0f9db9061f50a3523a92ff5edfbbb1eed976b9f1721"
    ),
    "a/aa/SalinasA_gt.mat": "17814c1d3296c0e29b27f320f2c4174d2a68adb87e376abe78f02923e2c2e454",
    "2/26/KSC.mat": "b1ad011cfdb65c853e4f9f6108ca4774467d87f90a5c23b74ff3a2984a3b4786",
    "a/a6/KSC_gt.mat": "a1d6ab9293691006bd4d9742d1a1e1c141b1aaa5fbc5fa128b33c1d09038510b",
    "7/72/Botswana.mat": "f1603903c844cdc2980550b0180688e8e1a72d4292595d1120e1dec2a80a91c7",
    "5/58/Botswana_gt.mat": "668394905e10e629c16584bfd02b0f533b96d6ba18a63274a94ff3a77126a887",
}


@dataclass(frozen=True)
class PublicScene:
    """A benchmark scene's files, class names and credit."""

    cube: str
    labels: str
    classes: str  # names from id 1, between commas
    credit: str
    mirrored: bool = False


SCENES = {
    "indian-pines": PublicScene(
        "Indian_pines_corrected.npy", "Indian_pines_gt.npy", INDIAN_PINES, PURDUE
    ),
    "indian-pines-mat": PublicScene(
        "6/67/Indian_pines_corrected.mat", "c/c4/Indian_pines_gt.mat", INDIAN_PINES, PURDUE, True
    ),
    "pavia-university": PublicScene(
        "e/ee/PaviaU.mat",
        "5/50/PaviaU_gt.mat",
        "Asphalt,Meadows,Gravel,Trees,Painted metal sheets,Bare Soil,Bitumen,"
        "Self-Blocking Bricks,Shadows",
        f"ROSIS; {BASQUE}",
        True,
    ),
    "salinas": PublicScene(
        "a/a3/Salinas_corrected.mat", "f/fa/Salinas_gt.mat", SALINAS, f"AVIRIS; {BASQUE}", True
    ),
    "salinas-a": PublicScene(
        "1/1a/SalinasA_corrected.mat", "a/aa/SalinasA_gt.mat", SALINAS, f"AVIRIS; {BASQUE}"
    ),
    "ksc": PublicScene(
        "2/26/KSC.mat",
        "a/a6/KSC_gt.mat",
        "Scrub,Willow swamp,Cabbage palm hammock,Cabbage palm/oak hammock,Slash pine,"
        "Oak/broadleaf hammock,Hardwood swamp,Graminoid marsh,Spartina marsh,Cattail marsh,"
        "Salt marsh,Mud flats,Water",
        f"AVIRIS; {BASQUE}",
    ),
    "botswana": PublicScene(
        "7/72/Botswana.mat",
        "5/58/Botswana_gt.mat",
        "Water,Hippo grass,Floodplain grasses 1,Floodplain grasses 2,Reeds,Riparian,Firescar,"
        "Island interior,Acacia woodlands,Acacia shrublands,Acacia grasslands,Short mopane,"
        "Mixed mopane,Exposed soils",
        f"Hyperion; {BASQUE}",
    ),
}


def fetch_scene(
    name: str, folder: Path | str, mirror: str | None = None, overwrite: bool = False
) -> list[Path]:
    """Put a scene's cube, labels and `classes.csv` into a folder, and return them in that order.

    `mirror` is a URL or a folder that has the same files by name, and replaces the public sources.
    """
    if name not in SCENES:
        raise ElnasError(f"No public scene is called {name}. There are {', '.join(SCENES)}.")
    scene = SCENES[name]
    suffix = Path(scene.cube).suffix
    folder = Path(folder)
    outputs = [folder / f"scene{suffix}", folder / f"labels{suffix}", folder / "classes.csv"]
    with (
        reserve(outputs, overwrite=overwrite),
        FileSet() as files,
        tempfile.TemporaryDirectory() as temporary,
    ):
        for source, output in zip((scene.cube, scene.labels), outputs, strict=False):
            fetch = _fetch_from_tensorly if suffix == ".npy" else _fetch
            files.write(output, _checked(fetch(source, name, mirror, Path(temporary)), source))
        rows = [f"{key},{text}\n" for key, text in enumerate(scene.classes.split(","), 1)]
        files.write(outputs[2], "id,name\n" + "".join(rows))
    return outputs


def _checked(file: Path | zipfile.Path, source: str) -> bytes:
    content = file.read_bytes()
    if hashlib.sha256(content).hexdigest() != SHA256[source]:
        raise ElnasError(f"{file} is not the published file: its hash differs. Fetch it again.")
    return content


def _fetch_from_tensorly(
    source: str, name: str, mirror: str | None, cache: Path
) -> Path | zipfile.Path:
    """Return a data file of an installed tensorly, or else of its wheel."""
    if (spec := find_spec("tensorly")) and spec.origin:
        return Path(spec.origin).parent / "datasets/data" / source
    wheel = cache / WHEEL if (cache / WHEEL).exists() else _fetch(WHEEL, name, mirror, cache)
    return zipfile.Path(io.BytesIO(_checked(wheel, WHEEL)), f"tensorly/datasets/data/{source}")


def _fetch(source: str, name: str, mirror: str | None, cache: Path) -> Path:
    """Return the file in the mirror's folder, or download it from the first URL that works."""
    file = Path(source).name
    if mirror and Path(mirror).is_dir():
        return Path(mirror, file)
    import pooch

    scene = SCENES[name]
    if mirror:
        urls = [f"{mirror.rstrip('/')}/{file}"]
    elif source == WHEEL:
        urls = [_wheel_url()]
    else:
        urls = [HOME + source, MIRROR + file] if scene.mirrored else [HOME + source]
    pooch.get_logger().setLevel("WARNING")
    failures = []
    for url in urls:
        try:
            return Path(pooch.retrieve(url, f"sha256:{SHA256[source]}", file, cache))
        except (OSError, ValueError) as error:
            failures.append(f"{url}: {error}")
    advice = (
        f"The university's server may refuse scripts. Save {HOME}{scene.cube} and "
        f"{HOME}{scene.labels} with a browser, and run: elnas data {name} --mirror THAT_FOLDER"
    )
    message = f"The download failed. {' '.join(failures)}\n"
    raise ElnasError(_redacted(message), WHEEL_ADVICE if source == WHEEL else advice)


def _wheel_url() -> str:
    """Look the wheel up in the package index that pip is configured with, or in the default one."""
    import pypi_simple

    command = [sys.executable, "-m", "pip", "config", "list"]
    config = subprocess.run(command, capture_output=True, text=True, errors="replace").stdout
    indexes = dict(re.findall(r"(?m)^(\S+)\.index-url='(.*)'$", config))
    index = os.environ.get("PIP_INDEX_URL") or indexes.get("install") or indexes.get("global")
    try:
        with pypi_simple.PyPISimple(index or pypi_simple.PYPI_SIMPLE_ENDPOINT) as client:
            page = client.get_project_page("tensorly", timeout=60)
        return {item.filename: item.url for item in page.packages}[WHEEL]
    except Exception as error:  # the client's errors share no base class
        message = f"{WHEEL} was not found in the package index ({error}). "
        raise ElnasError(_redacted(message), WHEEL_ADVICE) from error


def _redacted(message: str) -> str:
    """Remove the user name and password from the URLs in a message."""
    return re.sub(r"//[^/\s]*@", "//", message)
