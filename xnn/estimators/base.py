"""What every estimator shares: a `Model`, which predicts, scores and is saved."""

from dataclasses import replace
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from xnn.estimators.pickling import from_plain, to_plain
from xnn.files import StrPath
from xnn.model import Model


class Estimator(BaseEstimator):
    device: Any
    _model: Model  # as training left it

    @property
    def model_(self) -> Model:
        """The fitted model, free of scikit-learn."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        model = self._model
        return model if model.device == self.device else replace(model, device=self.device)

    def save(self, path: StrPath) -> None:
        """Write all that prediction needs to a safetensors file, which `xnn.load` reads."""
        self.model_.save(path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __getstate__(self) -> dict[str, Any]:
        return to_plain(self.__dict__)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(from_plain(state))
