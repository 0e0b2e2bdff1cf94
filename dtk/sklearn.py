"""dtk for scikit-learn. `TreeVectorizer` is the public interface."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dtk.base.arrays import Floats
from dtk.base.errors import InputError, import_extra
from dtk.encoding.encoder import Encoder
from dtk.trees.foreign import is_single

if TYPE_CHECKING:
    from sklearn import base
else:
    base = import_extra("sklearn.base", "sklearn")

__all__ = ["TreeVectorizer"]


class TreeVectorizer(base.TransformerMixin, base.BaseEstimator):  # type: ignore[misc]
    """A transformer from trees to vectors, with the settings of `dtk.Encoder`.

    >>> TreeVectorizer(dim=256).fit_transform(["(NP (DT the) (NN chef))"]).shape
    (1, 256)

    `X` is whatever `Encoder.encode` takes as many trees. There is nothing to learn, so `fit` only
    checks the settings.
    """

    def __init__(
        self,
        dim: int = 4000,
        decay: float = 0.4,
        kernel: str = "kermit",
        method: str = "convolution",
        seed: int = 0,
        normalize: bool = False,
        dtype: DTypeLike = "float32",
        device: str = "cpu",
        threads: int | None = None,
        word_vectors: Any = None,
    ) -> None:
        self.dim, self.decay, self.kernel, self.method = dim, decay, kernel, method
        self.seed, self.normalize, self.dtype, self.device = seed, normalize, dtype, device
        self.threads, self.word_vectors = threads, word_vectors

    def fit(self, X: object = None, y: object = None) -> "TreeVectorizer":
        self.encoder_ = Encoder(**self.get_params(deep=False))
        return self

    def transform(self, X: object) -> Floats:
        if isinstance(X, str) or is_single(X):
            raise InputError("X must be a sequence of trees, not a single tree")
        return self._encoder().encode(X)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        return np.array([f"treevectorizer{i}" for i in range(self._encoder().dim)], object)

    def set_params(self, **params: Any) -> Any:
        if hasattr(self, "encoder_"):
            del self.encoder_
        return super().set_params(**params)

    def _encoder(self) -> Encoder:
        return vars(self).get("encoder_") or Encoder(**self.get_params(deep=False))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.input_tags.string, tags.input_tags.two_d_array = False, True, False
        tags.transformer_tags.preserves_dtype = []
        return tags
