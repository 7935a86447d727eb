from pathlib import Path

import numpy as np
import pytest

from knnfast import learn
from knnfast.learn._predictor import LARGEST_K_TRIED
from tests.cli.tables import HEADER, arrays, join, pets

ROWS = pets(n_rows=91)
POINTS, LABELS = arrays(ROWS)
CLASSES = sorted(set(LABELS))


@pytest.fixture(autouse=True)
def _pets(save):
    save("pets.csv", join([HEADER, *ROWS]))


def confusion(truth, predicted):
    return [[int(np.sum((truth == a) & (predicted == b))) for b in CLASSES] for a in CLASSES]


@pytest.mark.parametrize(
    ("options", "errors"),
    [
        ("-k 7 --holdout 50", 1),
        ("-k 7 --holdout 50 --scale none", 14),
        ("-k 7 --holdout 100", 4),
        ("-k 3 --holdout 100", 5),
    ],
)
def test_dating(knnfast, data_dir, options, errors):
    report = knnfast.json(f"evaluate {options}", data_dir / "datingTestSet.txt")
    assert (report["errors"], report["n_train"] + report["n_test"]) == (errors, 1000)
    assert report["error_rate"] == errors / report["n_test"]


def test_report(knnfast, save):
    save("t.csv", "Pets\nid,size,kind\n1,1,cat\n2,8,cat\n3,9,猫\n4,0,cat\n5,10,猫\n")
    assert knnfast.text("evaluate t.csv --ignore id -k 1 --holdout 3").splitlines() == [
        "Data        t.csv: 5 rows, separated by commas, header on line 2, "
        "title skipped up to line 1",
        "Features    size",
        "Ignored     id",
        "Label       kind",
        "Classes     cat (3), 猫 (2)",
        "",
        "k           1",
        "Model       euclidean metric, scale minmax, uniform weights",
        "Trained on  2 rows",
        "Tested on   the first 3 rows",
        "",
        "Error rate  33.33% (1 error in 3)",
        "",
        "Recall and confusion matrix (a row is a true class, a column a predicted one)",
        "     tested  recall  cat  猫",
        "cat       2   50.0%    1   1",
        "猫        1  100.0%    0   1",
    ]


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("", {}),
        ("--scale none", {"scale": None}),
        ("--scale standard", {"scale": "standard"}),
        ("--metric manhattan", {"metric": "manhattan"}),
        ("--metric cosine", {"metric": "cosine", "scale": None}),
        ("-p 0.5", {"p": 0.5}),
        ("--metric-param w=1,9,0", {"metric_params": {"w": [1, 9, 0]}}),
        (
            "--metric mahalanobis --metric-param VI=[[0,0,0],[0,2,1],[0,1,2]]",
            {
                "metric": "mahalanobis",
                "metric_params": {"VI": [[0, 0, 0], [0, 2, 1], [0, 1, 2]]},
                "scale": None,
            },
        ),
        ("--weights distance", {"weights": "distance"}),
        ("--balanced", {"class_weight": "balanced"}),
    ],
)
def test_model_options(knnfast, options, keywords):
    keywords = {"scale": "minmax"} | keywords
    predicted = learn.classify(POINTS[50:], LABELS[50:], POINTS[:50], 4, **keywords)
    report = knnfast.json(f"evaluate pets.csv -k 4 --holdout 50 {options}")
    assert report["confusion"] == confusion(LABELS[:50], predicted)


@pytest.mark.parametrize(("name", "k"), [("edit", "-k 1"), ("condense", "")])
def test_reduce(knnfast, name, k):
    kept = 30 + getattr(learn, name)(POINTS[30:], LABELS[30:], scale="minmax")
    predicted = learn.classify(POINTS[kept], LABELS[kept], POINTS[:30], 1, scale="minmax")
    report = knnfast.json(f"evaluate pets.csv --holdout 30 --reduce {name} {k}")
    assert report["n_kept"] == len(kept) < report["n_train"]
    assert report["confusion"] == confusion(LABELS[:30], predicted)


def choose_k(rows):
    ks = range(1, LARGEST_K_TRIED + 1)
    return learn.choose_k(POINTS[rows], LABELS[rows], ks, scale="minmax")


def test_k_is_chosen_on_the_training_rows_only(knnfast):
    report, choice = knnfast.json("evaluate pets.csv --holdout 30"), choose_k(slice(30, None))
    assert report["k"] == choice.best_k
    assert list(report["error_by_k"].values()) == choice.errors.tolist()


def test_each_fold_chooses_its_own_k(knnfast):
    report = knnfast.json("evaluate pets.csv --folds 3 --seed 4")
    folds = learn.make_folds(learn.Classifier(LABELS), 3, seed=4)
    assert report["fold_ks"] == [choose_k(train).best_k for train, _ in folds]


def test_cross_validation_is_the_default(knnfast):
    report = knnfast.json("evaluate pets.csv -k 3")
    [expected] = learn.choose_k(POINTS, LABELS, [3], cv=5, scale="minmax").errors
    assert (report["n_test"], report["error_rate"]) == (91, expected)


def test_second_file_is_matched_by_name(knnfast, save):
    save("train.csv", join([HEADER, *ROWS[30:]]))
    save("test.csv", join([row[::-1] for row in [HEADER, *ROWS[:30]]], "\t"))
    assert knnfast.json("evaluate train.csv --test test.csv") == knnfast.json(
        "evaluate pets.csv --holdout 30"
    )


def test_class_that_is_only_in_the_test_file_is_always_wrong(knnfast, save):
    save("test.csv", "1000,1.5,0,ox\n" + join(ROWS[:1]))
    report = knnfast.json("evaluate pets.csv --test test.csv -k 1")
    assert (report["errors"], report["recall"]["ox"], report["recall"]["cat"]) == (1, 0, None)


@pytest.mark.parametrize(
    "options", ["--label kind --ignore id,note", "--label 2 --ignore 1 --ignore NOTE"]
)
def test_columns_by_name_or_number(knnfast, save, options):
    rows = [[n or "id", row[3], *row[:3], "note"] for n, row in enumerate([HEADER, *ROWS])]
    save("t.csv", join(rows))
    expected = knnfast.json("evaluate pets.csv -k 3") | {"ignored": ["id", "note"]}
    assert knnfast.json(f"evaluate t.csv -k 3 {options}") == expected


def test_regression(knnfast, save):
    save("t.csv", "x;y\n1;1,5\n9;7\n0;0,5\n10;10\n")
    command = "evaluate t.csv --regress -k 1 --holdout 2"
    report = knnfast.json(command)
    assert [report["rmse"], report["mae"], report["r2"]] == pytest.approx(
        [5**0.5, 2, 1 - 5 / 2.75**2]
    )
    assert knnfast.text(command).endswith(
        "RMSE        2.23607\nMAE         2\nR²          0.3388\n"
    )


def test_continuous_labels_suggest_regress(knnfast):
    assert "pass --regress" in knnfast.error("evaluate pets.csv --ignore kind")
    assert "lowest recalls" in knnfast.text("evaluate pets.csv --ignore kind --classify -k 1")


def test_haversine(knnfast, save):
    save("t.csv", "10,179,east\n10,-179,east\n10,170,west\n")
    command = "evaluate t.csv --metric haversine -k 1 --holdout 1"
    assert "line 1, column 1: this latitude is beyond the pole" in knnfast.error(command)
    report = knnfast.json(command, "--degrees")
    assert (report["errors"], report["scale"]) == (0, "none")


def test_infinite_p_is_reported_as_chebyshev(knnfast):
    assert knnfast.json("evaluate pets.csv -p inf") == knnfast.json(
        "evaluate pets.csv --metric chebyshev"
    )


def test_notes(knnfast, save):
    save("t.csv", "1,5,cat\n2,3,Cat\n3,4,dog\n")
    counting, alike = knnfast.json("evaluate t.csv")["notes"]
    assert counting.startswith("column 1 is left out: it counts the rows")
    assert "'Cat' and 'cat' look alike" in alike
    assert knnfast.err == f"knnfast: warning: {alike}\n"


def test_terminal_codes_in_a_label_are_escaped(knnfast, save):
    save("t.csv", join(pets(["\x1b[31mred", "plain"])))
    assert "\x1b" not in knnfast.text("evaluate t.csv")
    assert r"\x1b[31mred" in knnfast.out


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--holdout 91", "leaves none of the 91 rows"),
        ("--holdout 90 -k 2", "-k 2 is more than the 1 training rows"),
        ("--folds 1", "--folds must be from 2"),
        ("--label colour", "'colour' is not one of the columns: 1 (miles), 2 (play time)"),
        ("--label kind --ignore 4", "the label cannot be ignored"),
        ("--label 1", "look continuous"),
        ("--features 1,kind", "the label cannot be a feature too"),
        ("--metric-param w=1,2", "--metric-param: w must have shape (3,)"),
        ('--metric-param w="a"', "--metric-param: w must hold real numbers"),
        ("--scoring squared_error", "--scoring must be error or balanced_error"),
        ("--metric-param VI=1", "--metric-param VI is unknown"),
        ("--regress", "line 2, column 4 (kind): 'big dog' is not a number"),
        ("--regress --balanced", "are for classes"),
        ("--metric haversine", "haversine takes 2 features"),
        ("--metric manhattan -p 3", "manhattan"),
        ("--degrees", "is for --metric haversine"),
        ("--plot out.txt", "must end in one of .png"),
        ("--plot pets.csv", "is an input"),
        ("--plot gone/out.png", "there is no folder"),
    ],
)
def test_bad_options(knnfast, options, expected):
    assert expected in knnfast.error(f"evaluate pets.csv {options}")


@pytest.mark.filterwarnings("error:Glyph")
@pytest.mark.parametrize(
    ("options", "titles"),
    [
        ("", ["Leave-one-out error", "Confusion"]),
        ("--ignore 1 -k 3", ["Leave-one-out error", "Confusion", "Decision regions"]),
        ("--ignore 4 --regress", ["Leave-one-out error", "RMSE", "Predictions and training"]),
    ],
)
def test_plot(knnfast, options, titles):
    knnfast.text(f"evaluate pets.csv --plot out.svg {options}")
    picture = Path("out.svg").read_text("utf-8")
    assert [title for title in titles if title in picture] == titles
    assert picture.count('id="axes_') == len(titles) + ("--regress" in options)  # the colour bar
