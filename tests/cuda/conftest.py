"""DTK_TEST_GPU is "real", or the path of an emulated module. Without it nothing here can run."""

import contextlib
import copy
import dataclasses
import gc
import os
import sys

import pytest

from dtk.encoding import devices
from tests.cuda.emulator import host

MODE = os.environ.get("DTK_TEST_GPU")
if MODE and MODE != "real":
    host.install(MODE)


@pytest.fixture(autouse=True)
def _needs_a_gpu():
    if not MODE:
        pytest.skip("run `make test-emulated`, or `make test-gpu` on a machine with a GPU")
    assert devices.problem() is None


@pytest.fixture
def cupy():
    return sys.modules.get("cupy") or __import__("cupy")


@pytest.fixture
def real_gpu():
    if MODE != "real":
        pytest.skip("it needs torch's own CUDA tensors")


@pytest.fixture
def controls():
    if MODE == "real":
        pytest.skip("it needs the emulator's counters")
    gc.collect()
    before = bytes(host.controls)
    yield host.controls
    for name in ("driver", "devices", "memory_limit", "failing_call", "architecture", "plan_bytes"):
        setattr(host.controls, name, getattr(host.Controls.from_buffer_copy(before), name))
    host.forget_devices()


@pytest.fixture
def on_gpu(monkeypatch):
    """A context in which a function gives copies of tensors and layers on the GPU."""

    def move(value):
        if MODE == "real":
            return copy.deepcopy(value).cuda()
        value = copy.deepcopy(value)
        if hasattr(value, "_working"):
            value._working = dataclasses.replace(value.encoder, device="cuda:0")
        return value

    @contextlib.contextmanager
    def context():
        with contextlib.nullcontext() if MODE == "real" else host.tensors_on_gpu(monkeypatch):
            yield move

    return context
