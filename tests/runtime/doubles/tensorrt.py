"""With this folder on its path, a process finds the stand-ins for TensorRT 10.3 and CUDA."""

import sys

from tests.cuda.fake_driver import FakeDriver
from tests.runtime.fake_tensorrt import fake_tensorrt

cuda = FakeDriver(is_integrated=True)
module = fake_tensorrt("10.3.0", cuda)
module.__spec__ = __spec__
sys.modules.update({"tensorrt": module, **cuda.modules})
