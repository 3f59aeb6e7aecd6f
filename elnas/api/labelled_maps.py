"""Returns a map's layers as xarrays, with the coordinates of the xarray that was mapped."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from elnas.runtime.model.card import PROBABILITIES
from elnas.scene.base import Scene
from elnas.scene.formats.arrays import ArrayScene
from elnas.scene.formats.hdf.labelled_arrays import grid_mapping_name
from elnas.scene.labels.legend import Legend

CLASS_ID = "class_id"  # the probabilities' dimension
CLASS_NAME = "class_name"
GRID_MAPPING = "spatial_ref"  # rioxarray's default name


def label_layers(
    layers: Mapping[str, np.ndarray], like: Any, scene: Scene, legend: Legend
) -> dict[str, Any]:
    """Return each layer as a `DataArray`, with its nodata value and the CRS as rioxarray has them.

    Args:
        layers: The ids, and scores by name.
        like: The `DataArray` that was mapped.
        scene: What it was read as.
        legend: The map's values.
    """
    assert isinstance(scene, ArrayScene)
    grid = scene.grid
    axes = scene.axes[: layers["ids"].ndim]  # a table has only rows
    dims = [like.dims[axis] for axis in axes]
    coords = _coordinates(like, dims)
    mapping = grid_mapping_name(like)
    if mapping not in coords:
        mapping = GRID_MAPPING
        if grid.crs and grid.transform and mapping not in coords:
            geotransform = " ".join(map(str, grid.transform.to_gdal()))
            coords[mapping] = (), 0, {"crs_wkt": grid.crs.to_wkt(), "GeoTransform": geotransform}
    classes = {
        CLASS_ID: [item.id for item in legend.classes],
        CLASS_NAME: (CLASS_ID, [item.name for item in legend.classes]),
    }
    order = [dim for dim in like.dims if dim in dims]

    def label(name: str, values: np.ndarray) -> Any:
        import xarray

        attrs: dict[str, object] = {"_FillValue": np.float32("nan")}
        if name == "ids":
            attrs = {"_FillValue": legend.dtype.type(legend.nodata), **legend.tags}
        if name == PROBABILITIES:
            layer = xarray.DataArray(values, coords | classes, [*dims, CLASS_ID], name, attrs)
            layer = layer.transpose(*([CLASS_ID, *order] if len(dims) == 2 else [...]))
        else:
            layer = xarray.DataArray(values, coords, dims, name, attrs).transpose(*order)
        if mapping in coords:
            layer.encoding["grid_mapping"] = mapping
        return layer

    return {name: label(name, values) for name, values in layers.items()}


def _coordinates(like: Any, dims: Sequence[Hashable]) -> dict[Any, Any]:
    """Return the coordinates that do not run along the bands. One time step becomes a scalar."""
    singles = {dim: 0 for dim, size in like.sizes.items() if size == 1 and dim not in dims}
    coords = like.isel(singles).coords
    return {
        name: item.variable.copy(deep=False)
        for name, item in coords.items()
        if set(item.dims) <= set(dims)
    }
