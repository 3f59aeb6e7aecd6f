"""A stand-in for `tensorrt` that runs the ONNX graph. It has only the names that elnas uses."""

import enum
import json
from types import ModuleType, SimpleNamespace

import numpy as np
import onnxruntime

ENUMS = {
    "BuilderFlag": ["TF32"],
    "NetworkDefinitionCreationFlag": ["STRONGLY_TYPED"],
    "MemoryPoolType": ["WORKSPACE"],
}
SETTABLE = {"IExecutionContext": ["profiler"]}  # the attributes that a caller may assign


def fake_tensorrt(version, cuda):
    """A module that poses as this version of TensorRT, on the `FakeDriver` device `cuda`.

    Tests steer it through `module.state`. `module.offered` lists the members of each class, for
    comparison with the real bindings.
    """
    module = ModuleType("tensorrt")
    module.__version__ = version
    state = SimpleNamespace(build=0, builds=0, is_faulty=False, cache_in=None)
    module.state = state
    module.offered = dict(ENUMS)

    def offered(cls):
        settable = SETTABLE.get(cls.__name__, [])
        methods = [name for name in vars(cls) if not name.startswith("_")]
        module.offered[cls.__name__] = methods + settable

        def guarded(self, name, value):
            assert name.startswith("_") or name in settable, name
            object.__setattr__(self, name, value)

        cls.__setattr__ = guarded
        setattr(module, cls.__name__, cls)
        return cls

    first_value = int(version.split(".")[0])  # real values differ between versions too
    for name, members in ENUMS.items():
        setattr(module, name, enum.IntEnum(name, members, start=first_value))
    module.IProfiler = type("IProfiler", (), {})
    module.ILogger = type("ILogger", (), {"ERROR": 1})

    def identity():
        return [version, state.build, cuda.gpu]

    @offered
    class IOptimizationProfile:
        def set_shape(self, input, min, opt, max):
            assert input == "pixels"
            assert np.less_equal(min, opt).all() and np.less_equal(opt, max).all()
            self._limits = min, max

    @offered
    class ITimingCache:
        def serialize(self):
            return memoryview(b"timings")

    @offered
    class IBuilderConfig:
        def __init__(self):
            self._profiles = []
            self._flags = {module.BuilderFlag.TF32}

        def clear_flag(self, flag):
            self._flags.discard(flag)

        def set_memory_pool_limit(self, pool, pool_size):
            assert pool_size > 0

        def add_optimization_profile(self, profile):
            self._profiles.append(profile._limits)

        def create_timing_cache(self, serialized_timing_cache):
            state.cache_in = serialized_timing_cache
            return ITimingCache()

        def set_timing_cache(self, cache, ignore_mismatch):
            return True

    @offered
    class OnnxParser:
        def __init__(self, network, logger):
            self._network = network

        def parse(self, model):
            self._network.model = model
            return True

    @offered
    class Builder:
        def __init__(self, logger):
            pass

        def create_network(self, flags=0):
            assert flags == 1 << module.NetworkDefinitionCreationFlag.STRONGLY_TYPED
            return SimpleNamespace()

        def create_builder_config(self):
            return IBuilderConfig()

        def create_optimization_profile(self):
            return IOptimizationProfile()

        def build_serialized_network(self, network, config):
            assert not config._flags, "TF32 is still on"
            assert len(config._profiles) == 1, "each further profile is tuned and stored again"
            state.builds += 1
            return memoryview(
                json.dumps([identity(), config._profiles]).encode() + b"\n" + network.model
            )

    @offered
    class IExecutionContext:
        def __init__(self, engine):
            self._engine = engine
            self._addresses = {}
            self.profiler = None

        def set_optimization_profile_async(self, profile_index, stream_handle):
            self._limits = self._engine._profiles[profile_index]
            return stream_handle in cuda.streams

        def set_tensor_address(self, name, memory):
            self._addresses[name] = memory
            return memory in cuda.device

        def set_input_shape(self, name, shape):
            self._shape = shape
            return bool((np.clip(shape, *self._limits) == shape).all())

        def execute_async_v3(self, stream_handle):
            shape = self._shape
            session = self._engine._session

            def memory(name, dtype, count):
                return np.frombuffer(cuda.device[self._addresses[name]], dtype, count)

            def execute():
                pixels = memory("pixels", np.float32, np.prod(shape)).reshape(shape)
                if state.is_faulty:
                    pixels = pixels.copy()
                    pixels[..., 1::2] *= 1.3
                results = session.run(None, {"pixels": pixels})
                for output, values in zip(session.get_outputs(), results, strict=True):
                    memory(output.name, values.dtype, values.size)[:] = values.ravel()
                if self.profiler:
                    self.profiler.report_layer_time("everything", 1.0)

            cuda.require_context("execute_async_v3")
            cuda.used_streams.add(stream_handle)
            cuda.streams[stream_handle].add(execute)
            return True

    @offered
    class ICudaEngine:
        def __init__(self, profiles, model):
            self._profiles = profiles
            self._session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])

        def create_execution_context(self):
            return IExecutionContext(self)

    @offered
    class Runtime:
        def __init__(self, logger):
            self._logger = logger

        def deserialize_cuda_engine(self, serialized_engine):
            head, model = serialized_engine.split(b"\n", 1)
            built_for, profiles = json.loads(head)
            if built_for == identity():
                return ICudaEngine(profiles, model)
            self._logger.log(1, "The engine plan file is not compatible")
            self._logger.log(1, "a later, spurious error")
            return None

    return module
