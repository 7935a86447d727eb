import json

import numpy as np
import pytest

import knnfast
from knnfast.learn import Predictor

RANDOM = np.random.default_rng(0)
DATA, QUERIES = RANDOM.random((60, 3)) * [1, 9, 99], RANDOM.random((9, 3)) * [1, 9, 99]
CODES = (DATA[:, 0] * 3).astype(int)


@pytest.mark.parametrize("labels", [CODES, CODES > 0, np.array(["é", "b", "c"])[CODES]])
def test_a_loaded_classifier_predicts_as_classify_does(tmp_path, labels):
    options = {"scale": "standard", "p": np.inf, "weights": "distance", "class_weight": "balanced"}
    Predictor.fit(DATA, labels, **options).save(tmp_path / "m.npz")
    loaded = Predictor.load(tmp_path / "m.npz")
    assert loaded.k == knnfast.choose_k(DATA, labels, range(1, 26), **options).best_k
    expected = knnfast.classify(DATA, labels, QUERIES, loaded.k, **options)
    np.testing.assert_array_equal(loaded.predict(QUERIES), expected, strict=True)
    assert loaded.predict(QUERIES[0]) == expected[0]
    _, shares = knnfast.class_probabilities(DATA, labels, QUERIES, loaded.k, **options)
    np.testing.assert_array_equal(loaded.probabilities(QUERIES), shares)


def test_a_regression_keeps_its_own_copy():
    data, targets = DATA.copy(), DATA[:, 0].copy()
    predictor = Predictor.fit(data, targets, 4, "regress")
    data[:], targets[:] = 0, 0
    expected = knnfast.regress(DATA, DATA[:, 0], QUERIES, 4)
    np.testing.assert_array_equal(predictor.predict(QUERIES), expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"knnfast_model": 2}, "it has format 2, but this knnfast reads 1"),
        ({"targets": CODES + 1}, "targets do not fit its classes"),
        ({"targets": CODES[1:]}, "59 entries for 60 rows"),
        ({"values": DATA[:, :2]}, "do not fit its columns"),
        ({"values": DATA * np.nan}, "missing value"),
        ({"description": {"k": 61}}, "k is 61"),
        ({"description": {"columns": [["category", ["a"]]] * 3}}, "codes of no category"),
        ({"description": {"search": {"metric": "other"}}}, "metric must be one of"),
    ],
)
def test_an_altered_file_is_refused(tmp_path, changes, message):
    Predictor.fit(DATA, CODES, 3).save(path := tmp_path / "m.npz")
    with np.load(path) as file:
        arrays = dict(file)
    described = json.loads(arrays["description"].tobytes()) | changes.get("description", {})
    text = np.frombuffer(json.dumps(described).encode(), np.uint8)
    np.savez(path, **arrays | changes | {"description": text})
    with pytest.raises(ValueError, match=f"cannot load .*{message}"):
        Predictor.load(path)


def test_an_index_is_not_a_model(tmp_path):
    knnfast.Index(DATA).save(tmp_path / "i.npz")
    with pytest.raises(ValueError, match="it is not a knnfast model"):
        Predictor.load(tmp_path / "i.npz")
