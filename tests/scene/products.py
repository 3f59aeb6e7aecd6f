"""Writers of files that declare their structure, as sensors and GIS programs do."""

import gzip
import struct
from pathlib import Path

import h5py
import numpy as np
import pyogrio.raw
import rasterio
from rasterio.crs import CRS
from scipy.io import netcdf_file

from elnas.scene.formats.gdal.reader import gdal
from tests.helpers import UTM, write_envi, write_tiff

WEST, NORTH = UTM["transform"] * (0, 0)


def centres(cube):
    return 420.0 + 25 * np.arange(cube.shape[2])


def listed(key, values):
    return f"{key} = {{{', '.join(map(str, values))}}}\n"


def write_cf(path, cube, order="byx", south_up=False, classic=False, mapping=None):
    """A CF file whose cube has its axes in this order."""
    rows, cols, _ = cube.shape
    y = NORTH - 30 * (np.arange(rows) + 0.5)
    if south_up:
        cube, y = cube[::-1], y[::-1]
    axes = {
        "y": ("y", y, {"standard_name": "projection_y_coordinate", "units": "m"}),
        "x": (
            "x",
            WEST + 30 * (np.arange(cols) + 0.5),
            {"standard_name": "projection_x_coordinate", "units": "m"},
        ),
        "b": ("band", centres(cube) / 1000, {"units": "um"}),
    }
    values = cube.transpose(["yxb".index(axis) for axis in order]).astype(np.int32)
    mapping = mapping or {"crs_wkt": CRS.from_string(UTM["crs"]).to_wkt()}
    if classic:
        with netcdf_file(path, "w") as file:
            for name, scale, attributes in axes.values():
                file.createDimension(name, len(scale))
                file.createVariable(name, "d", (name,))[:] = scale
                file.variables[name]._attributes.update(attributes)
            file.createVariable("rho", "i", [axes[axis][0] for axis in order])[:] = values
            file.variables["rho"].grid_mapping = "projection"
            file.createVariable("projection", "i", ())._attributes.update(mapping)
        return
    with h5py.File(path, "w") as file:
        data = file.create_dataset("rho", data=values)
        data.attrs["grid_mapping"] = "projection"
        file.create_dataset("projection", data=0).attrs.update(mapping)
        for index, axis in enumerate(order):
            name, scale, attributes = axes[axis]
            file.create_dataset(name, data=scale).attrs.update(attributes)
            file[name].make_scale(name)
            data.dims[index].attach_scale(file[name])


def write_tanager(path, cube, zone=33):
    rows, cols, bands = cube.shape
    with h5py.File(path, "w") as file:
        fields = file.create_group("HDFEOS/GRIDS/HYP/Data Fields")
        fields["surface_reflectance_uncertainty"] = np.ones((bands, rows, cols))
        fields["surface_reflectance"] = cube.transpose(2, 0, 1)
        fields["surface_reflectance"].attrs.update(
            wavelengths=centres(cube), fwhm=[5.5] * bands, good_wavelengths=np.arange(bands) != 1
        )
        file["HDFEOS INFORMATION/StructMetadata.0"] = np.bytes_(
            f'GROUP=GRID_1\n\tGridName="HYP"\n\tUpperLeftPointMtrs=({WEST},{NORTH})\n'
            f"\tLowerRightMtrs=({WEST + 30 * cols},{NORTH - 30 * rows})\n"
            f"\tProjection=HE5_GCTP_UTM\n\tZoneCode={zone}\n"
            '\tDataFieldName="surface_reflectance"\n\tDimList=("Band","YDim","XDim")\n'
        )


def write_prisma(path, cube):
    """Each detector's bands descend, and end in a placeholder."""
    rows, cols, bands = cube.shape
    with h5py.File(path, "w") as file:
        for name, part, highest in (("Vnir", np.arange(2), 1), ("Swir", np.arange(2, bands), 2)):
            values = np.pad(cube[:, :, part[::-1]], ((0, 0), (0, 0), (0, 1)))
            where = f"HDFEOS/SWATHS/PRS_L2D_HCO/Data Fields/{name.upper()}"
            file[f"{where}_Cube"] = values.transpose(0, 2, 1)
            file[f"{where}_PIXEL_L2_ERR_MATRIX"] = 0 * values.transpose(0, 2, 1)
            file.attrs[f"List_Cw_{name}"] = [*centres(cube)[part[::-1]], 0]
            file.attrs[f"L2Scale{name}Min"] = 0.0
            file.attrs[f"L2Scale{name}Max"] = highest
        file.attrs.update(
            Epsg_Code=32633,
            Product_ULcorner_easting=WEST + 15,
            Product_ULcorner_northing=NORTH - 15,
            Product_LRcorner_easting=WEST + 30 * cols - 15,
            Product_LRcorner_northing=NORTH - 30 * rows + 15,
        )


def _with_dimensions(file, name, values, dimensions):
    data = file.create_dataset(name, data=values)
    for axis, dimension in enumerate(dimensions):
        if dimension not in file:
            scale = file.create_dataset(dimension, (values.shape[axis],), "f4")
            scale.make_scale("This is a netCDF dimension but not a netCDF variable.")
        data.dims[axis].attach_scale(file[dimension])


def write_pace_l2(path, cube):
    with h5py.File(path, "w") as file:
        for name in ("Rrs", "Rrs_unc"):
            dimensions = ("number_of_lines", "pixels_per_line", "wavelength_3d")
            _with_dimensions(file, f"geophysical_data/{name}", cube, dimensions)
        group = "sensor_band_parameters"
        _with_dimensions(file, f"{group}/wavelength", np.arange(len(cube)), ["number_of_bands"])
        _with_dimensions(file, f"{group}/wavelength_3d", centres(cube), ["wavelength_3d"])


def write_pace_l1b(path, cube):
    with h5py.File(path, "w") as file:
        for name, part in (("blue", slice(0, 2)), ("red", slice(2, None))):
            values = cube[:, :, part].transpose(2, 0, 1)
            dimensions = (f"{name}_bands", "scans", "pixels")
            _with_dimensions(file, f"observation_data/rhot_{name}", values, dimensions)
            where = f"sensor_band_parameters/{name}_wavelength"
            _with_dimensions(file, where, centres(cube)[part], dimensions[:1])


def write_hypso(path, cube):
    with h5py.File(path, "w") as file:
        file["navigation/latitude"] = np.ones(cube.shape[:2])
        for band, centre in enumerate(centres(cube)):
            file[f"products/Lt_{centre:.0f}"] = cube[:, :, band]
            file[f"products/Lt_{centre:.0f}"].attrs["wavelength"] = centre


def write_framed(path, cube, interleave="bil"):
    extra = "major frame offsets = {3, 4}\n" + listed("wavelength", centres(cube))
    lines = np.fromfile(write_envi(path, cube, interleave, extra), np.uint8).reshape(len(cube), -1)
    np.pad(lines, ((0, 0), (3, 4)), constant_values=9).tofile(path)


def write_compressed(path, cube):
    write_envi(path, cube, extra="file compression = 1\n" + listed("wavelength", centres(cube)))
    path.write_bytes(gzip.compress(path.read_bytes()))


def write_esri(path, cube):
    rows, cols, bands = cube.shape
    cube.transpose(0, 2, 1).astype(">u2").tofile(path)
    path.with_suffix(".prj").write_text(CRS.from_string(UTM["crs"]).to_wkt(version="WKT1_ESRI"))
    path.with_suffix(".hdr").write_text(
        f"BYTEORDER M\nLAYOUT BIL\nNROWS {rows}\nNCOLS {cols}\nNBANDS {bands}\nNBITS 16\n"
        f"ULXMAP {WEST + 15}\nULYMAP {NORTH - 15}\nXDIM 30\nYDIM 30\n"
        f"WAVELENGTHS\n{chr(10).join(map(str, centres(cube)))}\nWAVELENGTHS_END\n"
    )


def write_pages(path, cube):
    path.unlink(missing_ok=True)
    rows, cols, _ = cube.shape
    for band, centre in enumerate(centres(cube)):
        profile = {"dtype": cube.dtype, "APPEND_SUBDATASET": "YES" if band else "NO", **UTM}
        with gdal(), rasterio.open(path, "w", "GTiff", cols, rows, 1, **profile) as page:
            page.write(cube[:, :, band], 1)
            page.set_band_description(1, f"{centre} nm")


def write_vrt(path, cube):
    """A mosaic of the cube's upper and lower part, which are ENVI files."""
    rows, cols, bands = cube.shape
    parts = {"upper": (0, rows // 2), "lower": (rows // 2, rows)}
    text = f'<VRTDataset rasterXSize="{cols}" rasterYSize="{rows}"><SRS>{UTM["crs"]}</SRS>'
    text += f"<GeoTransform>{WEST}, 30, 0, {NORTH}, 0, -30</GeoTransform>"
    for name, (top, bottom) in parts.items():
        extra = listed("wavelength", centres(cube))
        write_envi(path.with_name(f"{name}.img"), cube[top:bottom], extra=extra)
    for band in range(1, bands + 1):
        text += f'<VRTRasterBand dataType="UInt16" band="{band}">'
        for name, (top, bottom) in parts.items():
            size = f'xOff="0" xSize="{cols}" ySize="{bottom - top}"'
            text += (
                f'<SimpleSource><SourceFilename relativeToVRT="1">{name}.img</SourceFilename>'
                f'<SourceBand>{band}</SourceBand><SrcRect yOff="0" {size}/>'
                f'<DstRect yOff="{top}" {size}/></SimpleSource>'
            )
        text += "</VRTRasterBand>"
    path.write_text(text + "</VRTDataset>")


def write_enmap(path, cube):
    write_tiff(path, cube, **UTM)
    bands = "".join(
        f"<bandID><wavelengthCenterOfBand>{centre}</wavelengthCenterOfBand><FWHMOfBand>6"
        "</FWHMOfBand><GainOfBand>0.0001</GainOfBand><OffsetOfBand>0</OffsetOfBand></bandID>"
        for centre in centres(cube)
    )
    path.with_name("enmap-METADATA.XML".upper()).write_text(
        f"<level_X><specific><bandCharacterisation>{bands}</bandCharacterisation></specific></level_X>"
    )


def write_tiff_with_header(path, cube):
    write_tiff(path, cube, **UTM)
    text = f"ENVI\nbands = {cube.shape[2]}\n" + listed("wavelength", centres(cube))
    path.with_suffix(".hdr").write_text(text)


PLACED = {
    "north_up.nc": write_cf,
    "south_up.nc": lambda path, cube: write_cf(path, cube, south_up=True),
    "columns_first.nc": lambda path, cube: write_cf(path, cube, "xby", south_up=True),
    "classic.nc": lambda path, cube: write_cf(path, cube, south_up=True, classic=True),
    "classic_bands_last.nc": lambda path, cube: write_cf(path, cube, "yxb", classic=True),
    "tanager.h5": write_tanager,
    "prisma.he5": write_prisma,
    "esri.bil": write_esri,
    "pages.tif": write_pages,
    "mosaic.vrt": write_vrt,
    "ENMAP-SPECTRAL_IMAGE.TIF": write_enmap,
    "with_header.tif": write_tiff_with_header,
}
UNPLACED = {
    "pace_l2.nc": write_pace_l2,
    "pace_l1b.nc": write_pace_l1b,
    "hypso.nc": write_hypso,
    "framed_bil.img": write_framed,
    "framed_bip.img": lambda path, cube: write_framed(path, cube, "bip"),
    "compressed.img": write_compressed,
}


def write_product(name, cube):
    (PLACED | UNPLACED)[name](Path(name), cube)
    return Path(name)


def write_layer(path, boxes, crs=UTM["crs"], layer=None, **fields):
    """A GeoPackage layer or a Shapefile of rectangles, each as west, north, east and south."""
    shapes = [
        struct.pack("<BIII10d", 1, 3, 1, 5, w, n, e, n, e, s, w, s, w, n) for w, n, e, s in boxes
    ]
    columns = [
        np.array(values, object if isinstance(values[0], str) else None)
        for values in fields.values()
    ]
    pyogrio.raw.write(
        str(path),
        np.array(shapes, object),
        columns,
        list(fields),
        layer=layer,
        geometry_type="Polygon",
        crs=crs,
    )
    return Path(path)


def ground_box(left, top, right, bottom):
    """The rectangle on the ground between these columns and rows."""
    return (*(UTM["transform"] * (left, top)), *(UTM["transform"] * (right, bottom)))
