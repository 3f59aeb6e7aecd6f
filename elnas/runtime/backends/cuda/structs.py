"""ctypes mirrors of the structs in `kernels/` that the kernels take as arguments."""

from ctypes import Structure, c_float, c_int, c_longlong, c_void_p


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class Lines(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("line_stride", c_longlong),
        *_fields(c_int, "column_stride band_stride kind size is_swapped is_picked count"),
    )


class Recipe(Structure):
    _fields_ = (
        *_fields(c_void_p, "bands columns readings scales first_repairs repairs"),
        *_fields(c_int, "steps warps"),
        ("rules", c_float * 8),
    )


class Rings(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("lines_done", c_longlong),
        *_fields(c_int, "line_mask channels pitch"),
    )


class Outputs(Structure):
    _fields_ = (
        *_fields(c_void_p, "classes confidence novelty invalid probabilities"),
        *_fields(c_int, "cols first_pixel"),
    )


class Job(Structure):
    _fields_ = (
        ("lines", Lines),
        ("recipe", Recipe),
        ("rings", Rings),
        ("outputs", Outputs),
        *_fields(c_void_p, "weights projection"),
    )


class ConvertJob(Structure):
    _fields_ = (
        ("lines", Lines),
        ("recipe", Recipe),
        *_fields(c_void_p, "means pixels invalid"),
        *_fields(c_int, "cols bands"),
    )


class GatherJob(Structure):
    _fields_ = (
        *_fields(c_void_p, "tile patches"),
        *_fields(c_int, "cols bands side first count"),
    )
