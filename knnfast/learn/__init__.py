"""The kNN method with no dependency but NumPy: scaling, voting, choosing k and editing.

The functions go from arrays to an answer in one call. They are made of pieces that can be used
alone: `find_neighbors` scales and searches, a `Classifier` or `Regressor` turns any neighbours into
predictions, and `make_folds` deals the rows for cross-validation. A `Predictor` keeps a fitted
model, and saves it.
"""

from knnfast.learn._choose import Choice, choose_k, make_folds
from knnfast.learn._models import Classifier, Regressor, Votes
from knnfast.learn._neighbors import find_neighbors
from knnfast.learn._predict import class_probabilities, classify, regress
from knnfast.learn._predictor import Predictor
from knnfast.learn._reduce import condense, edit
from knnfast.learn._scaling import Scaling

__all__ = [
    "Choice",
    "Classifier",
    "Predictor",
    "Regressor",
    "Scaling",
    "Votes",
    "choose_k",
    "class_probabilities",
    "classify",
    "condense",
    "edit",
    "find_neighbors",
    "make_folds",
    "regress",
]
