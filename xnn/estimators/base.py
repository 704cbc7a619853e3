"""What every estimator shares: a `Model`, which predicts, scores and is saved."""

from dataclasses import replace
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from xnn.estimators.last_run import LastRun
from xnn.files import StrPath
from xnn.model import Model, from_plain
from xnn.model.serialization import deserialize, serialize
from xnn.upgrade.pickles import estimator_state

CACHES = ("_latest", "_generator")  # the attributes that are not pickled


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
        """The private state is pickled as plain data, so that none of its classes is named."""
        state = {name: value for name, value in vars(self).items() if name not in CACHES}
        if model := state.pop("_model", None):
            state["_fitted"] = model.to_plain()
        if "_last_run" in state:
            state["_last_run"] = serialize(state["_last_run"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = {name: x for name, x in estimator_state(state).items() if name not in CACHES}
        if plain := state.pop("_fitted", None):
            state["_model"] = from_plain(plain, state["device"])
        if "_last_run" in state:
            state["_last_run"] = deserialize(LastRun, *state["_last_run"])
        self.__dict__.update(state)
