"""Parses a stream of texts in order, on one process or several."""

import itertools
import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import NamedTuple

from dtk.base.errors import InputError, count, notice
from dtk.base.native import core
from dtk.parsing.parsers import Parse, Parser, load
from dtk.trees.tree import add_text

FAILED = "()"
_TEXTS_AT_ONCE = 32


class Parsed(NamedTuple):
    brackets: str
    fault: str | None = None


def parse_all(
    parser: Parser, texts: Iterable[str], processes: int = 1
) -> Generator[Parsed, None, None]:
    remaining = iter(texts)
    chunks = iter(lambda: list(itertools.islice(remaining, _TEXTS_AT_ONCE)), [])
    if processes == 1:
        for chunk in chunks:
            yield from _parse_chunk(parser, chunk)
        return
    context = multiprocessing.get_context("spawn")  # parsers have threads, which fork would lose
    pool = ProcessPoolExecutor(processes, context, initializer=_start_worker)
    pending: deque[Future[list[Parsed]]] = deque()
    try:
        for chunk in chunks:
            pending.append(pool.submit(_parse_chunk, parser, chunk))
            if len(pending) > 4 * processes:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    except BrokenProcessPool:
        raise OSError(
            f"a process of {parser.name} died; if memory ran out, lower --processes"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def report_failures(failures: Sequence[str], texts: int, result: str = "zeros") -> None:
    """Each failure is a place and a cause."""
    if failures and len(failures) == texts:
        raise InputError(f"no text could be parsed; the first is {failures[0]}")
    if failures:
        notice(f"{result} for {count(len(failures), 'failed parse')}; the first is {failures[0]}")


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops the work
    os.environ.setdefault("OMP_NUM_THREADS", "1")


def _parse_chunk(parser: Parser, texts: Sequence[str]) -> list[Parsed]:
    results = iter(_parse_or_fail(load(parser), list(filter(None, texts))))
    return [next(results) if text else Parsed(FAILED, "it has no text") for text in texts]


def _parse_or_fail(parse: Parse, texts: Sequence[str]) -> list[Parsed]:
    """If one sentence of a text fails, all of it does, so that no part is lost in silence."""
    try:
        return list(map(_checked, parse(texts))) if texts else []
    except MemoryError:
        raise
    except Exception as error:  # a parser may raise anything at all
        if len(texts) > 1:
            return [_parse_or_fail(parse, [text])[0] for text in texts]
        return [Parsed(FAILED, str(error) or type(error).__name__)]


def _checked(brackets: str) -> Parsed:
    forest = core.Forest()
    if fault := add_text(forest, brackets, "", 0, core.Combine.sum):
        raise InputError(f"the parser's tree is malformed: {fault[1]}")
    if forest.rows_without_fragments():
        raise InputError("the parser gave no tree")
    return Parsed(forest.print(0))
