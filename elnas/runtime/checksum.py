"""A checksum at the end of an ONNX file, which protobuf itself lacks.

The seal is one more metadata entry, so other tools read the file as usual. It states the length
of what comes before it: a file that such a tool has rewritten is no longer taken as sealed.
"""

import zlib

SEAL_KEY = "elnas.seal"
FRAME = b"\x72\x26\x0a\x0a" + SEAL_KEY.encode() + b"\x12\x18"  # metadata_props: key, 24-byte value


def seal(model: bytes) -> bytes:
    return model + FRAME + b"%016x%08x" % (len(model), zlib.crc32(model))


def is_broken(content: bytes) -> bool:
    model = content[: -len(FRAME) - 24]
    expected = seal(model)
    return content[:-8] == expected[:-8] and content != expected
