"""How people write numbers, times and holes, as patterns that both Python and Arrow understand."""

import math
import re

OTHER_MARK = {".": ",", ",": "."}
MINUS, UNIT = "\N{MINUS SIGN}", "[$€£¥₹%]"
GROUPING = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"


def number_pattern(decimal: str) -> str:
    """A number with this decimal mark, whose thousands may be set off by the other mark."""
    grouped = f"[1-9][0-9]{{0,2}}(?:[{OTHER_MARK[decimal]}{GROUPING}][0-9]{{3}})+"
    digits = f"(?:(?:[0-9]+|{grouped})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return f"[-+{MINUS}]?{digits}(?:[eE][-+]?[0-9]+)?"


NUMBER = f"^(?:{number_pattern('.')}|{number_pattern(',')})$"
AMOUNT = rf"^[-(]?(?:{UNIT} ?)?{NUMBER[1:-1]}(?:\s?{UNIT})?[-)]?$"  # such as ($1,200)
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?(?:[-/.]\d\d|[-/])\d\d|{_MONTH} \d\d?,? \d{{4}}"
)
TIME = rf"^(?:{_DATE}|\d\d?[- ]{_MONTH}[- ]\d{{2,4}})(?:[ T]+\d\d?:.*)?$|^[012]?\d:\d\d[:.\d APM]*$"
# Na is an element, and so names a column.
MISSING = r"^(?:|\?|NA|na|<NA>|(?i:n[./]a\.?|nan|null)|NaT)$"
NO_NUMBER = rf"{MISSING}|^(?:None|[-.]+|#[A-Z/0]+[!?]?)$"  # each of these could be a category


def is_number(cell: str) -> bool:
    return re.match(NUMBER, cell) is not None


def rough_value(cell: str) -> float:
    """The number that a name or a label spells, or NaN. It serves only to put them in order."""
    return float(cell.replace(",", ".")) if re.fullmatch(r"[-+]?\d*[.,]?\d+", cell) else math.nan
