"""The driver's double notices each kind of fault that it is there for."""

import threading
from contextlib import ExitStack

import numpy as np
import pytest

from elnas.runtime.backends.cuda.driver import Buffer, Cuda
from elnas.runtime.backends.cuda.toolchain import Toolchain
from elnas.runtime.backends.native.backend import NativeBackend
from elnas.runtime.model.onnx_file import OnnxFile
from tests.cuda.fake_driver import Misuse, Status
from tests.toys import toy_model, toy_scene


@pytest.fixture
def run(fake, tmp_path):
    """Gives a function that runs the toy model, and says whether its outputs are right."""
    file = OnnxFile(toy_model(tmp_path / "model.onnx").read_bytes(), "the toy")
    pixels = toy_scene()[0][None].astype(np.float32)

    def is_right():
        with Toolchain.find().open_unchecked(file, threads=1) as backend:
            found = backend.predict(pixels)
        return np.allclose(found, NativeBackend(file).predict(pixels), atol=1e-3)

    assert is_right()
    return is_right


def test_a_thread_without_the_context(fake):
    cuda = Cuda()
    errors = []

    def allocate():
        with pytest.raises(Misuse) as error:
            cuda.call("cuMemAlloc", 4)
        errors.append(error)

    with ExitStack() as stack:
        cuda.open_context(stack)
        thread = threading.Thread(target=allocate)
        thread.start()
        thread.join()
    assert errors[0].match("without a current context")


@pytest.mark.parametrize("is_integrated", [False, True])
def test_a_read_before_the_wait(fake, run, monkeypatch, is_integrated):
    fake.is_integrated = is_integrated
    monkeypatch.setattr(fake, "_EventSynchronize", lambda event: None, raising=False)
    with pytest.raises(Misuse):
        run()


@pytest.mark.parametrize("wait", ["cuStreamWaitEvent", "cuStreamSynchronize"])
def test_a_kernel_that_does_not_wait_for_its_input(fake, run, monkeypatch, wait):
    monkeypatch.setattr(fake, wait, lambda *_: (Status.CUDA_SUCCESS,), raising=False)
    with pytest.raises(Misuse):
        run()


def test_a_freed_address_and_a_leak(fake):
    cuda = Cuda()
    with ExitStack() as stack:
        cuda.open_context(stack)
        stream = cuda.new_stream(stack)
        with ExitStack() as short_lived:
            buffer = Buffer(cuda, short_lived)
            buffer.reserve(8)
            buffer.upload(8, stream)
            assert fake.leaks == {"pinned": 1, "device": 1, "streams": 1, "context": 1}
        with pytest.raises(Misuse, match="freed"):
            cuda.call("cuStreamSynchronize", stream)


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        (
            "column < outputs.cols",
            "column < 99 * outputs.cols && (column += 9999)",
            "does not have",
        ),
        ("Pixels best = largest", "if (lane() == 3) return; Pixels best = largest", "diverges"),
    ],
)
def test_a_kernel_that_leaves_its_memory_or_its_warp(fake, run, monkeypatch, right, wrong, words):
    monkeypatch.setenv("XDG_CACHE_HOME", "another-cache")
    fake.nvrtc.edit = lambda source: source.replace(right, wrong)
    with pytest.raises(Misuse, match=words):
        run()
