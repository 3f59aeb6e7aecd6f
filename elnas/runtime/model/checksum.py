"""A checksum in an ONNX file's metadata, since protobuf has none.

It is the file's last entry, and holds the length and CRC-32 of everything before it. A file that
another tool has rewritten no longer has that length, and is accepted unchecked.
"""

import zlib

from elnas.errors import ElnasError

SEAL_KEY = "elnas.seal"
SEAL_BYTES = 40  # that the entry adds to the file


def seal(content: bytes) -> bytes:
    """Return a serialised ONNX model with its checksum added."""
    import onnx

    model = onnx.load_from_string(content)
    model.metadata_props.add(key=SEAL_KEY, value=_checksum(content))
    return model.SerializeToString()


def check_seal(content: bytes, stated: str, source: object) -> bool:
    """Return whether a file is still the one that was sealed with `stated`. Raise if damaged."""
    actual = _checksum(content[:-SEAL_BYTES])
    has_sealed_length = stated[:16] == actual[:16] and content.endswith(stated.encode())
    if has_sealed_length and stated != actual:
        raise ElnasError(f"{source} is damaged: its checksum does not match. Copy it again.")
    return stated == actual


def _checksum(content: bytes) -> str:
    return f"{len(content):016x}{zlib.crc32(content):08x}"
