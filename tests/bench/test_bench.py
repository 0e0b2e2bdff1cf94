"""`dtk bench`: what it runs, checks and reports. No test depends on a speed."""

import itertools
import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import dtk
from dtk.apps.bench import measure, timing, workload
from dtk.base.settings import KERNELS
from dtk.encoding import reference
from dtk.io.options import Options
from tests.support import CASES, SAMPLE

QUICK = ["--dim", "64", "--seconds", "0.01", "--threads", "1,2"]
TREES = ["(S (NP a) (VP b))", "(S (NP a) (VP c))", "(S (NP d) (VP (V c) (NP a)))"]
FOREVER = 600


@pytest.fixture(autouse=True)
def _no_hurry(monkeypatch):
    for name in ("_CHECK_SECONDS", "_TRIAL_SECONDS", "_ERROR_SECONDS", "_SHORTEST_RUN_SECONDS"):
        monkeypatch.setattr(measure, name, FOREVER)
    for name in ("_READING_SECONDS", "_OPENING_SECONDS"):
        monkeypatch.setattr(workload, name, FOREVER)
    monkeypatch.setattr(timing, "_GRACE_SECONDS", FOREVER)


@pytest.fixture
def bench(run):
    """Runs it quickly, and gives its record and its printed text on one line."""

    def bench(*arguments):
        status, out, err = run("bench", *QUICK, *arguments, "-o", "out.json", "--overwrite")
        assert status == 0, err
        return json.loads(Path("out.json").read_text()), " ".join(out.split())

    return bench


@pytest.fixture
def trees(write):
    return write("trees.mrg", "\n".join(TREES))


def by_name(record):
    return {result["name"]: result for result in record["results"]}


def test_with_no_input_it_times_every_method_on_the_sample(bench):
    record, out = bench()
    methods = itertools.product(["convolution", "spectral", "sparse"], [1, 2])
    assert [(x["name"], x["threads"]) for x in record["results"]] == [("plain NumPy", 1), *methods]
    assert [x["dim"] for x in by_name(record).values()] == [64, 64, 64, 2**20]
    assert {x["trees"] for x in record["results"]} == {len(dtk.read(SAMPLE))}
    plain = record["results"][0]["rounds"]
    for result in record["results"]:
        assert result["trees_per_second"] == np.median(result["rounds"])
        assert result["times"]["plain NumPy"] == np.median(np.divide(result["rounds"], plain))
    for text in ("sample: 60 trees", "reads the trees", record["machine"]["instruction_set"]):
        assert text in out


def test_the_error_is_that_of_the_fragments_counted_by_hand(bench, write):
    """At decay 1 each tree has 6 fragments, and they share (NP a) and two of the four at S."""
    record, _ = bench(write("two.mrg", "\n".join(TREES[:2])), "--kernel=subset-tree", "--decay=1")
    u, v = (
        reference.encode(dtk.Tree.parse(x), reference.Spectral(64), 1, "subset-tree")
        for x in TREES[:2]
    )
    miss = abs(u @ v / np.linalg.norm(u) / np.linalg.norm(v) - 3 / 6)
    assert by_name(record)["spectral"]["error"] == pytest.approx({"rms": miss, "worst": miss}, 1e-4)
    assert by_name(record)["sparse"]["error"]["worst"] < 1e-6


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_error_follows_the_settings_and_the_stated_sample(bench, monkeypatch, kernel):
    monkeypatch.setattr(measure, "_ERROR_SAMPLES", [(9, 2000)])
    monkeypatch.setattr(measure, "_CHECKED_TREES", 3)
    monkeypatch.setattr(measure, "PLAIN_TREES", 2)
    settings = {"kernel": kernel, "decay": 0.7} | ({"gap": 0.6} if "partial" in kernel else {})
    flags = [f"--{name}={value}" for name, value in settings.items()]
    record, out = bench(*flags, "--seed=3", "--detail=2", "--drop-words")
    assert "36 pairs of 9" in out
    sample = dtk.read(SAMPLE, drop_words=True)[record["error_sample"]["rows"]]

    def cosines(gram):
        pairs = itertools.combinations(range(9), 2)
        return np.array([gram[i, j] / np.sqrt(gram[i, i] * gram[j, j]) for i, j in pairs])

    exact = cosines(dtk.tree_kernel(sample, **settings))
    for name in ("convolution", "spectral", "sparse"):
        if name == "sparse":
            vectors = dtk.SparseEncoder(seed=3, detail=2, **settings).encode(sample)
        else:
            vectors = dtk.Encoder(64, method=name, seed=3, **settings).encode(sample)
        misses = cosines(vectors @ vectors.T) - exact
        expected = {"rms": np.sqrt(np.mean(misses**2)), "worst": abs(misses).max()}
        assert by_name(record)[name]["error"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("method", ["convolution", "spectral", "sparse"])
def test_a_method_with_other_vectors_than_the_reference_is_not_timed(
    run, trees, monkeypatch, method
):
    kind = dtk.SparseEncoder if method == "sparse" else dtk.Encoder
    encode = kind.encode
    monkeypatch.setattr(kind, "encode", lambda *given: 1.01 * encode(*given))
    with pytest.raises(AssertionError, match=f"{method} gives other vectors"):
        run("bench", trees, *QUICK, "--method", method)


def test_the_yardstick_gives_the_vectors_of_convolution_and_draws_a_label_once(monkeypatch):
    drawn, label = [], reference.Convolution.label
    monkeypatch.setattr(reference.Convolution, "label", lambda *x: drawn.append(x[1]) or label(*x))
    encoder = dtk.Encoder(64, method="convolution", dtype="float64")
    assert measure.plain_numpy(encoder, TREES) == pytest.approx(encoder.encode(TREES))
    assert len(drawn) == len(set(drawn))


def test_a_run_reads_again_and_encodes_its_rows_in_batches_with_a_new_encoder(trees, monkeypatch):
    work, calls = workload.Workload([str(trees)] * 2, Options()), []
    monkeypatch.setattr(workload, "_DENSE_BYTES", 2 * 64 * 4)
    monkeypatch.setattr(dtk.Encoder, "encode", lambda *given: calls.append(given))
    Path(trees).write_text("(A b)\n(A c)\n(A d)\n")
    work.run(encoder := dtk.Encoder(64), 5, threads=3)
    assert [[x.words[0] for x in batch] for _, batch in calls] == [[*"bc"], [*"db"], ["c"]]
    assert all(used is not encoder and used.threads == 3 for used, _ in calls)


@pytest.mark.parametrize("limit", ["_MOST_NODES", "_MOST_ROWS"])
def test_a_long_input_is_read_only_in_part(bench, trees, write, monkeypatch, limit):
    monkeypatch.setattr(workload, limit, 3)
    record, out = bench(trees, trees, write("late.mrg", "(never (read"))
    assert not record["input"]["is_whole"]
    assert "timed only in part, on its first 3 trees" in out
    assert bench(trees)[0]["input"]["is_whole"]


def test_a_slow_method_gets_the_first_trees_and_counts_them_by_size(trees, monkeypatch):
    work, now = workload.Workload([str(trees)], Options()), [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(work, "run", lambda _, rows, __: now.append(now.pop() + rows))
    [(contender, rows)] = measure.entries_of(dtk.Encoder(64), work, [1], seconds=2.5)
    assert (rows, contender.items) == (2, pytest.approx(3 * 12 / 21))


@pytest.mark.parametrize("limit", ["_CHECK_SECONDS", "_TRIAL_SECONDS"])
def test_a_method_that_never_ends_is_marked_and_the_others_go_on(bench, trees, monkeypatch, limit):
    def stuck(work):
        def patched(*given):
            if any(isinstance(x, dtk.SparseEncoder) for x in given):
                signal.setitimer(signal.ITIMER_REAL, 0.001)  # brings the limit forward
                time.sleep(FOREVER)
            return work(*given)

        return patched

    place = (measure, "_beside_reference") if "CHECK" in limit else (workload.Workload, "run")
    monkeypatch.setattr(*place, stuck(getattr(*place)))
    record, out = bench(trees)
    assert [x["trees_per_second"] is None for x in by_name(record).values()] == [0, 0, 0, 1]
    assert "too slow" in out


def test_large_trees_are_cut_for_python_and_may_overflow(bench, write, monkeypatch):
    monkeypatch.setattr(measure, "_MOST_NODES", 50)
    monkeypatch.setattr(measure, "_ERROR_SAMPLES", [(9, 50)])
    deep, wide = "(A x " * 3000 + "y" + ")" * 3000, "(A" + " (B c)" * 3000 + ")"
    record, out = bench(write("large.mrg", f"{deep}\n{wide}\n"), "--decay", 1)
    assert all(result["trees_per_second"] for result in record["results"])
    assert "2 of those had to be cut to 50 nodes" in out


def test_a_cut_keeps_the_first_nodes(trees):
    work = workload.Workload([str(trees)], Options())
    assert [*map(str, work.cut(np.array([0, 2]), 5))] == [TREES[0], "(S (NP d) (VP V))"]


def test_failed_bad_and_summed_rows_are_timed(bench, write):
    rows = [TREES[0], "()", "(S (NP", f"(A) {TREES[1]} {TREES[2]}"]
    table = write("t.tsv", "id\ttree\n" + "".join(f"{i}\t{x}\n" for i, x in enumerate(rows)))
    record, out = bench(table, "--on-error", "zero")
    assert record["error_sample"]["rows"] == [0, 3]
    assert "2 trees with no fragments" in out
    assert bench(table, "--on-error", "skip")[0]["input"]["trees"] == 3


@pytest.mark.parametrize("centre", ["relations", "words"])
def test_it_reads_dependencies(bench, centre):
    record, _ = bench(CASES / "format-3" / "trees.conllu", "--dependencies", centre)
    assert record["input"]["includes_reading"]


def test_a_single_tree_has_speeds_and_no_error(bench, write):
    record, out = bench(write("one.mrg", TREES[0]))
    assert all(x["trees_per_second"] and not x["error"] for x in record["results"])
    assert "needs two trees" in out


def test_a_pipe_is_timed_without_reading():
    command = [sys.executable, "-m", "dtk", "bench", "-", "--json", *QUICK]
    done = subprocess.run(command, input="\n".join(TREES), capture_output=True, text=True)
    given = json.loads(done.stdout)["input"]
    assert (given["trees"], given["includes_reading"]) == (3, False)


def test_a_name_stays_text(run, write):
    name = str(write("a\x1b[2J\u202e\x85\n.mrg", TREES[0]))
    table, text = (run("bench", name, *QUICK, *flags)[1] for flags in ([], ["--json"]))
    assert not {"\x1b", "\u202e", "\x85"} & set(table + text)
    assert json.loads(text)["input"]["names"] == [name]


def test_the_default_threads_double_up_to_the_cores(run, trees, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(6), raising=False)
    out = run("bench", trees, "--method=sparse", "--dim=999", "--seconds=0.01", "--json")[1]
    sparse = json.loads(out)["results"][1:]
    assert [(x["threads"], x["dim"]) for x in sparse] == [(n, 999) for n in (1, 2, 4, 6)]


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("", "", "holds no examples"),
        ("()\n(A)\n", "", "nothing to time"),
        ("(A b)\n(A (b\n", "", "line 2"),
        ("(A b)", "missing.mrg", "no such file"),
        ("(A b)", "--method dense", "--method must be one of"),
        ("(A b)", "--threads 1,x", "threads must be an integer"),
        ("(A b)", "--threads 0", "threads must be an integer"),
        ("(A b)", "--seconds nan", "--seconds must be"),
        ("(A b)", "--dim 100", "multiple of 16"),
        ("(A b)", "--method spectral --detail 3", "--detail is for"),
        ("(A b)", "--gap 0.5", "--gap is for"),
        ("(A b)", "-o out.csv", "must end in .json"),
    ],
)
def test_bad_input_gets_a_clear_error(run, write, text, flags, message):
    status, out, err = run("bench", write("in.mrg", text), *flags.split())
    assert (status, out) == (1, "")
    assert message in err


def test_contenders_take_turns_in_changing_order():
    order = []
    contenders = [timing.Contender(x, 1, 1, lambda x=x: order.append(x)) for x in "abcd"]
    timing.laps(contenders, rounds=3, turn_seconds=0)
    rounds = ["".join(order[first : first + 4]) for first in (0, 4, 8)]
    assert [sorted(x) for x in rounds] == [[*"abcd"]] * 3
    assert len(set(rounds)) > 1


def test_a_limit_stops_native_work_and_leaves_no_alarm():
    usual, wide = signal.getsignal(signal.SIGALRM), dtk.read(["(A" + " (B c)" * 30_000 + ")"] * 99)
    assert not timing.ends_within(0.05, lambda: dtk.tree_kernel(wide, normalize=True))
    assert timing.ends_within(FOREVER, int)
    assert (signal.getitimer(signal.ITIMER_REAL)[0], signal.getsignal(signal.SIGALRM)) == (0, usual)
    with ThreadPoolExecutor() as pool:
        assert pool.submit(timing.ends_within, FOREVER, int).result()
