"""Parses a stream of texts in order, on one process or several."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import NamedTuple, TypeVar

from dtk.base import core
from dtk.base.errors import InputError, count, notice
from dtk.io.parsers import MAX_CHARS, Parse, Parser, load
from dtk.trees.tree import add_text

FAILED = "()"
_TEXTS_AT_ONCE = 32

_Item = TypeVar("_Item")


class Parsed(NamedTuple):
    brackets: str
    fault: str | None = None


def parse_all(
    parser: Parser, texts: Iterable[str], processes: int = 1
) -> Generator[Parsed, None, None]:
    """A text that is empty or too long is a failed parse."""
    with contextlib.closing(parse_batches(parser, batched(texts, len), processes)) as batches:
        for batch in batches:
            yield from batch


def batched(items: Iterable[_Item], characters: Callable[[_Item], int]) -> Iterator[list[_Item]]:
    """Batches that need no more memory than one text of the default limit, or else hold one item.

    A parser's trees may depend on what else is in the batch. So the cuts depend on the items alone,
    and starting at the first item of any batch gives the same batches from there on.
    """
    batch: list[_Item] = []
    total = 0
    for item in items:
        if batch and (len(batch) == _TEXTS_AT_ONCE or total + characters(item) > MAX_CHARS):
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += characters(item)
    if batch:
        yield batch


def parse_batches(
    parser: Parser, batches: Iterable[Sequence[str]], processes: int
) -> Generator[list[Parsed], None, None]:
    if processes == 1:
        yield from (_parse_batch(parser, batch) for batch in batches)
        return
    context = multiprocessing.get_context("spawn")  # parsers have threads, which fork would lose
    pool = ProcessPoolExecutor(processes, context, initializer=_start_worker)
    pending: deque[Future[list[Parsed]]] = deque()
    try:
        for batch in batches:
            pending.append(pool.submit(_parse_batch, parser, batch))
            if len(pending) > 4 * processes:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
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
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """The workers of a killed run would otherwise wait for ever, each with a model in memory."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _parse_batch(parser: Parser, texts: Sequence[str]) -> list[Parsed]:
    faults = [parser.oversize(text) if text else "it has no text" for text in texts]
    sound = [text for text, fault in zip(texts, faults, strict=True) if not fault]
    try:
        results = iter(_parse_or_fail(load(parser), sound))
    except MemoryError:
        raise OSError(
            f"{parser.name} ran out of memory; lower --processes or --max-chars"
        ) from None
    return [Parsed(FAILED, fault) if fault else next(results) for fault in faults]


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
