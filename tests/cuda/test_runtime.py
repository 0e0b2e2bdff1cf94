"""What the back end asks of the runtime, as the emulator counts it."""

import ctypes
import itertools
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import dtk
from tests.cuda.emulator import host
from tests.support import SAMPLE, SENTENCE, assert_close, corpus


def growth(controls, name, action):
    before = getattr(controls, name)
    action()
    return getattr(controls, name) - before


def test_launches_do_not_grow_with_the_batch_and_plans_are_few(controls, method):
    encoder = dtk.Encoder(16, method=method, device="cuda")
    batches = [corpus(rows).splitlines() for rows in (1, 10, 300)]
    launches = [growth(controls, "kernels", lambda b=b: encoder.encode(b)) for b in batches]
    assert launches[0] == launches[1] == launches[2] > 0
    sizes = range(1, 300, 40)
    assert growth(controls, "plans", lambda: [encoder.encode(batches[2][:n]) for n in sizes]) < 9


def test_spectral_uses_no_fft_and_sends_no_labels(controls, cupy):
    encoder = dtk.Encoder(4096, method="spectral", device="cuda")
    out = cupy.empty((4096,), "float32")
    transforms = controls.transforms
    encoder.encode("(A b)", out=out)
    assert growth(controls, "copied_bytes", lambda: encoder.encode(SENTENCE, out=out)) < 4 * 4096
    assert controls.transforms == transforms


def test_convolution_sends_a_label_once(controls, cupy):
    encoder, out = (
        dtk.Encoder(4096, device="cuda", method="convolution"),
        cupy.empty((4096,), "float32"),
    )
    copied = [
        growth(controls, "copied_bytes", lambda: encoder.encode("(A b)", out=out)) for _ in "12"
    ]
    assert copied[1] < 4 * 4096 < copied[0] / 3


def test_the_labels_of_many_pieces_are_sent_once(controls):
    """The first piece has three labels, and the second has many."""
    trees = dtk.read(["(A w)"] * 3300 + [f"(A w{i})" for i in range(100)])
    encoder = dtk.Encoder(2, seed=1, device="cuda", method="convolution")
    copied = [growth(controls, "copied_bytes", lambda: encoder.encode(trees)) for _ in "12"]
    assert copied[0] - copied[1] == 103 * 2 * 4 + 6 * 2 * 4  # the labels, and the orders


def test_the_budget_holds(controls, method, monkeypatch):
    rows, dim = {"convolution": (500, 256), "spectral": (150, 4096)}[method]
    trees, peaks = corpus(rows).splitlines(), []
    for megabytes in ("1", "100"):
        monkeypatch.setenv("DTK_CUDA_MB", megabytes)
        controls.peak_bytes = before = controls.bytes
        dtk.Encoder(dim, method=method, device="cuda").encode(trees)
        peaks.append(controls.peak_bytes - before)
    assert peaks[0] <= 1 << 20 < peaks[1] / 2


def test_running_out_of_memory_names_the_setting_and_gives_all_back(controls, run, sample, method):
    encoder, before = dtk.Encoder(512, method=method, device="cuda"), controls.handles
    controls.memory_limit = controls.bytes + {"convolution": 300_000, "spectral": 50_000}[method]
    with pytest.raises(MemoryError, match="lower DTK_CUDA_MB"):
        encoder.encode(sample)
    assert controls.handles == before
    flags = ["--device", "cuda", "--method", method]
    status, _, message = run("encode", SAMPLE, "-o", "out.npy", *flags)
    assert (status, "DTK_CUDA_MB" in message) == (1, True)
    assert_close(encoder.encode("(A b)"), dtk.Encoder(512, method=method).encode("(A b)"), 1e-5)


def test_a_failure_of_any_one_call_is_reported_and_leaks_nothing(controls, method, monkeypatch):
    monkeypatch.setenv("DTK_CUDA_MB", "0")
    trees, before = ["(A b)", "(A (B c))"], controls.handles
    for call in itertools.count():
        encoder = dtk.Encoder(16, method=method, device="cuda")
        controls.failing_call = call
        try:
            vectors = encoder.encode(trees)
        except OSError as error:
            message = str(error)
        else:
            assert controls.failing_call >= 0, f"the failure of call {call} went unseen"
            break
        assert "failed" in message
        assert controls.handles == before
    assert call > 40
    assert_close(vectors, dtk.Encoder(16, method=method).encode(trees), 1e-5)


def test_work_goes_to_the_arrays_device_and_stream(controls, cupy):
    expected = dtk.Encoder(32, method="convolution").encode(SENTENCE)
    with cupy.cuda.Device(1):
        out = cupy.empty((32,), "float32")
    encoder = dtk.Encoder(32, device="cuda", method="convolution")
    assert_close(encoder.encode(SENTENCE, out=out).get(), expected, 1e-5)
    assert cupy.cuda.Device().id == 0
    with cupy.cuda.Device(1), cupy.cuda.Stream() as stream:
        encoder.encode(SENTENCE, out=out)
    assert controls.last_stream == stream.ptr
    assert_close(
        dtk.Encoder(32, device="cuda:1", method="convolution").encode(SENTENCE), expected, 1e-5
    )
    with pytest.raises(dtk.InputError, match="array is on cuda:1"):
        dtk.Encoder(32, device="cuda:0", method="convolution").encode(SENTENCE, out=out)
    with pytest.raises(dtk.InputError, match="the last is cuda:1"):
        dtk.Encoder(device="cuda:2", method="convolution")


def test_a_thread_that_asks_for_one_device_starts_no_other(controls):
    controls.devices_set = 0
    with ThreadPoolExecutor(1) as pool:
        pool.submit(
            lambda: dtk.Encoder(32, device="cuda:1", method="convolution").encode(SENTENCE)
        ).result()
    assert controls.devices_set == 0b10


def test_a_thread_with_no_context_is_left_with_none(controls):
    def work():
        dtk.Encoder(32, device="cuda:1", method="convolution").encode(SENTENCE)
        host.call("cuCtxGetCurrent", ctypes.byref(context := ctypes.c_void_p()))
        controls.devices_set = 0
        dtk.Encoder(32, device="cuda", method="convolution").encode(SENTENCE)
        return context.value, controls.devices_set

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(work).result() == (None, 0b01)


def test_an_old_card_beside_a_new_one(controls, run):
    controls.architecture = 61
    host.forget_devices()
    cause = "cuda:0 has compute capability 6.1, .* for 7.5 and later; .* CUDAARCHS=61 and CUDA 12"
    with pytest.raises(dtk.InputError, match=cause):
        dtk.Encoder(device="cuda:0", method="convolution")
    with pytest.raises(dtk.InputError, match=cause):
        dtk.Encoder(device="cuda", method="convolution").encode(SENTENCE)
    assert re.search(f"not usable: {cause}\n *cuda:1 [(]emulated", run("info")[1])
    expected = dtk.Encoder(32, method="convolution").encode(SENTENCE)
    assert_close(
        dtk.Encoder(32, device="cuda:1", method="convolution").encode(SENTENCE), expected, 1e-5
    )
    controls.devices = 1
    host.forget_devices()
    with pytest.raises(dtk.InputError, match=cause):
        dtk.Encoder(device="cuda", method="convolution")


def test_a_card_between_the_built_architectures_names_the_setting(controls, method):
    controls.architecture = 80
    with pytest.raises(OSError, match="CUDAARCHS=native"):
        dtk.Encoder(32, method=method, device="cuda").encode(SENTENCE)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("driver", 0, "no NVIDIA driver"),
        ("driver", 12040, "driver is for CUDA 12.4, and dtk was built for 13.0"),
        ("devices", 0, "sees no device"),
    ],
)
def test_what_is_missing_is_named(controls, run, name, value, message):
    setattr(controls, name, value)
    host.forget_devices()
    with pytest.raises(dtk.InputError, match=message):
        dtk.Encoder(device="cuda", method="convolution")
    assert message in run("info")[1]


def emulated(module, code):
    path = Path(os.environ["DTK_TEST_GPU"]).with_name(f"{module}.so")
    start = (
        f"from tests.cuda.emulator import host; host.install({str(path)!r}); import dtk, numpy\n"
    )
    return subprocess.run([sys.executable, "-c", start + code], capture_output=True, text=True)


def test_it_works_where_fftw_is_absent(controls):
    code = """
import sys; sys.modules["pyfftw"] = None
print(dtk.Encoder(64, device="cuda", method="convolution").encode("(A b)")[0])
print("fftw" in open("/proc/self/maps").read())
"""
    value, has_fftw = emulated("correct", code).stdout.split()
    assert np.isclose(float(value), dtk.Encoder(64, method="convolution").encode("(A b)")[0])
    assert has_fftw == "False"


def test_it_works_where_the_driver_cannot_be_asked_for_its_context(controls):
    code = """
host.controls.hides_driver = 1
print(dtk.Encoder(64, device="cuda:1", method="convolution").encode("(A b)")[0], host.Device().id)
"""
    value, current_device = emulated("correct", code).stdout.split()
    assert np.isclose(float(value), dtk.Encoder(64, method="convolution").encode("(A b)")[0])
    assert current_device == "0"


def test_the_host_cannot_read_device_memory(controls):
    code = "array = host.DeviceArray(8, 'float32'); host.ctypes.string_at(array._data, 4)"
    assert "SEGV" in emulated("correct", code).stderr


@pytest.mark.parametrize(
    ("module", "symptom"),
    [
        ("correct", None),
        ("missing_bound", "a kernel used memory that is not its device's"),
        ("short_grid", "cuFFT reads padding that nothing wrote"),
        ("host_pointer", "a kernel used memory that is not its device's"),
        ("wrong_stride", "wrong vectors|Error"),
        ("missing_wait", "wrong vectors|Error"),
        ("missing_barrier", "two threads of a kernel race"),
        ("missing_global_barrier", "two threads of a kernel race"),
        ("partial_barrier", "not all threads of a block reach a barrier"),
        ("short_shared", "a kernel used more shared memory than it asked for"),
    ],
)
def test_a_planted_bug_is_caught(controls, module, symptom):
    done = emulated(
        module,
        f"""
for options in dict(dim=2050, method="convolution"), dict(
    dim=48, method="spectral", word_vectors=dict(chef=[1, 2])):
    gpu, cpu = (dtk.Encoder(device=d, **options).encode([{SENTENCE!r}]) for d in ("cuda", "cpu"))
    assert numpy.linalg.norm(gpu - cpu) < 1e-5 * numpy.linalg.norm(cpu), "wrong vectors"
""",
    )
    assert (done.returncode == 0) == (symptom is None)
    assert symptom is None or any(part in done.stderr for part in symptom.split("|")), done.stderr
