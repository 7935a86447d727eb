"""What separates a file's cells. CleverCSV detects it; runs of spaces are rewritten as tabs."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from knnfast.cli._reading.spelling import is_number

NAMES = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_NUMBER = r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?"
_SEPARATING_COMMA = re.compile(r'[\d"],\D|\D,[-\d"]|[.,:]\d+,|,\d+\.')  # not 1,5 or Rome, Italy
_NUMBER_AND_ONE_SPACE = re.compile(rf"(?:^|\s){_NUMBER} \S")
_WORDS_AFTER_NUMBERS = re.compile(rf"(?m)((?:^|\t){_NUMBER}\t)([^\W\d].*\t.*)")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def n_filled(self) -> int:
        return sum(map(bool, self.cells))

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class Dialect(NamedTuple):
    name: str
    separator: str = "\t"
    gap: str | None = None  # the fewest spaces that stand for a separator
    joins_last_words: bool = False

    def tidy(self, text: str) -> str:
        """Remove the padding that a CSV parser would misread. Lines keep their numbers."""
        if self.gap is None:
            padding = f'(?m)(^|{re.escape(self.separator)}) +(?="[^"])'
            return re.sub(padding, r"\1", text) if ' "' in text else text
        pieces = text.split('"')
        pieces[::2] = (_close_gaps(unquoted, self.gap) for unquoted in pieces[::2])
        text = '"'.join(pieces).strip("\t ")
        if self.joins_last_words:
            text = _WORDS_AFTER_NUMBERS.sub(lambda m: m[1] + m[2].replace("\t", " "), text)
        return text

    def rows(self, text: str, first_line: int = 1, **quoting: Any) -> Iterator[Row]:
        """The rows that are not blank."""
        csv.field_size_limit(max(len(text), csv.field_size_limit()))  # a quote may be left open
        reader = csv.reader(split_lines(self.tidy(text)), delimiter=self.separator, **quoting)
        line = first_line
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield Row(line, stripped)
            line = first_line + reader.line_num


WIDE_GAPS = Dialect("runs of spaces", gap="  ")
ANY_GAP = Dialect("spaces", gap=" ")
ANY_GAP_BUT_IN_LABEL = ANY_GAP._replace(joins_last_words=True)  # 1.5 2 big dog


def _close_gaps(text: str, gap: str) -> str:
    """Several times quicker than a regular expression."""
    text = text.replace(gap, "\t").replace("\t ", "\t").replace("\n ", "\n")
    while "\t\t" in text:
        text = text.replace("\t\t", "\t")
    return text.replace("\n\t", "\n").replace("\t\n", "\n")


def split_lines(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(r".*\n|.+", text))


def usual_width(rows: list[Row]) -> int:
    """The commonest number of cells among the rows with numbers; the largest, on a tie."""
    with_numbers = [row for row in rows if any(map(is_number, row.cells))]
    is_numeric = 3 * len(with_numbers) >= len(rows)
    counts = Counter(len(row.cells) for row in (with_numbers if is_numeric else rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def find_dialect(sample: str, separator: str | None) -> Dialect:
    lines = [line.strip(" ") for line in sample.split("\n") if re.search(r"\w", line)]
    data = lines[len(lines) // 2 :]  # well below any title
    separator = separator or _detect_separator(data)
    if separator != " ":
        return Dialect(NAMES.get(separator, repr(separator)), separator)

    def count_even_rows(dialect: Dialect) -> int:
        rows = list(dialect.rows(sample))
        return [len(row.cells) for row in rows].count(usual_width(rows))

    dialects = [WIDE_GAPS, ANY_GAP, ANY_GAP_BUT_IN_LABEL]
    if any(map(_NUMBER_AND_ONE_SPACE.search, data)) or not any("  " in line for line in data):
        dialects.remove(WIDE_GAPS)
    return max(dialects, key=count_even_rows)


def _detect_separator(lines: list[str]) -> str:
    # The detector would count each space of the padding as a cell, and it fails on a NUL.
    lines = [re.sub(r" *([\t;|,]) *| +|\0", lambda m: m[1] or " ", line) for line in lines]
    bare = [re.sub('"[^"]*"', "q", line) for line in lines]
    likely = [mark for mark in NAMES if 2 * sum(mark in line for line in bare) > len(lines)]
    is_prose = likely == [",", " "] and not re.search(r"\d \S+ |\d,\d", "\n".join(bare))
    data = "\n".join(lines)
    if len(likely) > 1 and "," in likely and not (is_prose or _SEPARATING_COMMA.search(data)):
        likely.remove(",")
    likely = [mark for mark in likely if mark != " "] or likely
    if len(likely) < 2:
        return likely[0] if likely else ","
    import clevercsv  # which takes as long as parsing a million rows

    detected = clevercsv.Detector().detect(data, likely, method="consistency")
    return (detected and detected.delimiter) or likely[0]
