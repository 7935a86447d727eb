"""Give each column its role (feature, label or left out), in every file alike."""

import re
from argparse import Namespace
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow.compute as pc

from knnfast.cli._reading.spelling import AMOUNT, MISSING, NO_NUMBER, TIME
from knnfast.cli._reading.table import Column, Table, TableError, matches, normal_form, quote, take
from knnfast.learn._tables.features import Kind
from knnfast.learn._types import Integers

ID_NAME = re.compile(
    r"(?i:(^|[\W_])(uu|gu)?id(entifier)?($|[\W_])|^(index|key|row|n[or]\.?)$)|[a-z]I[dD]$"
)
# Text is names or ids if this share of it differs, among enough rows to tell.
SHARE_OF_AN_ID, FEWEST_ROWS_TO_JUDGE = 0.7, 10
FEW_VALUES = 12  # as in a column of 2, 3, 4 and 5more
SAMPLE = 2000
MANY_WORDS = 20  # more than people have for "unknown"


@dataclass(frozen=True)
class Roles:
    table: Table
    features: list[Column]
    label: Column | None  # None for rows that are yet to be predicted
    notes: list[str] = field(default_factory=list)

    def take(self, rows: Integers) -> Self:
        table = self.table.take(rows)
        new = dict(zip(self.table.columns, table.columns, strict=True))
        features, label = [new[each] for each in self.features], self.label and new[self.label]
        return replace(self, table=table, features=features, label=label)


def loose_form(text: str) -> str:
    return " ".join(normal_form(text).casefold().split())


class _Finder:
    """Finds columns by name, in any letter case if none has it exactly."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._alike: dict[str, list[Column]] = {}
        for column in table.columns:
            self._alike.setdefault(loose_form(column.name), []).append(column)

    def named(self, name: str) -> Column | None:
        alike = self._alike.get(loose_form(name), [])
        found = [column for column in alike if column.name == name] or alike
        if len(found) > 1:
            problem = f"column {found[0].number} has this name too; rename one"
            raise TableError(self.table.path, problem, self.table.header_line or 0, found[1])
        return found[0] if found else None

    def one(self, word: str, option: str) -> Column:
        columns = self.table.columns
        numbered = (each for each in columns if str(each.number) == word.strip())
        if column := (word.strip() and self.named(word)) or next(numbered, None):
            return column
        known = ", ".join(map(str, columns[:20])) + (", ..." if len(columns) > 20 else "")
        problem = f"{option} {quote(word)} is not one of the columns: {known}"
        raise TableError(self.table.path, problem)

    def several(self, lists: list[str], option: str) -> list[Column]:
        words = ([each] if each and self.named(each) else each.split(",") for each in lists)
        return list(dict.fromkeys(self.one(word, option) for some in words for word in some))


def assign_roles(table: Table, options: Namespace) -> tuple[Roles, list[Kind]]:
    find = _Finder(table)
    ignored = find.several(options.ignore, "--ignore")
    chosen = find.several(options.features, "--features")
    nominal = find.several(options.categorical, "--categorical")
    kept = [column for column in table.columns if column not in ignored]
    if len(kept) < 2:
        advice = "ignore fewer columns" if ignored else "if it has more, pass --sep"
        problem = f"a feature and a label take 2 columns, but {len(kept)} can be used; {advice}"
        raise TableError(table.path, problem, table.lines[0])
    label = kept[-1] if options.label is None else find.one(options.label, "--label")
    if label in ignored or label in chosen:
        problem = "be ignored too" if label in ignored else "be a feature too; see --label"
        raise TableError(table.path, f"the label cannot {problem}", column=label)
    kinds = {
        column: "category" if column.is_nominal or column in nominal else _kind_of(column)
        for column in chosen or kept
        if column is not label
    }
    unasked = [column for column in kinds if not chosen and column not in nominal]
    reasons = {each: why for each in unasked if (why := _why_no_feature(table, each, kinds[each]))}
    if len(reasons) == len(kinds):  # the likeliest to be a measurement stays
        del reasons[
            min(reasons, key=lambda c: (not c.name, bool(ID_NAME.search(c.name)), c.plain is None))
        ]
    features = [column for column in kinds if column not in reasons]
    notes = [f"column {c} is left out: {why}; --features can keep it" for c, why in reasons.items()]
    return Roles(table, features, label, notes), [kinds[each] for each in features]


def _kind_of(column: Column) -> Kind:
    """What most of the cells are, or most of the different ones. The rest are then slips."""
    if column.plain is not None:
        return "number"
    sample = take(column.cells, np.arange(0, len(column.cells), len(column.cells) // SAMPLE + 1))
    if (fits := matches(sample, AMOUNT)).any() and (fits | matches(sample, NO_NUMBER)).all():
        return "number"
    cells, places = column.distinct
    counts = np.bincount(places)
    is_filled = ~matches(cells, NO_NUMBER)
    patterns: dict[Kind, str] = {"number": AMOUNT, "time": TIME}
    for kind, pattern in patterns.items():
        fits = matches(cells, pattern)
        others = counts[is_filled & ~fits]
        if not fits.any() or (fits.sum() < len(others) and counts[fits].sum() < others.sum()):
            continue
        if not len(others):
            return kind
        are_levels = is_filled.sum() <= FEW_VALUES and others.min() >= max(3, len(places) / 50)
        are_codes = len(others) > MANY_WORDS and others.sum() > len(places) / 10
        return "category" if are_levels or are_codes else kind
    return "category"


def _why_no_feature(table: Table, column: Column, kind: Kind) -> str | None:
    n_rows, values = len(column.cells), column.plain
    if values is not None and n_rows > 2 and values[1] == values[0] + 1:
        with np.errstate(invalid="ignore"):
            if (np.diff(values) == 1).all():
                return "it counts the rows"
    is_all_nan = values is not None and np.isnan(values[0]) and np.isnan(values).all()
    if is_all_nan or (kind == "category" and matches(column.distinct[0], MISSING).all()):
        return "it has no values"
    is_row_names = table.header_line is not None and column is table.columns[0] and not column.name
    is_named = bool(ID_NAME.search(column.name)) and kind != "time"
    names_rows = is_row_names and (values is None or (values == np.round(values)).all())
    if (names_rows or is_named) and pc.count_distinct(column.cells).as_py() == n_rows > 1:
        return "it is an id" if is_named else "it names the rows"
    is_text = kind == "category" and n_rows >= FEWEST_ROWS_TO_JUDGE
    if is_text and len(column.distinct[0]) > SHARE_OF_AN_ID * n_rows:
        return "its text is nearly all different"
    return None


def match_roles(train: Roles, table: Table, *, labelled: bool) -> Roles:
    """Find the training file's columns in another: by name if both have headers, else by place."""
    wanted = [*train.features, *([train.label] if labelled and train.label else [])]
    if table.form == "LIBSVM":
        table = _with_zeros(table, wanted)
    names = [[column.name for column in each.columns] for each in (train.table, table)]
    if None not in (train.table.header_line, table.header_line) and names[0] != names[1]:
        finders = _Finder(train.table), _Finder(table)
        found = [_match_name(column, *finders) for column in wanted]
    else:
        found = _match_places(train, wanted, table)
    return Roles(table, found[: len(train.features)], found[-1] if labelled else None)


def _with_zeros(table: Table, wanted: list[Column]) -> Table:
    """Add the columns that a sparse file leaves out, since they are all 0."""
    given = {column.name for column in table.columns}
    absent = [each.name for each in wanted if each.name.isdecimal() and each.name not in given]
    zeros = pc.replace_substring_regex(table.columns[0].cells, "^.+$", "0")
    added = [Column(table.width + 1 + n, name, zeros) for n, name in enumerate(absent)]
    return replace(table, columns=table.columns + added, width=table.width + len(added))


def _match_name(column: Column, in_train: _Finder, in_new: _Finder) -> Column:
    in_train.named(column.name)  # refuses a name that two training columns share
    if found := in_new.named(column.name):
        return found
    table, train = in_new.table, in_train.table
    problem = f"no column is named {quote(column.name)}, as column {column.number} of {train.path}"
    raise TableError(
        table.path, f"{problem} is; add it, or train without it", table.header_line or 0
    )


def _match_places(train: Roles, wanted: list[Column], table: Table) -> list[Column]:
    """The file may have all the training columns, all but the label, or only those wanted."""
    every, needed = train.table.columns, set(wanted)
    unlabelled = [column for column in every if column in needed or column is not train.label]
    orders = every, unlabelled, [column for column in every if column in needed]
    # Empty columns are counted first, lest a blank cell in a short file shift those after it.
    numbered = {column.number: column for column in table.columns}
    for numbers in (range(1, table.width + 1), list(numbered)):
        if order := next((each for each in orders if len(each) == len(numbers)), None):
            place_of = dict(zip(order, numbers, strict=True))
            places = [place_of[column] for column in wanted]
            if empty := min(set(places) - set(numbered), default=0):
                problem = "the whole column is empty; write NA for a missing value"
                raise TableError(table.path, problem, table.lines[0], empty)
            return [numbered[place] for place in places]
    raise TableError(
        table.path,
        f"there are {len(table.columns)} columns, but {len(wanted)} of the {len(every)} in "
        f"{train.table.path} are needed; give the same columns, or give both files a header",
        table.lines[0],
    )
