"""The process keeps cuFFT's plans, and no two calls share one."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

import dtk
from tests.cuda.test_encoding import assert_matches
from tests.cuda.test_runtime import emulated, growth
from tests.support import SENTENCE, assert_close


def encode(dim, device="cuda", **settings):
    return dtk.Encoder(dim, method="convolution", device=device, **settings).encode("(A b)")


def test_a_second_encoder_makes_no_plan(controls):
    assert growth(controls, "plans", lambda: encode(37)) == 2
    assert growth(controls, "plans", lambda: encode(37, seed=5, decay=0.9)) == 0


def test_a_plan_serves_only_its_own_device_and_dtype(controls):
    for settings in [{}, {"device": "cuda:1"}, {"dtype": "float64"}]:
        before = controls.plans
        assert_close(encode(38, **settings), encode(38, "cpu"), 1e-5)
        assert controls.plans == before + 2


def test_an_error_costs_at_most_the_plan_that_failed(controls):
    expected, lost = encode(39), []
    for call in itertools.count():
        controls.failing_call = call
        try:
            encode(39)
        except OSError:
            before = controls.plans
            assert (encode(39) == expected).all()
            lost.append(controls.plans - before)
        else:
            break
    assert set(lost) == {0, 1}
    assert sum(lost) == 3 * 4  # the calls to cuFFT, in two waves of two transforms


def test_running_out_of_memory_destroys_the_spare_plans(controls):
    encode(40)
    before, controls.memory_limit = controls.live_plans, controls.bytes
    with pytest.raises(MemoryError):
        encode(40)
    assert controls.live_plans <= before - 2


def test_planning_frees_the_spare_plans_and_tries_again(controls):
    """cuFFT gives an internal error here, and no failure to allocate."""
    controls.plan_bytes = 1 << 20
    encode(42)
    controls.memory_limit = controls.bytes + (1 << 19)
    assert_close(encode(43), encode(43, "cpu"), 1e-5)
    controls.plan_bytes = 1 << 30
    with pytest.raises(MemoryError, match="CUFFT_INTERNAL_ERROR, so it probably ran out of memory"):
        encode(44)


def test_the_oldest_plans_make_room(controls):
    for dim in range(50, 82):
        encode(dim)
    full = controls.live_plans
    assert growth(controls, "plans", lambda: encode(82)) == 2
    assert controls.live_plans == full
    assert growth(controls, "plans", lambda: encode(51)) == 0
    assert growth(controls, "plans", lambda: encode(50)) == 2


def test_encoders_on_several_threads_and_streams(cupy):
    expected = assert_matches([SENTENCE] * 2, 41)

    def work(_):
        with cupy.cuda.Stream(non_blocking=True):
            out = cupy.empty((2, 41), "float32")
            return (
                dtk.Encoder(41, device="cuda", method="convolution")
                .encode([SENTENCE] * 2, out=out)
                .get()
            )

    with ThreadPoolExecutor(4) as pool:
        assert all((vectors == expected).all() for vectors in pool.map(work, range(16)))


def test_a_forked_child_leaves_its_parents_plans_alone(controls):
    code = """
import os
dtk.Encoder(16, device="cuda", method="convolution").encode("(A b)")
if os.fork() == 0:
    dtk.Encoder(16, device="cuda", method="convolution").encode("(A b)")
    print(host.controls.plans, host.controls.live_plans, flush=True)
    os._exit(0)
os.wait()
"""
    assert emulated("correct", code).stdout.split() == ["4", "4"]
