"""How people write numbers, as patterns that both Python and Arrow understand."""

import math
import re

OTHER_MARK = {".": ",", ",": "."}
MINUS = "\N{MINUS SIGN}"
GROUPING = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"


def number_pattern(decimal: str) -> str:
    """A number with this decimal mark, whose thousands may be set off by the other mark."""
    grouped = f"[1-9][0-9]{{0,2}}(?:[{OTHER_MARK[decimal]}{GROUPING}][0-9]{{3}})+"
    digits = f"(?:(?:[0-9]+|{grouped})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return f"[-+{MINUS}]?{digits}(?:[eE][-+]?[0-9]+)?"


_NUMBER = re.compile(f"{number_pattern('.')}|{number_pattern(',')}")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


# Nothing, marks such as ? or --, a spreadsheet's error, or a word for no finite value.
_MISSING = re.compile(
    r"\W*(?:(?i:n[./]?[ad]|nan|nat|null|nil|none|missing|unknown|inf|infinity)(?<!Na)(?<!Nd)\W*)?"
    r"|#[A-Z/0]+[!?]"
)


def is_missing(cell: str) -> bool:
    """Whether a cell stands for no value. Na and Nd are elements, and so name columns."""
    return _MISSING.fullmatch(cell) is not None


def rough_value(cell: str) -> float:
    """The number that a name or a label spells, or NaN. It serves only to put them in order."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan
