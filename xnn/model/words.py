"""The effect of single words on a model's answers."""

import numpy as np

from xnn.model.ensemble import Ensemble
from xnn_backends import get_backend
from xnn_data.schema import Column, inputs_of, kind_of
from xnn_data.tables.columns.text import TextColumn


def text_columns(model: Ensemble) -> list[Column]:
    """The columns that are read as text, if any member learns from their words."""
    if not (model.inputs.schema and any(member.bags for member in model.members)):
        return []
    return [c for c in inputs_of(model.inputs.schema) if "terms" in c and kind_of(c) != "sparse"]


def word_effects(model: Ensemble, column: Column, words: list[str]) -> np.ndarray:
    """For each word, the answers for a text of that word alone, less those for no text."""
    assert model.inputs.typical is not None
    rows = np.tile(model.inputs.typical.astype(model.dtype), (1 + len(words), 1))
    reader = TextColumn(column)
    places = model.inputs.sources[column["name"]][-reader.width :]
    rows[:, places] = reader.read_strings(["", *words])
    answers = model.answers_on(get_backend("cpu"), rows)
    return answers[1:] - answers[0]
