"""What a file holds, and what this machine can run."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from elnas import __version__
from elnas.errors import ElnasError
from elnas.evaluate.splits import PREFIX
from elnas.network.genotype import Genotype
from elnas.pipeline.doctor import system
from elnas.pipeline.engines import MODEL_SUFFIXES, read_model
from elnas.runtime.model.card import ModelCard
from elnas.scene.band_names import only_count
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.formats.band_files import is_named_as_band
from elnas.scene.labels.reading import read_ids
from elnas.scene.labels.spectrum_labels import classes_of_spectra, is_spectra
from elnas.scene.labels.vector.drawings import classified, is_drawing, read_scene_features
from elnas.scene.labels.vector.features import LEFT_OUT
from elnas.scene.opening import locate, open_raster
from elnas.scene.options import LabelOptions, ReadOptions, format_ranges
from elnas.scene.schema import MAX_CLASSES, Bands
from elnas.scene.values.conversion import index_runs

FEW_CLASSES = 20  # a raster with more values may be one band of a scene


def describe(
    source: Path | str,
    read: ReadOptions | None = None,
    class_field: str | None = None,
    layer: str | None = None,
    join: Path | None = None,
) -> dict[str, Any]:
    """Return what a file holds, as plain data.

    Args:
        source: A scene, labels, a split, a genotype or a model.
        read: What a scene's file does not say about itself.
        class_field: The property of drawn labels that holds the class.
        layer: The layer of a GeoPackage.
        join: A CSV file with the classes of features or spectra.
    """
    path = locate(source)[0]
    if path.suffix.lower() in MODEL_SUFFIXES:
        _, card, _, network = read_model(path)
        genotype_fields = {"genotype": network.genotype.model_dump(mode="json")} if network else {}
        return _describe_model(card) | genotype_fields
    meaning = LabelOptions(class_field=class_field, layer=layer, join=join)
    if is_spectra(source):
        return _describe_raster(source, ReadOptions()) | _describe_spectra(path, meaning)
    if not is_drawing(source):
        return _describe_raster(source, read or ReadOptions())
    content = path.read_bytes() if path.suffix.lower() == ".json" else b""
    if b'"elnas-genotype"' in content:
        genotype = Genotype.parse(content, path)
        return {"kind": "genotype", **genotype.model_dump(mode="json"), "reach": genotype.reach}
    if b'"elnas-model"' in content:
        return _describe_model(ModelCard.parse(content, path))
    drawing = classified(path, read_scene_features(source, layer, [])[1][0], meaning)
    values = [str(value) for _, value in drawing.shapes if value != LEFT_OUT]
    names, counts = np.unique(values, return_counts=True)
    features = [{"class": str(n), "features": int(c)} for n, c in zip(names, counts, strict=True)]
    return {"kind": "drawn labels", "crs": drawing.crs, "classes": features}


def genotype_in(facts: Mapping[str, Any]) -> Genotype | None:
    """Return the genotype among the facts that `describe` gave, or None if they hold none."""
    fields = facts if facts["kind"] == "genotype" else facts.get("genotype")
    if fields is None:
        return None
    return Genotype.model_validate({name: fields[name] for name in Genotype.model_fields})


def _describe_spectra(path: Path, meaning: LabelOptions) -> dict[str, Any]:
    try:
        values = classes_of_spectra(path, meaning).values
    except ElnasError as error:
        if meaning.class_field or meaning.join:
            raise
        return {"kind": "spectra", "notes": [str(error)]}
    counts = Counter(str(value) for value in values if value is not None)
    classes = [{"class": name, "spectra": counts[name]} for name in sorted(counts)]
    return {"kind": "spectra", "classes": classes}


def _describe_model(card: ModelCard) -> dict[str, Any]:
    bands = card.bands
    found = {
        "kind": "model",
        **card.model_dump(mode="json", exclude={"bands"}),
        "bands": bands.count,
        "used_bands": format_ranges([band + 1 for band in bands.used]),
        "wavelengths_nm": bands.wavelengths and [min(bands.wavelengths), max(bands.wavelengths)],
        "value_range": [bands.low, bands.high],
        "calibrated": bands.calibrated,
        "fill_as_nodata": list(bands.fill_kinds),
    }
    if bands.names and not only_count(bands.names) and not bands.wavelengths:
        found["band_names"] = [bands.names[band] for band in bands.used]
    if bands.selection:
        found["camera_ranges"] = _camera_ranges(bands)
    return found


def _camera_ranges(bands: Bands) -> list[dict[str, Any]]:
    """Return each run of chosen bands as a region of interest, whose offset counts from 0."""
    ranges = []
    for positions, run in index_runs(np.array(bands.used)):
        numbers = [band + 1 for band in bands.used[positions]]
        region: dict[str, Any] = {
            "bands": format_ranges(numbers),
            "offset": int(run.start),
            "height": len(numbers),
        }
        if bands.wavelengths:
            region["from_nm"] = bands.wavelengths[positions][0]
            region["to_nm"] = bands.wavelengths[positions][-1]
        ranges.append(region)
    return ranges


def _describe_raster(source: Path | str, read: ReadOptions) -> dict[str, Any]:
    with open_raster(source, OpenHints("any", options=read)) as raster:
        meta = raster.meta
        grid = raster.grid
    finite = meta.nodata is None or np.isfinite(meta.nodata)
    found = {
        "kind": "scene",
        "rows": grid.rows,
        "cols": grid.cols,
        "bands": meta.bands,
        "dtype": meta.dtype.name,
        "nodata": meta.nodata if finite else str(meta.nodata),
        "scale": np.unique(meta.scale).tolist(),
        "wavelengths_nm": None
        if meta.wavelengths is None
        else np.sort(meta.wavelengths)[[0, -1]].tolist(),
        "bad_bands": format_ranges([band + 1 for band in meta.bad_bands]),
        "crs": grid.crs and grid.crs.to_string(),
        "transform": grid.transform and list(grid.transform)[:6],
        "tags": {
            key: value
            for key, value in meta.tags.items()
            if key.startswith("elnas_") and key != "elnas_names"
        },
    }
    if np.any(meta.offset):
        found["offset"] = np.unique(meta.offset).tolist()
    if meta.band_names and not only_count(meta.band_names) and meta.wavelengths is None:
        found["band_names"] = list(meta.band_names)
    if meta.fwhm is not None:
        found["fwhm_nm"] = np.sort(meta.fwhm)[[0, -1]].tolist()
    if meta.references:
        found["references"] = list(map(str, meta.references.values()))
    if meta.notes:
        found["notes"] = list(meta.notes)
    if meta.bands > 1 or (is_named_as_band(meta.files[0]) and not (meta.names or meta.colors)):
        return found
    try:
        ids = read_ids(source)[0]
    except ElnasError:  # one band of measurements or scores
        return found
    keys, counts = (part.tolist() for part in np.unique(ids[ids >= 0], return_counts=True))
    if len(keys) > MAX_CLASSES or (len(keys) > FEW_CLASSES and not meta.names and _is_noisy(ids)):
        return found
    classes = [
        {"id": k, "name": meta.names.get(k), "pixels": n} for k, n in zip(keys, counts, strict=True)
    ]
    return found | {
        "kind": "split" if PREFIX + "version" in meta.tags else "labels",
        "classes": classes,
    }


def _is_noisy(ids: np.ndarray) -> bool:
    """Return whether most neighbours differ, as in a band. In labels, most are of one class."""
    left, right = ids[:, :-1], ids[:, 1:]
    both = (left > 0) & (right > 0)
    return bool(np.count_nonzero(both & (left != right)) > np.count_nonzero(both) / 2)


def diagnose() -> dict[str, Any]:
    """Return versions and devices, and what to install for whatever is missing."""
    versions = system.package_versions()
    found, advice = system.probe_all()
    if not all(versions[name] for name in system.TRAINING):
        advice.append('To search, train or change precision: pip install ".[train]" in a clone.')
    runs = {
        ".onnx": found["cuda_engine"] or found["native_engine"] or found["onnxruntime"],
        ".pt": versions["torch"],
        ".trt": found["tensorrt"] and found["gpu"],
    }
    return {
        "elnas": __version__,
        **system.describe_system(),
        **found,
        "packages": versions,
        "runs": [suffix for suffix, able in runs.items() if able],
        "advice": advice,
    }
