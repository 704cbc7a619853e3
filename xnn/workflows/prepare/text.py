"""Whether a table's text is embedded by a sentence model, or might gain by it."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from xnn.encoders.sentences import find_backbone
from xnn.errors import XnnError
from xnn.settings import is_sentence_model
from xnn_data import Dataset
from xnn_data.schema import inputs_of, kind_of

FEW_TEXTS = 3000  # rows
SUGGESTION = (
    "With so few texts, --features minilm often predicts better. It downloads a pretrained "
    "sentence model of 91 MB."
)


def text_reading(options: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of `load_dataset` by which text is embedded, if the `options` ask for that."""
    features = options.get("features", "")
    return {"backbone": partial(find_backbone, features)} if is_sentence_model(features) else {}


def with_text_checked(data: Dataset, options: Mapping[str, Any]) -> Dataset:
    """Training `data` with any suggestion, or an error if it has nothing to embed."""
    columns, features = inputs_of(data.schema) if data.schema else [], options.get("features")
    if not is_sentence_model(features):
        has_text = any(kind_of(column) == "text" for column in columns)
        return data.noting(SUGGESTION) if has_text and len(data) <= FEW_TEXTS else data
    if not options.get("standardise", True) or options.get("solver") == "lbfgs":
        raise XnnError(f"--features {features} goes with neither --no-standardise nor lbfgs")
    if not any("backbone" in column for column in columns):
        raise XnnError(
            f"--features {features} needs a file or a data frame with text: "
            "name its column by --text"
        )
    return data
