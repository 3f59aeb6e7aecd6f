"""With this folder on its path, a process finds the stand-ins for TensorRT 10.3 and CUDA."""

import sys

from tests.runtime.fake_cuda import FakeCuda
from tests.runtime.fake_tensorrt import fake_tensorrt

cuda = FakeCuda()
cuda.__spec__ = None
module = fake_tensorrt("10.3.0", cuda)
module.__spec__ = __spec__
sys.modules.update({"tensorrt": module, "cuda.bindings.runtime": cuda})
