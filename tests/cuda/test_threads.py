"""Pieces are planned ahead and labels are drawn on many threads, while one thread queues."""

import os
import signal
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

import dtk
from tests.cuda.test_encoding import assert_matches
from tests.support import SENTENCE, assert_close, corpus


def test_the_pieces_of_a_large_batch_are_the_same_on_any_number_of_threads(method):
    trees = dtk.read(corpus(3000).splitlines())
    alone = assert_matches(trees, 16, method=method, threads=1, tolerance=1e-4)
    assert np.array_equal(
        alone, dtk.Encoder(16, method=method, device="cuda", threads=3).encode(trees)
    )


@pytest.mark.parametrize("threads", [2, 40])
def test_more_pieces_than_are_planned_ahead(method, threads, monkeypatch):
    monkeypatch.setenv("DTK_CUDA_MB", "0")  # a piece for each tree
    trees = corpus(50).splitlines()
    alone = assert_matches(trees, 32, method=method, threads=1)
    assert np.array_equal(alone, assert_matches(trees, 32, method=method, threads=threads))


def test_one_pieces_labels_and_rows_are_shared_out():
    trees = [f"(A w{i % 70})" for i in range(280)]
    alone = assert_matches(trees, 1024, threads=1)
    assert np.array_equal(alone, assert_matches(trees, 1024, threads=5))


def test_a_failure_while_pieces_are_planned_leaks_nothing(controls, monkeypatch):
    monkeypatch.setenv("DTK_CUDA_MB", "0")
    encoder, trees = (
        dtk.Encoder(16, device="cuda", threads=8, method="convolution"),
        corpus(30).splitlines(),
    )
    before = controls.handles
    for call in (20, 200, 1000):
        controls.failing_call = call
        with pytest.raises(OSError, match="failed"):
            encoder.encode(trees)
        assert controls.handles == before
    assert_close(encoder.encode(trees), replace(encoder, device="cpu").encode(trees), 1e-5)


@pytest.fixture
def ctrl_c_is_heard():
    """A job in a shell's background starts with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_a_call(ctrl_c_is_heard, monkeypatch):
    monkeypatch.setenv("DTK_CUDA_MB", "0")
    encoder, trees = (
        dtk.Encoder(16, device="cuda", threads=3, method="convolution"),
        dtk.read([SENTENCE] * 20_000),
    )
    out = np.full((len(trees), 16), np.nan, "float32")

    def interrupt_after_the_first_row():
        while np.isnan(out[0, 0]):
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt_after_the_first_row, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        encoder.encode(trees, out=out)
    assert np.isnan(out[-1, 0])
    assert np.array_equal(encoder.encode(SENTENCE), out[0])
