"""Reading free text and sparse matrices as bags of terms."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from xnn_data import DataError, describe_columns, load_dataset
from xnn_data.tables.columns.terms import count_terms
from xnn_data.tables.spelling.ngrams import LONGEST_CELL, hashed, words_of

WORDS = np.array([a + b + c for a in "bdkmt" for b in ("a", "ee", "ou") for c in "lnrs"])


def phrases(rows, length=5, seed=0):
    return [" ".join(row) for row in np.random.default_rng(seed).choice(WORDS, (rows, length))]


def kinds(table, **options):
    return dict(describe_columns(load_dataset(pd.DataFrame(table), **options).schema))


def test_the_terms_are_the_words_and_pairs_that_scikit_learn_counts_in_five_rows():
    texts = phrases(120, 50)  # too long for character n-grams
    data = load_dataset(pd.DataFrame({"note": texts}))
    counted = CountVectorizer(ngram_range=(1, 2), min_df=5, binary=True).fit_transform(texts)
    [column] = data.schema["columns"]
    assert count_terms(column) == counted.shape[1]
    wanted = np.minimum(counted.sum(axis=1).A1, column["length"])
    assert np.isfinite(data.x).sum(axis=1).tolist() == wanted.tolist()


def test_a_hash_is_the_same_as_by_python_s_own_integers():
    def mixed(value):
        value = value * 0x9E3779B97F4A7C15 % 2**64
        return (value ^ value >> 32) * 0x9E3779B97F4A7C15 % 2**64

    total = sum(
        mixed(place << 32 | ord(letter)) for place, letter in enumerate("straße".casefold())
    )
    [bags] = hashed(["", " STRASSE ", "Straße"], with_characters=False)
    assert bags.owners.tolist() == [1, 2]
    assert bags.terms.tolist() == [mixed(total % 2**64) >> 32] * 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't  PAY £50!", ["don", "'", "t", "pay", "£", "50", "!"]),
        ("很好吃ok", ["很", "好", "吃", "ok"]),
        ("बहुत अच्छा", ["बहुत", "अच्छा"]),
        ("cafe\u0301 \ud800", ["café", "\ud800"]),
    ],
)
def test_words_in_any_script(text, words):
    assert words_of(text) == words


def test_phrases_are_text_and_ids_are_not():
    random = np.random.default_rng(0)
    table = {
        "note": phrases(1200),
        "job": random.choice(phrases(150, 2), 1200),
        "colour": random.choice(phrases(20, 2), 1200),
        "token": [random.bytes(8).hex("-", 2) for _ in range(1200)],
    }
    found = [how.partition(",")[0] for how in kinds(table).values()]
    assert found == ["text", "category and text", "category", "left out: its values hardly repeat"]
    assert kinds(table, text="token")["token"].startswith("text")
    assert kinds(table, categorical="job")["job"].startswith("category,")
    assert kinds(table, text=False)["note"].startswith("left out")
    with pytest.raises(DataError, match="'job' is --text"):
        kinds(table, text="job", categorical="job")
    with pytest.raises(DataError, match="cannot be the target"):
        kinds(table, text="job", target="job")


def test_a_rare_word_is_no_term_and_a_long_cell_is_cut():
    texts = [*phrases(100), *["xyzzy"] * 4, "qq " * LONGEST_CELL + "bal"]
    data = load_dataset(pd.DataFrame({"note": texts}))
    assert np.isnan(data.x[100:]).all()
    assert "first 10,000 characters" in data.notes[0] and "row 104" in data.notes[0]
    texts[100:104] = [f"xyzzy {number}" for number in range(5)]
    assert np.isfinite(load_dataset(pd.DataFrame({"note": texts})).x[100]).any()


def test_a_sparse_matrix_keeps_its_entries():
    matrix = sparse.random_array((400, 300), density=0.06, rng=0)
    data = load_dataset(matrix)
    terms, values = np.hsplit(data.x, 2)
    assert data.x.shape[1] < 100 and count_terms(data.schema["columns"][0]) == 300
    np.testing.assert_allclose(np.nansum(values, axis=1), matrix.sum(axis=1), rtol=1e-5)
    sums = np.bincount(terms[terms >= 0].astype(int), values[terms >= 0])
    np.testing.assert_allclose(np.sort(sums), np.sort(matrix.sum(axis=0)), rtol=1e-5)
    with pytest.raises(DataError, match="has 299 columns, not 300"):
        load_dataset(matrix.tocsr()[:, 1:], schema=data.schema)
    with pytest.raises(DataError, match="infinite"):
        load_dataset(matrix * np.inf)
