"""The reader of labels: what it understands, what it must ignore, and where its weights come from."""

import math
import string
import subprocess
import sys
import zlib
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from fip_nb.order.labels import FORMAT, KIND, MOST_LOG_ODDS, WEIGHTS, _taught, label_log_odds, load_reader
from fip_nb.runtime import files
from fip_nb.studies import train_labels
from fip_nb.studies.train_labels import Recipe, parse_schema, read_corpus

CORPUS = Path(__file__).parent.parent / "training/labels"
HEADER = ["age", "smoker", "bloodPressure", "chol_baseline", "chol_wk8", "died"]


@pytest.fixture(scope="module")
def corpus():
    return read_corpus(CORPUS)


def odds(first, second, **options):
    return label_log_odds([first, second], **options)[0, 1]


def test_odds_are_antisymmetric_bounded_and_a_matter_of_the_pair_alone():
    matrix = label_log_odds(HEADER)
    assert np.array_equal(matrix, -matrix.T)
    assert 2 < matrix.max() <= MOST_LOG_ODDS
    np.testing.assert_allclose(matrix, [[odds(a, b) for b in HEADER] for a in HEADER], atol=1e-12)


@pytest.mark.parametrize(
    "pair",
    [
        ("age", "blood pressure"),
        ("Sex", "AnnualSalary"),
        ("elev_m", "mean_temp"),
        ("fertilizer (kg/ha)", "crop yield"),
        ("adspend", "netprofit"),
        ("Geschlecht", "Einkommen"),
        ("edad", "presión"),
        ("ancestry", "convalescence"),
    ],
)
def test_plain_cases_are_read_rightly(pair):
    assert odds(*pair) > 0.3


@pytest.mark.parametrize(
    "pair",
    [
        ("turbidity_pre", "turbidity_post"),
        ("wage1998", "wage2003"),
        ("pain day 10", "pain week 2"),
        ("mood_t2", "mood_t10"),
        ("lag_price", "price"),
        (("income", 2019), ("income", 2020)),
    ],
)
def test_the_earlier_measurement_of_a_thing_comes_first(pair):
    assert odds(*pair) > 1


def test_numbering_is_not_time():
    np.testing.assert_allclose(label_log_odds([f"sensor_{i}" for i in range(120)]), 0, atol=1e-12)


def test_opaque_labels_count_for_exactly_nothing(corpus):
    others = [7, 2.5, math.nan, None, (1, 2), pd.Timestamp("2020-01-01"), "", "x_2019", "t1", "s" * 10_000]
    opaque = [*corpus.opaque, *string.ascii_letters, *others]
    matrix = label_log_odds([*HEADER, *opaque])
    known = len(HEADER)
    assert not matrix[known:].any() and not matrix[:, known:].any()
    np.testing.assert_allclose(matrix[:known, :known], label_log_odds(HEADER), atol=1e-12)


def test_random_letters_are_seldom_taken_for_words():
    rng = np.random.default_rng(0)
    labels = ["".join(rng.choice(list(string.ascii_lowercase), rng.integers(5, 10))) for _ in range(2000)]
    assert load_reader().vectors(labels).any(dim=1).float().mean() < 0.01


def test_a_header_of_no_label_or_one():
    assert label_log_odds([]).shape == (0, 0)
    assert label_log_odds(pd.Index(["age"])).tolist() == [[0]]


def test_the_style_of_a_label_does_not_matter():
    styles = ["heart rate", "heart_rate", "HeartRate", "heartRate", "HEART.RATE", "heartrate"]
    assert len({odds("age", style) for style in styles}) == 1


def test_a_description_replaces_its_label():
    descriptions = {3: "age", "age": "cause of death", "absent": "sex"}
    assert odds(3, "age", descriptions=descriptions) == odds("age", "cause of death") > 0
    assert odds("age", "died", descriptions={"age": ""}) == 0


def test_the_reader_is_small_and_needs_no_teacher():
    script = """
import sys
sys.modules.update(dict.fromkeys(["sentence_transformers", "transformers", "huggingface_hub"]))
from fip_nb.order.labels import label_log_odds
assert label_log_odds(["age", "died"])[0, 1] > 0
label_log_odds(["age", "died"], encoder="some/encoder")
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=CORPUS.parent.parent, capture_output=True, text=True)
    assert "ImportError: Reading labels with 'some/encoder' needs `pip install 'fip_nb[names]'`" in run.stderr
    assert WEIGHTS.stat().st_size < 4e6


class WordEncoder:
    """Stands in for a sentence encoder: a sum of random vectors for the words, with two of them in Chinese too."""

    def __init__(self, name, device):
        self.synonyms = {"年龄": "age", "死亡": "death"}

    def encode(self, texts, **options):
        return np.float32([sum(map(self.word, text.split())) for text in texts])

    def word(self, word):
        return np.random.default_rng(zlib.crc32(self.synonyms.get(word, word).encode())).normal(size=512)


@pytest.fixture
def word_encoder(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", SimpleNamespace(SentenceTransformer=WordEncoder))
    yield "words"
    _taught.cache_clear()


def test_an_encoder_reads_what_the_table_cannot_and_still_ignores_codes(word_encoder, corpus):
    assert odds("年龄", "死亡") == 0
    assert odds("年龄", "死亡", encoder=word_encoder) > 0.5
    assert 0 < odds("age", "death", encoder=word_encoder) != odds("age", "death")
    codes = [label for label in corpus.opaque if not label.isalpha() or len(label) < 7]
    assert not label_log_odds(["age", *codes], encoder=word_encoder).any()


def test_the_corpus_is_large_and_varied(corpus):
    headers = [[label for tier in schema for label in tier] for schema in corpus.schemas]
    assert len(set(map(frozenset, headers))) == len(headers) >= 1500
    assert all(6 <= len(set(header)) == len(header) <= 14 for header in headers)


def test_the_shipped_weights_come_from_this_corpus_and_the_default_recipe(corpus):
    about = files.read(WEIGHTS, kind=KIND, version=FORMAT)[1]["about"]
    assert about["corpus"] == corpus.digest
    assert about["recipe"] == asdict(Recipe())
    assert about["notice"] == (CORPUS / "NOTICE.txt").read_text(encoding="utf-8")
    assert load_reader().vocabulary.words == train_labels.word_meanings(corpus)[0].words


@pytest.mark.parametrize("line", ["age, sex", "age < < pulse", "age, < pulse"])
def test_a_malformed_schema_is_shown(line):
    with pytest.raises(ValueError, match=line):
        parse_schema(line)


@pytest.fixture
def small_corpus(tmp_path):
    (tmp_path / "schemas").mkdir()
    texts = {
        "schemas/all.txt": "death < pulse < age\n" * 10,
        "glossary.txt": "hr: pulse",
        "dictionary.txt": "zebra",
        "opaque.txt": "x1, V2",
        "NOTICE.txt": "",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def test_the_command_learns_its_corpus_and_follows_its_seed(small_corpus, word_encoder):
    state = torch.get_rng_state()
    paths = [small_corpus / name for name in "abc"]
    for path, seed in zip(paths, "001"):
        train_labels.main([str(small_corpus), str(path), "--seed", seed])
    first, again, other = map(load_reader, paths)
    assert first.log_odds(["death", "hr"])[0, 1] > 1  # Against all sense, but as this corpus has it.
    assert torch.equal(first.table, again.table) and not torch.equal(first.table, other.table)
    assert torch.equal(state, torch.get_rng_state())


def test_training_refuses_to_understand_an_opaque_label(small_corpus, word_encoder):
    (small_corpus / "opaque.txt").write_text("x1, zebra_3")
    with pytest.raises(ValueError, match="zebra_3"):
        train_labels.main([str(small_corpus), str(small_corpus / "out")])
