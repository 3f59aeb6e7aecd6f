"""Maps a scene through NVIDIA's own Python bindings, with the double as their libcuda.

So the bindings' conversion of every argument is tried without a GPU. It takes a process of its own:

    python -m tests.cuda.through_bindings MODEL.onnx SCENE
"""

import ctypes
import sys
from ctypes import c_char_p, c_float, c_int, c_size_t, c_uint, c_void_p

import numpy as np

from tests.cuda.fake_driver import FakeDriver
from tests.cuda.fake_nvrtc import built

SHIM = """
extern "C" {
void *(*find)(const char *name);
int cuGetProcAddress_v2(const char *name, void **function, int, unsigned long long, int *) {
    *function = find(name);
    return 0;
}
}
"""
P = c_size_t  # a handle or an address
SIGNATURES = {  # the type of the result, which is the first argument in C, and those of the others
    "cuInit": (None, c_uint),
    "cuDriverGetVersion": (c_int,),
    "cuDeviceGet": (c_int, c_int),
    "cuDeviceGetName": (bytes, c_int, c_int),
    "cuDeviceGetAttribute": (c_int, c_int, c_int),
    "cuDevicePrimaryCtxRetain": (P, c_int),
    "cuDevicePrimaryCtxRelease": (None, c_int),
    "cuCtxSetCurrent": (None, P),
    "cuMemAlloc": (P, P),
    "cuMemFree": (None, P),
    "cuMemHostAlloc": (P, P, c_uint),
    "cuMemFreeHost": (None, P),
    "cuMemHostGetDevicePointer": (P, P, c_uint),
    "cuMemcpyHtoD": (None, P, P, P),
    "cuMemcpyHtoDAsync": (None, P, P, P, P),
    "cuMemcpyDtoHAsync": (None, P, P, P, P),
    "cuStreamCreate": (P, c_uint),
    "cuStreamDestroy": (None, P),
    "cuStreamSynchronize": (None, P),
    "cuStreamWaitEvent": (None, P, P, c_uint),
    "cuEventCreate": (P, c_uint),
    "cuEventDestroy": (None, P),
    "cuEventRecord": (None, P, P),
    "cuEventSynchronize": (None, P),
    "cuEventElapsedTime": (c_float, P, P),
    "cuModuleLoadData": (P, P),
    "cuModuleUnload": (None, P),
    "cuModuleGetFunction": (P, P, c_char_p),
    "cuLaunchKernel": (None, P, *[c_uint] * 7, P, P, P),
}


def as_c_function(driver, name):
    result, *types = SIGNATURES[name]

    def function(*arguments):
        try:
            status, value = getattr(driver, name)(*arguments[bool(result) :])
        except BaseException as error:
            print(f"{name}: {error!r}", file=sys.stderr)
            return 999
        if result is bytes:
            ctypes.memmove(arguments[0], value, len(value))
        elif result and not status:
            result.from_address(arguments[0]).value = value
        return status

    return ctypes.CFUNCTYPE(c_int, *([P] if result else []), *types)(function)


def main(model, scene):
    driver = FakeDriver()
    functions = {name.encode(): as_c_function(driver, name) for name in SIGNATURES}
    addresses = {name: ctypes.cast(f, c_void_p).value for name, f in functions.items()}
    find = ctypes.CFUNCTYPE(c_void_p, c_char_p)(addresses.get)
    shim = ctypes.CDLL(built(SHIM, "-shared -Wl,-soname,libcuda.so.1", ".so"), ctypes.RTLD_GLOBAL)
    # Some releases of the bindings ask this function for its own address.
    addresses[b"cuGetProcAddress"] = ctypes.cast(shim.cuGetProcAddress_v2, c_void_p).value
    c_void_p.in_dll(shim, "find").value = ctypes.cast(find, c_void_p).value

    import cuda.bindings.driver as bindings

    bindings.cuInit(0)  # before its way of finding libraries is replaced
    sys.modules.update({"cuda.bindings.nvrtc": driver.nvrtc, "cuda.pathfinder": driver.nvrtc})
    sys.modules.update(torch=None, onnx=None, onnxruntime=None, tensorrt=None, tensorrt_rtx=None)

    import elnas

    with elnas.load(model, backend="cuda") as on_gpu, elnas.load(model, device="cpu") as on_cpu:
        assert np.array_equal(on_gpu.predict(scene), on_cpu.predict(scene))
    assert set(driver.calls) == set(SIGNATURES)
    assert driver.leaks == {}


if __name__ == "__main__":
    main(*sys.argv[1:])
