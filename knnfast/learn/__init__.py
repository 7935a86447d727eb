"""The kNN method on NumPy alone: scaling, voting, choosing k and editing.

The functions go from arrays to an answer in one call. They are made of pieces that can be used
alone: `find_neighbors` scales and searches, a `Classifier` or `Regressor` turns any neighbours into
predictions, and `search_folds` pairs the two for each fold that `make_folds` deals.
"""

from knnfast.learn._choose import Choice, Fold, choose_k, make_folds, score_ks, search_folds
from knnfast.learn._models import Classifier, Regressor, Votes
from knnfast.learn._predict import class_probabilities, classify, regress
from knnfast.learn._reduce import condense, edit
from knnfast.learn._scaling import Scaling, find_neighbors

__all__ = [
    "Choice",
    "Classifier",
    "Fold",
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
    "score_ks",
    "search_folds",
]
