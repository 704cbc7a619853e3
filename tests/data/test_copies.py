"""Copies of one row count once towards the rows that a stored value needs."""

import numpy as np
import pandas as pd
import pytest

from xnn_data import load_dataset
from xnn_data.schema import stored_values

RANDOM = np.random.default_rng(0)
WORDS = ["good", "bad", "fine", "late", "cold", "warm", "staff", "food"]


def people(count):
    columns = {
        "town": RANDOM.choice(["Ayr", "Ely", "Rye"], count),
        "age": RANDOM.integers(18, 90, count),
        "note": [" ".join(RANDOM.choice(WORDS, 6)) for _ in range(count)],
        "label": RANDOM.integers(2, size=count),
    }
    frame = pd.DataFrame(columns)
    frame.loc[0, ["town", "note"]] = "Zennor", "mr quixby was late"
    return frame


@pytest.mark.parametrize("rows", [[0] * 7 + list(range(300)), list(range(300)) * 5])
def test_a_repeated_row_gets_neither_its_category_nor_its_words_stored(rows):
    frame = people(300).iloc[rows].assign(order_no=RANDOM.permutation(10**5)[: len(rows)])
    schema = load_dataset(frame, text="note").schema
    assert (
        load_dataset((frame.drop(columns="label"), frame.label), text="note").schema["columns"][:3]
        == schema["columns"][:3]
    )
    assert stored_values(schema["columns"][0]) == ["Ayr", "Ely", "Rye"]
    later = [{"town": "Ely", "age": 1, "note": note, "order_no": 1} for note in ("quixby", "food")]
    terms = load_dataset(later, schema=schema).x[:, 4:-1]
    assert np.isnan(terms).all(axis=1).tolist() == [True, False]


def test_tables_that_repeat_by_nature_keep_their_categories():
    shop = RANDOM.integers(40, size=600)
    small = pd.DataFrame({"shop": [f"s{n}" for n in shop], "label": shop % 2})
    noisy = small.assign(area=1.5 * shop, label=RANDOM.integers(2, size=600))
    for frame in (small, noisy):
        assert len(stored_values(load_dataset(frame).schema["columns"][0])) == 40
    common = people(300).iloc[[0] * 60 + list(range(300))]
    assert "Zennor" in stored_values(load_dataset(common).schema["columns"][0])
