"""The contenders under pytest-benchmark: `TREEBANK=path pytest benchmarks`."""

import os

import pytest

from benchmarks import contenders

THREADS = (1, 2)
TREEBANK = os.environ.get("TREEBANK") or contenders.SAMPLE
CASES = [
    pytest.param(group, contender, id=f"{contender.name}-{contender.threads}")
    for group, members in (
        ("encode", contenders.encoders(TREEBANK, THREADS)),
        ("convolve", contenders.convolutions(THREADS)),
    )
    for contender in members
]


@pytest.mark.parametrize(("group", "contender"), CASES)
def test_speed(benchmark, group, contender):
    benchmark.group = group
    benchmark.extra_info["items"] = contender.items
    assert benchmark.pedantic(contender.run, rounds=3).shape[0] == contender.items
