"""GDAL's virtual rasters, restricted to those that only arrange local files.

A VRT can also name URLs, services and Python code, so it is checked before GDAL sees it.
"""

import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from elnas.errors import ElnasError
from elnas.scene.band_names import named_fields
from elnas.scene.base import Metadata, Scene
from elnas.scene.formats.arrays import OpenHints

KNOWN_NAMES = frozenset(
    """VRTDataset rasterXSize rasterYSize SRS dataAxisToSRSAxisMapping coordinateEpoch GeoTransform
    Metadata MDI key domain VRTRasterBand dataType band blockXSize blockYSize Description UnitType
    NoDataValue HideNoDataValue ColorInterp ColorTable Entry c1 c2 c3 c4 CategoryNames Category
    Offset Scale MaskBand SimpleSource ComplexSource AveragedSource resampling SourceFilename
    relativeToVRT shared SourceBand SourceProperties RasterXSize RasterYSize DataType BlockXSize
    BlockYSize SrcRect DstRect xOff yOff xSize ySize NODATA UseMaskBand ScaleOffset ScaleRatio LUT
    OverviewList Histograms HistItem HistMin HistMax BucketCount IncludeOutOfRange Approximate
    HistCounts""".split()  # noqa: SIM905
)
MAX_DEPTH = 8  # of VRTs inside VRTs
VRT_SIGNATURE = rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<VRTDataset"
MARKUP = re.compile(rb'^[^\0]*(<[A-Za-z_]{6}|"type")')  # GDAL would take the file for a service
ADVICE = "Make a GeoTIFF of it with gdal_translate."


def source_files(path: Path, depth: int = 0) -> list[Path]:
    """Return the files that a VRT reads, or refuse one that does more than arrange local files."""
    if depth > MAX_DEPTH:
        raise ElnasError(f"{path} is nested in more than {MAX_DEPTH} VRTs, or in itself. {ADVICE}")
    files = []
    sources = (_source(path, item) for item in _parse(path).iter("SourceFilename"))
    for source in dict.fromkeys(sources):
        files.append(source)
        with source.open("rb") as file:
            start = file.read(1024)
        if re.match(VRT_SIGNATURE, start):
            files += source_files(source, depth + 1)
        elif MARKUP.match(start):
            raise ElnasError(f"{path} reads {source}, which is not a raster file. {ADVICE}")
    return files


def open_vrt(path: Path, hints: OpenHints) -> Scene:
    """Open a VRT. Bands without metadata inherit that of their sources.

    Each source is opened first, which refuses a truncated one.
    """
    from elnas.scene.formats.gdal.reader import GdalScene
    from elnas.scene.formats.registry import open_file

    sources: dict[Path, Metadata] = {}
    for source in source_files(path):
        with open_file(source, OpenHints("any")) as opened:
            sources[source] = opened.meta
    origins = []  # for each band, its first source and the band there
    for band in _parse(path).iterfind("VRTRasterBand"):
        for item in band.findall("*[SourceFilename]")[:1]:
            number = item.findtext("SourceBand", "1")
            meta = sources[_source(path, item.findall("SourceFilename")[0])]
            if number.isdecimal() and int(number) <= meta.bands:
                origins.append((meta, int(number) - 1))
    scene = GdalScene(path, "VRT")
    fields: dict = {"files": (path, *(file for meta in sources.values() for file in meta.files))}
    if scene.meta.wavelengths is None and len(origins) == scene.meta.bands:
        for name in ("wavelengths", "fwhm"):
            if all(getattr(meta, name) is not None for meta, _ in origins):
                fields[name] = np.array([getattr(meta, name)[band] for meta, band in origins])
        bad = [index for index, (meta, band) in enumerate(origins) if band in meta.bad_bands]
        fields["bad_bands"] = scene.meta.bad_bands | frozenset(bad)
    if len(origins) == scene.meta.bands and not scene.meta.band_names:
        names = [meta.band_names[band] if meta.band_names else "" for meta, band in origins]
        fields |= named_fields(names, scene.meta.bands)
    scene.meta = replace(scene.meta, **fields)
    return scene


def _parse(path: Path) -> ElementTree.Element:
    content = path.read_bytes()
    try:
        root = ElementTree.fromstring(content)
    except ElementTree.ParseError as error:
        raise ElnasError(f"{path} cannot be read: {error}. It may be cut short.") from error
    if b"<!" in content:  # GDAL's parser treats these differently
        raise ElnasError(f"{path} holds an XML comment or declaration. Remove it.")
    for item in root.iter():
        for name in (item.tag, *item.attrib):
            if name not in KNOWN_NAMES or "SourceFilename" in item.attrib:
                raise ElnasError(
                    f"{path} uses {item.get(name, name)}, and only a VRT that arranges local "
                    f"files is read. {ADVICE}"
                )
    return root


def _source(path: Path, item: ElementTree.Element) -> Path:
    name = item.text or ""
    source = Path(name) if item.get("relativeToVRT", "0") == "0" else path.parent / name
    if re.search(r"^/vsi|[:<]|^\s|\s$", name) or not source.is_file():
        raise ElnasError(
            f"{path} reads {name}, which is not a file on this machine. Put it there, or make a "
            "GeoTIFF of the VRT with gdal_translate."
        )
    return source
