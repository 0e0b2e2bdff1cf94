"""Dask cannot stop a task that has started, so a worker may still write after its run has ended."""

import contextlib
import errno
import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dtk
from dtk.storage.cluster import DaskWorkers
from tests.support import corpus

JOB = ["encode", "in", "--dim", 16, "--batch-rows", 10]
ON_CLUSTER = [*JOB, "-o", "out.npy", "--scheduler", "in this process"]


class Cluster:
    """Runs each task at once, and after it those in `late` again."""

    def __init__(self):
        self.started, self.late, self.interrupt_at = [], [], None

    def start(self, task):
        if len(self.started) == self.interrupt_at:
            raise KeyboardInterrupt
        self.started.append(task)
        result = task()
        run_again(self.late)
        return lambda: result


def run_again(tasks):
    for task in tasks:
        with contextlib.suppress(OSError):  # nobody waits for it
            task()


@pytest.fixture
def cluster(monkeypatch, write):
    lines = corpus(100).splitlines(keepends=True)
    for number in range(10):
        write(f"in/{number}.mrg", "".join(lines[number::10]))
    cluster = Cluster()
    monkeypatch.setattr(DaskWorkers, "start", cluster.start)
    monkeypatch.setattr(DaskWorkers, "threads", lambda _: 1)
    monkeypatch.setattr("dtk.storage.cluster._GROUP_BYTES", 1000)  # two files
    monkeypatch.setattr("dtk.storage.cluster._MOST_IN_FLIGHT", 1)
    return cluster


@pytest.mark.parametrize(
    "change", [["--seed", 7, "--overwrite"], ["--batch-rows", 15, "--resume"]], ids=str
)
def test_they_do_not_reach_the_next_runs_vectors(cluster, run, change):
    cluster.interrupt_at = 9
    assert "continue it with --resume" in run(*ON_CLUSTER)[2]

    cluster.late, cluster.interrupt_at = list(cluster.started), None
    assert run(*ON_CLUSTER, *change)[0] == 0
    assert run(*JOB, *change, "-o", "local.npy")[0] == 0
    assert_array_equal(dtk.load("out.npy").vectors, np.load("local.npy"), strict=True)


def test_they_do_not_hide_the_error_that_ended_the_run(cluster, run, write, monkeypatch):
    write("in/0.mrg", "(S (V broken)\n")
    remove = os.rmdir

    def remove_after_late_writes(path, **options):
        run_again(cluster.started)
        remove(path, **options)

    monkeypatch.setattr(os, "rmdir", remove_after_late_writes)
    status, _, err = run(*ON_CLUSTER)
    assert (status, err) == (1, run(*JOB, "-o", "local.npy")[2])
    assert "0.mrg, line 1" in err
    assert os.listdir() == ["in"]


def test_a_draft_that_cannot_be_deleted_yet_is_left_for_a_later_run(
    cluster, run, write, monkeypatch
):
    """As on NFS, while a worker has it open."""
    write("in/+.mrg", "(S (V broken)\n")
    unlink = os.unlink

    def unlink_unless_busy(path, **options):
        if path == ".nfs0001":
            raise OSError(errno.EBUSY, "Device or resource busy")
        unlink(path, **options)

    def start(_, task):
        for inbox in Path("out.npy.partial").glob("inbox-*"):
            (inbox / ".nfs0001").touch()
        return cluster.start(task)

    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", unlink_unless_busy)
        patch.setattr(DaskWorkers, "start", start)
        assert "+.mrg, line 1" in run(*ON_CLUSTER)[2]
        os.remove("in/+.mrg")
        assert run(*ON_CLUSTER)[0] == 0
    assert len(dtk.load("out.npy").vectors) == 100
    assert os.path.exists("out.npy.partial")
    assert run(*ON_CLUSTER, "--resume")[0] == 0
    assert not os.path.exists("out.npy.partial")
