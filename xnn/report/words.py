"""The words of each text column that move the prediction most."""

from collections import Counter

import numpy as np

from xnn.model import Model
from xnn.model.words import text_columns, word_effects
from xnn.report.blocks import Block, Heading, Table
from xnn.workflows.combine.result import TrainingResult
from xnn_data import Table as DataTable
from xnn_data.tables.cells import as_text
from xnn_data.tables.spelling.ngrams import words_of

MOST_COLUMNS, MOST_LINES, MOST_SHOWN, LONGEST_WORD = 4, 20, 10, 30
SAMPLE_ROWS, MOST_TRIED = 3000, 1000
LEAST_TEXTS = 5  # a rarer word could name a person
CAPTION = (
    "The common words of column {!r} that move the prediction most, each tried alone in a typical "
    "row."
)


def word_blocks(result: TrainingResult) -> list[Block]:
    model, table = result.model, result.rows.train.values
    if not (columns := text_columns(model)):
        return []
    assert isinstance(table, DataTable)
    tables: list[Block] = []
    for column in columns[:MOST_COLUMNS]:
        if words := _common_words(table, column["name"]):
            lines = _lines(model, words, word_effects(model, column, words))
            caption = CAPTION.format(column["name"][:40])
            tables.append(Table(caption, ["Towards", "Words"], lines, "<<", in_terminal=False))
    return [Heading("Which words matter"), *tables] if tables else []


def _common_words(table: DataTable, name: str) -> list[str]:
    text = as_text(table.columns[table.header.find(name)][:: -(-len(table) // SAMPLE_ROWS)])
    # Copies of one text count once.
    counts = Counter(word for value in text.values for word in dict.fromkeys(words_of(value)))
    return [word for word, texts in counts.most_common(MOST_TRIED) if texts >= LEAST_TEXTS]


def _lines(model: Model, words: list[str], changes: np.ndarray) -> list[list[str]]:
    """The table's lines: the leading words for each class, or for each target's rise and fall."""
    if model.classes is not None:
        towards = list(zip(map(str, model.classes.tolist()), changes.T, strict=True))
    else:
        names = model.outputs.names or ["values"] * changes.shape[1]
        ways = ("Higher", 1), ("Lower", -1)
        pairs = zip(names, changes.T, strict=True)
        towards = [(f"{way} {name}", sign * own) for name, own in pairs for way, sign in ways]

    def listed(own: np.ndarray) -> str:
        leading = np.argsort(-own, kind="stable")[:MOST_SHOWN]
        return ", ".join(words[place][:LONGEST_WORD] for place in leading if own[place] > 0)

    return [[name[:40], listed(own)] for name, own in towards[:MOST_LINES]]
