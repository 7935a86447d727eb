"""Every way to save a table gives the same numbers and labels, or an error that says where."""

import gzip
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knnfast.cli._arguments import parse
from knnfast.cli._dataset import read_training
from knnfast.learn._neighbors import Searching
from tests.cli.tables import HEADER, arrays, join, pets

ROWS = pets()
CLEAN = join(ROWS)


def assert_reads_as(rows, path, *more):
    options = parse(["evaluate", str(path), *more])
    dataset, _ = read_training(options.file, options, Searching())
    points, labels = arrays(rows)
    np.testing.assert_array_equal(dataset.data.values, points)
    assert [dataset.classes[code] for code in dataset.targets] == labels.tolist()
    return dataset


def decimal_comma(cell):
    return cell.replace(".", ",")


def grouped(mark, decimal):
    return lambda cell: (
        f"{int(cell):,}".replace(",", mark) if cell.isdigit() else cell.replace(".", decimal)
    )


def quoted(cell):
    return f'"{cell}"'


FORMS = {
    "commas": join,
    "tabs": lambda rows: join(rows, "\t"),
    "semicolons": lambda rows: join(rows, ";"),
    "bars": lambda rows: join(rows, "|"),
    "runs of spaces": lambda rows: join(rows, "   "),
    "aligned right": lambda rows: join(rows, "", cell="{:>12}".format),
    "aligned left": lambda rows: join(rows, "", cell="{:<12}".format),
    "spaces and quotes": lambda rows: join(rows, " ", cell=lambda c: quoted(c) if " " in c else c),
    "space after commas": lambda rows: join(rows, ", "),
    "all quoted": lambda rows: join(rows, cell=quoted),
    "quoted after spaces": lambda rows: join(rows, ", ", cell=quoted),
    "decimal commas": lambda rows: join(rows, ";", cell=decimal_comma),
    "decimal commas and tabs": lambda rows: join(rows, "\t", cell=decimal_comma),
    "decimal commas and spaces": lambda rows: join(rows, "  ", cell=decimal_comma),
    "quoted decimal commas": lambda rows: join(rows, cell=lambda c: quoted(decimal_comma(c))),
    "thousands points": lambda rows: join(rows, ";", cell=grouped(".", ",")),
    "thousands commas": lambda rows: join(rows, "\t", cell=grouped(",", ".")),
    "thousands spaces": lambda rows: join(rows, ";", cell=grouped("\N{NO-BREAK SPACE}", ",")),
    "minus signs": lambda rows: join(rows).replace("-", "\N{MINUS SIGN}"),
    "CRLF": lambda rows: join(rows, end="\r\n"),
    "CR": lambda rows: join(rows, end="\r"),
    "no last line end": lambda rows: join(rows).rstrip(),
    "BOM": lambda rows: "\N{BYTE ORDER MARK}" + join(rows),
    "empty rows": lambda rows: "\n" + join(rows, end="\n\n"),
    "rows of spaces": lambda rows: join(rows, end="\n  \n"),
    "rows of separators": lambda rows: join(rows, end="\n,,,\n") + ",,,\n" * 100,
    "separator at the end": lambda rows: join(rows, end=",\n"),
    "separator at some ends": lambda rows: join(rows[:5], end=",\n") + join(rows[5:]),
    "empty first column": lambda rows: join([["", *row] for row in rows]),
    "title": lambda rows: "Pets of the street\n" + join(rows),
    "title with a year": lambda rows: "Survey, May 2020\n\n" + join(rows, ";", cell=decimal_comma),
    "title in a sheet": lambda rows: "Pets,,,\n,,,\n" + join(rows),
    "title above spaces": lambda rows: "Pets\n\n" + join(rows, "  "),
    "totals": lambda rows: join([*rows, ["Total", *["9"] * (len(rows[0]) - 2), ""]]),
    "accounting": lambda rows: join(rows, cell=lambda c: f"({c[1:]})" if c[0] == "-" else c),
    "dollars": lambda rows: join(rows, cell=lambda c: f'"${float(c):,}"' if "." in c else c),
    "hint for Excel": lambda rows: "sep=;\n" + join(rows, ";"),
}


@pytest.mark.parametrize("header", [[], [HEADER]], ids=["bare", "header"])
@pytest.mark.parametrize("form", FORMS)
def test_file_form(save, form, header):
    save("t.csv", FORMS[form](header + ROWS))
    dataset = assert_reads_as(ROWS, "t.csv")
    names = (
        HEADER if header else [f"column {n + (form == 'empty first column')}" for n in (1, 2, 3, 4)]
    )
    assert [*dataset.features, dataset.label] == names


@settings(max_examples=150)
@given(
    form=st.sampled_from(list(FORMS)),
    labels=st.sampled_from([("a", "b"), ("0", "1"), ("type 1", "type 2"), ("it's", "N/A")]),
    n_rows=st.sampled_from([2, 3, 9, 250]),
    first=st.integers(0, 1),
    has_header=st.booleans(),
    seed=st.integers(0, 99),
)
def test_forms_at_other_sizes(tmp_path_factory, form, labels, n_rows, first, has_header, seed):
    rows = [row[first:] for row in pets(labels, n_rows, seed)]
    path = tmp_path_factory.getbasetemp() / "forms.csv"
    path.write_bytes(FORMS[form]([HEADER[first:]] * has_header + rows).encode())
    assert_reads_as(rows, path)


@pytest.mark.parametrize("header", ["", "x1 x2 x3 kind\n"])
def test_single_spaces_leave_a_label_of_two_words_whole(save, header):
    save("t.csv", header + join(ROWS, " "))
    assert_reads_as(ROWS, "t.csv")


def test_export_details_above_the_header(save):
    save("t.csv", "Exported,Monday\nRows,30\n\n" + join([HEADER, *ROWS]))
    assert "title skipped up to line 2" in assert_reads_as(ROWS, "t.csv").sources[0]


def test_labels_stay_as_typed(save):
    rows = pets(["NA", "007", "7", "null", "1.0", "True", "#1", 'a "b"', "c, d", "two\nlines"])
    save("t.csv", join(rows, cell=lambda cell: quoted(cell.replace('"', '""'))))
    assert_reads_as(rows, "t.csv")


def test_one_label_stored_in_two_ways_is_one_class(save):
    rows = pets(["café noir", "thé"])
    other = unicodedata.normalize("NFD", join(rows[9:])).replace(" ", "\N{NO-BREAK SPACE}")
    save("t.csv", join(rows[:9]) + other)
    assert_reads_as(rows, "t.csv")


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_other_encodings_must_be_named(knnfast, save, encoding):
    rows = pets(["喜欢", "不喜欢"])
    save("t.csv", join(rows), encoding)
    assert "pass --encoding" in knnfast.error("evaluate t.csv")
    assert_reads_as(rows, "t.csv", "--encoding", encoding)


def with_line(number, text, rows=(HEADER, *ROWS)):
    return join(rows[: number - 1]) + text + "\n" + join(rows[number - 1 :])


FAULTS = {
    "slip": (with_line(5, "1,2,14oo,cat"), "line 5, column 3 (ice): '14oo' is not a number"),
    "two currencies": (with_line(5, "$1,2,3,cat\n€1,2,3,cat"), "line 6, column 1 (miles): '€1'"),
    "infinity": (with_line(5, "1,2,inf,cat"), "line 5, column 3 (ice): 'inf' is not a finite"),
    "units": (with_line(2, "km,h,l,text"), "line 2, column 1 (miles): 'km' is not a number; if"),
    "too large": (with_line(5, "1e999,2,3,cat"), "line 5, column 1 (miles): '1e999' is not a fin"),
    "short row": (with_line(5, "1,2,cat"), "line 5, column 4: split at commas"),
    "long row": (with_line(5, "1,2,3,4,cat"), "line 5, column 5: split at commas"),
    "short first row": (with_line(1, "1,cat", ROWS), "line 1, column 3: split at commas"),
    "short row below header": (with_line(2, "1,cat"), "line 2, column 3: split at commas"),
    "long last row": (CLEAN + "1,2,3,4,cat\n", "line 31, column 5: split at commas"),
    "word in first row": (with_line(1, "x,2,3,cat", ROWS), "line 1, column 1: 'x' is not a"),
    "words below header": (with_line(2, "x,x,x,cat"), "line 2, column 1 (miles): 'x' is not a"),
    "word as the one feature": ("?,a\n1,a\n2,b\n", "line 1, column 1: '?, a' could be"),
    "missing values in first row": (
        "?,n/a,,cat\n" + CLEAN,
        "line 1, column 1: '?, n/a, , cat' cou",
    ),
    "missing values of a lone class": ("NA,-,#N/A,ox\n" + CLEAN, "line 1, column 1: 'NA, -, #N/A"),
    "huge integer": (with_line(5, f"1,{2**53 + 1},3,cat"), "line 5, column 2 (play time): '9007"),
    "huge grouped integer": (with_line(5, f'"{-(2**60) - 1:,}.0",2,3,cat'), "line 5, column 1 (mi"),
    "footer": (CLEAN + "Total\n", "line 31, column 2: split at commas"),
    "open quote": (with_line(5, '1,2,3,"cat'), "line 5, column 4: a quote opens"),
    "after blank lines": ("Pets\n\n" + CLEAN + "\n \n1,x,3,cat\n", "line 35, column 2: 'x'"),
    "after a cell of two lines": (CLEAN + '1,2,3,"a\nb"\n1,x,3,cat\n', "line 33, column 2: 'x'"),
    "far down": (CLEAN * 100 + "1,x,3,cat\n", "line 3001, column 2: 'x'"),
    "two decimal marks": (join(ROWS, ";") + "1;2,5;3;cat\n", "line 31, column 2: '2,5' does not"),
    "point far below decimal commas": (
        join(ROWS * 20, ";", cell=decimal_comma) + "1;2.5;3;cat\n",
        "line 601, column 2: '2.5' does not fit",
    ),
    "short header": ("a,b,c\n" + CLEAN, "line 1, column 4: this header has 3 cells"),
    "header alone": (join([HEADER]), "line 1: there is a header, but there are no rows"),
    "one column": ("1\n2\n3\n", "line 1: a feature and a label take 2 columns"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_is_placed(knnfast, save, fault):
    text, expected = FAULTS[fault]
    save("t.csv", text)
    assert knnfast.error("evaluate t.csv").startswith(f"t.csv, {expected}")


AMBIGUOUS = {
    "comma": ("1,250\ta\n2,500\tb\n", "--decimal ,", [["1.25", "a"], ["2.5", "b"]]),
    "thousands comma": ("1,250\ta\n950\tb\n", "--decimal .", [["1250", "a"], ["950", "b"]]),
    "thousands point": ("1.250;a\n950;b\n", "--decimal ,", [["1250", "a"], ["950", "b"]]),
    "late thousands": (
        "1.250;a\n" * 2000 + "950;b\n",
        "--decimal ,",
        [["1250", "a"]] * 2000 + [["950", "b"]],
    ),
    "late point": (
        "950;b\n" * 2000 + "1.250;a\n",
        "--decimal ,",
        [["950", "b"]] * 2000 + [["1250", "a"]],
    ),
    "numbers as names": ("400.5,410.5,420.5,kind\n" + CLEAN, "--header", ROWS),
    "places as names": ("0,1,2,3\n" + CLEAN, "--header", ROWS),
    "lone first class": ("1,2,3,ox\n" + CLEAN, "--no-header", [["1", "2", "3", "ox"], *ROWS]),
    "number above the table": ("30,3\n" + CLEAN, "--skip 1", ROWS),
    "colons": (join(pets("ab"), ":"), "--sep :", pets("ab")),
}


@pytest.mark.parametrize("case", AMBIGUOUS)
def test_message_names_the_option_that_settles_it(knnfast, save, case):
    text, option, rows = AMBIGUOUS[case]
    save("t.csv", text)
    message = knnfast.error("evaluate t.csv")
    assert message.startswith("t.csv, line ")
    assert option.split()[0] in message
    assert_reads_as(rows, "t.csv", *option.split())


def test_huge_numbers_that_are_exact_or_not_integers_are_read(save):
    rows = [[str(2**60), "1e30", "a"], [str(-(2**53)), "1.2345678901234567891e19", "b"]]
    save("t.csv", join(rows))
    assert_reads_as(rows, "t.csv")


@pytest.mark.parametrize("names", ["Na,Nd,#,kind", "na,k,mg,kind"])
def test_names_that_resemble_missing_values(save, names):
    save("t.csv", f"{names}\n{CLEAN}")
    assert assert_reads_as(ROWS, "t.csv").label == "kind"


def test_gzip(knnfast):
    packed = gzip.compress(CLEAN.encode())
    Path("t.csv.gz").write_bytes(packed)
    assert_reads_as(ROWS, "t.csv.gz")
    for damaged in packed[:-20], CLEAN.encode():
        Path("t.csv.gz").write_bytes(damaged)
        assert knnfast.error("evaluate t.csv.gz").startswith("t.csv.gz: this is damaged")


def test_unreadable_files(knnfast, save):
    save("t.csv", "\n\n")
    assert knnfast.error("evaluate t.csv") == "t.csv: there are no rows"
    assert knnfast.error("evaluate gone.csv").startswith("gone.csv: No such file")
    assert "not a known text encoding" in knnfast.error("evaluate t.csv --encoding elvish")


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*'1,,;\t \n\n".a\0', "2.5", "1,2,a\n", "3 4 b\n"]), max_size=25))
def test_any_text_is_read_or_refused_by_name(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes("".join(pieces).encode())
    options = parse(["evaluate", str(path)])
    try:
        dataset, source = read_training(path, options, Searching())
        outcome = len(dataset.data) == len(source.roles.table) > 0
    except ValueError as error:
        outcome = str(error).startswith(str(path))
    assert outcome
