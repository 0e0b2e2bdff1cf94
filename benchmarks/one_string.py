"""The time of a call that encodes one short string, beside that tree's share of a large batch.

It also runs as a script, with whichever dtk the interpreter has.
"""

import timeit
from functools import partial

import dtk

TREE = "(S (NP (DT the) (NN chef)) (VP (VBZ cooks) (NP (NN soup))))"
CALLS, TURNS = 1000, 15


def main() -> None:
    batch = dtk.read([TREE] * CALLS)
    encoders = {"sparse": dtk.SparseEncoder, "spectral": dtk.Encoder}
    for name, kind in encoders.items():
        alone = partial(kind().encode, TREE)
        together = partial(kind(threads=1).encode, batch)
        turns = [
            (timeit.timeit(alone, number=CALLS), timeit.timeit(together, number=1))
            for _ in range(TURNS)
        ]
        call, share = (1e6 * min(seconds) / CALLS for seconds in zip(*turns, strict=True))
        print(f"{name}: {call:.1f} µs a call, and {share:.1f} µs a tree in a batch")


if __name__ == "__main__":
    main()
