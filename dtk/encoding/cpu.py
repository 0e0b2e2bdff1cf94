"""The differentiable passes on the CPU. `gpu.Passes` has the same interface."""

from dtk.base import core
from dtk.base.arrays import Floats, Measures
from dtk.base.settings import megabytes
from dtk.encoding.passes import Failures, Gradients, Supplied

_DEFAULT_TAPE_MB = 512


class Passes:
    def __init__(self, settings: core.Settings, dtype: str) -> None:
        kind = core.Differentiable32 if dtype == "float32" else core.Differentiable64
        self._native = kind(settings, megabytes("DTK_TAPE_MB", _DEFAULT_TAPE_MB))

    def forward(
        self,
        forest: core.Forest,
        supplied: Supplied,
        out: Floats,
        *,
        threads: int,
        measures: Measures | None = None,
    ) -> Failures:
        return self._native.forward(
            forest, **supplied._asdict(), threads=threads, out=out, measures=measures
        )

    def backward(
        self,
        forest: core.Forest,
        supplied: Supplied,
        directions: Floats,
        gradients: Gradients,
        *,
        threads: int,
    ) -> bool:
        """Fills in the gradients of Σ direction·vector, and returns whether all are finite."""
        return self._native.backward(
            forest,
            **supplied._asdict(),
            threads=threads,
            directions=directions,
            of_labels=gradients.labels,
            of_words=gradients.words,
            terms=gradients.terms,
            holds_norm=gradients.holds_norm,
        )
