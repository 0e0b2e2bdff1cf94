"""The contenders under pytest-benchmark: `TREEBANK=path pytest benchmarks`."""

import functools
import os

import pytest

from benchmarks import contenders
from benchmarks.contenders import ENCODERS, RUN_SECONDS
from dtk.apps.bench import measure

THREADS = (1, 2)
WORK = contenders.workload(os.environ.get("TREEBANK") or contenders.SAMPLE)


def encoders():
    plain = functools.partial(measure.plain_numpy, ENCODERS[0])
    yield measure.baseline(measure.PLAIN, plain, WORK, measure.PLAIN_TREES, RUN_SECONDS)
    yield from contenders.baselines(WORK)
    for encoder in ENCODERS:
        assert measure.check(encoder, WORK)
        yield from measure.entries_of(encoder, WORK, THREADS, RUN_SECONDS)


CASES = [
    pytest.param(group, contender, id=f"{contender.name}-{contender.threads}")
    for group, members in (
        ("encode", [contender for contender, _ in encoders()]),
        ("convolve", contenders.convolutions(THREADS)),
    )
    for contender in members
]


@pytest.mark.parametrize(("group", "contender"), CASES)
def test_speed(benchmark, group, contender):
    benchmark.group = group
    benchmark.extra_info["items"] = contender.items
    benchmark.pedantic(contender.run, rounds=3)
