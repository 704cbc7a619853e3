"""The columns with most effect on each answer, each shown with its value in that row."""

from typing import Any

import numpy as np

from xnn.model import Model
from xnn.model.words import text_columns, word_effects
from xnn_data import Dataset, Table
from xnn_data.tables.cells import as_text
from xnn_data.tables.spelling.ngrams import words_of

LONGEST_VALUE, MOST_WORDS = 40, 3


def reasons(model: Model, data: Dataset, predicted: np.ndarray, count: int) -> dict[str, Any]:
    """The inputs with the largest shares of each value, label, or predicted class's probability."""
    shares, names = model.explain(data), list(model.inputs.sources)
    outputs = np.broadcast_to(np.arange(shares.shape[1]), shares.shape[:2])
    if model.classes is not None and not model.outputs.multilabel:
        outputs = np.searchsorted(model.classes, predicted)[:, None]
    shares = np.take_along_axis(shares, outputs[..., None], axis=1)
    places = np.argsort(-abs(shares), axis=-1, kind="stable")[..., :count]
    shares, shown = np.take_along_axis(shares, places, -1), np.empty(places.shape, object)
    for place in np.unique(places).tolist():
        rows, targets, _ = cells = np.nonzero(places == place)
        signs = np.sign(shares[cells])
        shown[cells] = _shown(model, data, names[place], rows, outputs[rows, targets], signs)
    columns, own = {}, 0 if outputs.shape[1] == 1 else slice(None)
    for rank in range(places.shape[-1]):
        columns[f"reason {rank + 1}"] = shown[:, own, rank]
        columns[f"share {rank + 1}"] = shares[:, own, rank]
    return columns


def _shown(
    model: Model, data: Dataset, name: str, rows: np.ndarray, outputs: np.ndarray, signs: np.ndarray
) -> list[str]:
    """The column's name with its value in each of the `rows`.

    Of a text it shows the words that most move each of the `outputs` in the direction of its sign.
    """
    if not isinstance(table := data.values, Table) or name not in table.header.names:
        return [name] * len(rows)
    text = as_text(table.columns[table.header.find(name)][rows])
    column = next((one for one in text_columns(model) if one["name"] == name), None)
    if column is None or "categories" in column:
        shown = [
            f"{name} = {one[:LONGEST_VALUE]}" if one else f"{name} is missing"
            for one in text.values
        ]
        return [shown[code] for code in text.codes.tolist()]
    own_words = [list(dict.fromkeys(words_of(value))) for value in text.values]
    words = list({word: 0 for own in own_words for word in own})
    effects = dict(zip(words, word_effects(model, column, words).tolist(), strict=True))

    def leading(code: int, output: int, sign: float) -> str:
        ranked = sorted(own_words[code], key=lambda word: -sign * effects[word][output])
        found = [
            word[:LONGEST_VALUE] for word in ranked[:MOST_WORDS] if sign * effects[word][output] > 0
        ]
        return f"{name}: {', '.join(found)}" if found else name

    return list(map(leading, text.codes.tolist(), outputs.tolist(), signs.tolist()))
