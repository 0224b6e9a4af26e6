"""Networks as scikit-learn estimators. They need the extra `pcgraph[sklearn]`."""

import os
from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pcgraph import language
from pcgraph.data import Encoding, as_dataset
from pcgraph.errors import UsageError
from pcgraph.network import Network
from pcgraph.trainer import Trainer

_NUMBERS: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


class _Estimator(BaseEstimator):
    """`topology` is a shipped name or a .pct file, and `params` is what `--set` takes.

    `set_params`, and so a grid search, reaches one of those as `params__width`. NaN is a missing
    value. After `fit`, `network_` is the trained Network and `history_` its epochs.
    """

    def __init__(
        self,
        topology: str | os.PathLike[str] = "mlp",
        params: Mapping[str, Any] | None = None,
        *,
        epochs: int | None = None,
        random_state: Any = 0,
        device: str = "cpu",
    ) -> None:
        self.topology, self.params, self.epochs = topology, params, epochs
        self.random_state, self.device = random_state, device

    def set_params(self, **params: Any) -> Self:
        keys = [key for key in params if key.startswith("params__")]
        inner = {key.removeprefix("params__"): params.pop(key) for key in keys}
        super().set_params(**params)
        if inner:
            self.params = {**(self.params or {}), **inner}
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit(self, X: np.ndarray, y: np.ndarray, target: Literal["classes", "numbers"]) -> Self:
        items, seed = as_dataset((X, y)), self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        unshaped = language.load(self.topology, params=self.params)
        if unshaped.label is None:
            raise UsageError(f"{self.topology} has no second sensory group for the labels")
        encoding = Encoding.fit(items, unshaped.groups.values(), target)
        topology = language.load(self.topology, params=self.params, shapes=encoding.shapes)
        net = Network(topology, seed=int(seed), device=self.device)
        net.encoding = encoding
        self.history_ = Trainer(net).fit(items, epochs=self.epochs)
        # scikit-learn wants an answer to depend on its batch less than float32's rounding does.
        self.network_ = net.double()
        return self

    def _inputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "network_")
        return validate_data(self, X, reset=False, **_NUMBERS)


class PCClassifier(ClassifierMixin, _Estimator):
    """A predictive-coding network that answers by the mode classify."""

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, **_NUMBERS)
        check_classification_targets(y)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        return self._fit(X, numbers, "classes")

    def predict_proba(self, X: Any) -> np.ndarray:
        X = self._inputs(X)
        # A label that the file declares larger has neurons that stand for no class.
        found = self.network_.probabilities(X).numpy()[:, : len(self.classes_)]
        found = found.clip(np.finfo(np.float64).tiny)
        return found / found.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        chosen = self.predict_proba(X).argmax(axis=1)
        return self.classes_[chosen]


class PCRegressor(RegressorMixin, _Estimator):
    """A predictive-coding network that answers by the mode predict."""

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, y_numeric=True, multi_output=True, **_NUMBERS)
        self._target_shape = y.shape[1:]
        return self._fit(X, y.astype(np.float64), "numbers")

    def predict(self, X: Any) -> np.ndarray:
        X = self._inputs(X)
        return self.network_.predict(X).numpy().reshape(len(X), *self._target_shape)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
