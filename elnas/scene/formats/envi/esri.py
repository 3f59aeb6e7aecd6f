"""ESRI's BIL, BIP and BSQ headers, translated to ENVI fields.

GDAL ignores their padding and the wavelengths that cameras add to them.
"""

import re
from pathlib import Path

from elnas.errors import ElnasError

DATA_TYPES = {"U8": 1, "S16": 2, "S32": 3, "F32": 4, "F64": 5, "U16": 12, "U32": 13}
RENAMED = {
    "NCOLS": "samples",
    "NROWS": "lines",
    "NBANDS": "bands",
    "LAYOUT": "interleave",
    "SKIPBYTES": "header offset",
    "NODATA": "data ignore value",
    "NODATA_VALUE": "data ignore value",
    "WAVELENGTH_UNITS": "wavelength units",
}


def is_esri_header(text: str) -> bool:
    """Return whether a header's text is in ESRI's form."""
    return all(re.search(rf"(?im)^\s*{key}\s+\d", text) for key in ("NROWS", "NCOLS"))


def esri_fields(path: Path, text: str) -> dict[str, str]:
    """Return the ENVI fields for an ESRI header and its `.prj` file."""
    text = text.upper()
    keys = dict(re.findall(r"(?m)^[ \t]*([A-Z_]+)[ \t]+(\S+)", text))
    fields = {"bands": "1", "interleave": "bil"}
    fields |= {RENAMED[key]: value for key, value in keys.items() if key in RENAMED}
    bits = keys.get("NBITS", "8")
    kind = keys.get("PIXELTYPE", "UNSIGNEDINT")
    if kind[0] + bits not in DATA_TYPES:
        raise ElnasError(f"{path}: NBITS {bits} of {kind} is not read. Convert it to GeoTIFF.")
    fields["data type"] = str(DATA_TYPES[kind[0] + bits])
    fields["byte order"] = "1" if keys.get("BYTEORDER", "I").startswith("M") else "0"
    band_row = int(keys["NCOLS"]) * int(bits) // 8
    unpadded = {"BANDROWBYTES": band_row, "BANDGAPBYTES": 0}
    if fields["interleave"].lower() != "bsq":
        unpadded["TOTALROWBYTES"] = band_row * int(fields["bands"])
    for key, size in unpadded.items():
        if int(keys.get(key, size)) != size:
            raise ElnasError(
                f"{path}: {key} is {keys[key]}, not {size}, and padded rows or bands are not "
                "read. Export the scene without padding."
            )
    if listed := re.search(r"(?s)\bWAVELENGTHS\s(.*?)(WAVELENGTHS_END|\Z)", text):
        if not listed[2]:
            raise ElnasError(f"{path}: WAVELENGTHS has no WAVELENGTHS_END. It is cut short.")
        fields["wavelength"] = ",".join(listed[1].split())
    if "ULXMAP" in keys and "ULYMAP" in keys:  # the centre of the first pixel
        place = [keys["ULXMAP"], keys["ULYMAP"], keys.get("XDIM", "1"), keys.get("YDIM", "1")]
        fields["map info"] = ", ".join(["Arbitrary", "1.5", "1.5", *place])
        if (projection := path.with_suffix(".prj")).is_file():
            fields["coordinate system string"] = projection.read_text(errors="replace")
    return fields
