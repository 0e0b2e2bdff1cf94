"""An encoder's work on forests, for the layers above. `backend_of(encoder)` gives it."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dtk.base import cached_property, core
from dtk.base.arrays import Floats, Measures, Table
from dtk.base.settings import Weights, megabytes, thread_count
from dtk.encoding import cpu, fftw, gpu
from dtk.encoding.passes import Failures, Findings, Supplied, Unreliable
from dtk.trees.treebank import take
from dtk.words.lookup import look_up, without_rows
from dtk.words.projection import Projection
from dtk.words.vectors import WordVectors

_DEFAULT_CACHE_MB = 192
# Nodes times dim, for a run of trees whose word vectors are projected at once.
_PROJECTED_AT_ONCE = 1 << 26
# A GPU is given longer runs, which many threads can plan. Few of their nodes are distinct words.
_NODES_FOR_EACH_WORD = 16


@dataclass(frozen=True, eq=False, kw_only=True)
class Backend:
    """Owns the native objects and their caches, each made at its first use."""

    method: str
    dim: int
    seed: int
    weights: Weights
    normalize: bool
    dtype: str
    device: str
    threads: int | None
    word_vectors: WordVectors | None

    def encode(self, forest: core.Forest, out: Any, *, threads: int | None = None) -> Findings:
        """Writes a vector for each row. It neither raises for what it finds nor warns."""
        threads = thread_count(threads or self.threads)
        measures = np.empty((len(forest), 2))
        if self.word_vectors is not None:
            rows = out.reshape(-1, self.dim)
            failures = self._encode_with_word_vectors(forest, rows, threads, measures)
        elif self.device == "cpu" and not self.weights.gap:
            failures = self._cpu_encoder.encode(forest, threads, out, measures)
        else:
            supplied = Supplied(self.weights)
            failures = self.passes.forward(
                forest, supplied, out, threads=threads, measures=measures
            )
        return Findings(failures, self.unreliable_rows(forest, measures, threads=threads))

    def unreliable_rows(
        self, forest: core.Forest, measures: Measures, *, threads: int
    ) -> list[Unreliable]:
        flawed = core.unreliable_rows(forest, self._native_settings, measures, threads)
        return list(map(Unreliable._make, flawed))

    def label_vectors(self, labels: Sequence[str]) -> Floats:
        """Each label's vector, as drawn from its hash."""
        vectors = np.empty((len(labels), self.dim), self.dtype)
        core.label_vectors(self._native_settings, labels, vectors)
        return vectors

    def word_table(self, forest: core.Forest) -> Table | None:
        """The forest's projected word vectors, if the encoder has any."""
        return None if self.word_vectors is None else self._projection.table(forest)

    def word_table_on_gpu(self, forest: core.Forest, empty: Callable[[int], Any]) -> Table | None:
        """As `word_table`, in the array on a GPU that `empty` makes for that many vectors."""
        if self.word_vectors is None:
            return None
        assert isinstance(self.passes, gpu.Passes)
        found, node_rows = look_up(self.word_vectors, forest)
        table = empty(len(found))
        return table, without_rows(node_rows, self.passes.project(found, table))

    @cached_property
    def passes(self) -> cpu.Passes | gpu.Passes:
        """The forward and backward passes with supplied vectors."""
        if self.device != "cpu":
            return gpu.Passes(self._native_settings, self.dtype, self.device)
        self._load_libraries()
        return cpu.Passes(self._native_settings, self.dtype)

    def _encode_with_word_vectors(
        self, forest: core.Forest, out: Any, threads: int, measures: Measures
    ) -> Failures:
        assert self.word_vectors is not None
        failures = []
        for first, run in self._runs(forest):
            part, measured = (x[first : first + len(run)] for x in (out, measures))
            if isinstance(self.passes, gpu.Passes):
                found = look_up(self.word_vectors, run)
                failed = self.passes.forward(
                    run,
                    Supplied(self.weights),
                    part,
                    threads=threads,
                    pretrained=found,
                    measures=measured,
                )
            else:
                supplied = Supplied(self.weights, words=self.word_table(run))
                failed = self.passes.forward(
                    run, supplied, part, threads=threads, measures=measured
                )
            failures += [(first + row, log10_norm) for row, log10_norm in failed]
        return failures

    def _runs(self, forest: core.Forest) -> Iterator[tuple[int, core.Forest]]:
        """Runs of trees whose words can be projected at once, each after its first row's number."""
        if self.device == "cpu":
            most_labels = most_nodes = _PROJECTED_AT_ONCE // self.dim
        else:
            most_labels = gpu.room_for_words() // (self.dim * np.dtype(self.dtype).itemsize)
            most_nodes = most_labels * _NODES_FOR_EACH_WORD
        _, _, starts = forest.arrays()
        _, first_rows = np.unique(starts[:-1] // max(1, most_nodes), return_index=True)
        pending = list(itertools.pairwise([*first_rows.tolist(), len(forest)]))[::-1]
        while pending:
            first, end = pending.pop()
            run = take(forest, range(first, end))
            if end - first > 1 and run.arrays()[0].max(initial=0) >= most_labels:
                middle = (first + end) // 2
                pending += [(middle, end), (first, middle)]
            else:
                yield first, run

    @cached_property
    def _cpu_encoder(self) -> core.Encoder32 | core.Encoder64:
        self._load_libraries()
        kind = core.Encoder32 if self.dtype == "float32" else core.Encoder64
        return kind(self._native_settings)

    @cached_property
    def _projection(self) -> Projection:
        assert self.word_vectors is not None
        return Projection(self.word_vectors, self.dim, self.seed, self.dtype)

    def _load_libraries(self) -> None:
        if self.method == "convolution":
            fftw.load()

    @cached_property
    def _native_settings(self) -> core.Settings:
        return core.Settings(
            method=getattr(core.Method, self.method),
            dim=self.dim,
            seed=self.seed,
            weights=self.weights,
            normalize=self.normalize,
            cache_bytes=megabytes("DTK_CACHE_MB", _DEFAULT_CACHE_MB),
        )
