"""The one form of a complaint about a file."""

from pathlib import Path

LONGEST_QUOTE = 40


class TableError(ValueError):
    """Says what is wrong with a file, and at which line and column."""

    def __init__(self, path: Path, problem: str, line: int = 0, column: object = None) -> None:
        place = [str(path), f"line {line}" if line else "", f"column {column}" if column else ""]
        super().__init__(f"{', '.join(filter(None, place))}: {problem}")


def quote(cell: str) -> str:
    return repr(cell if len(cell) <= LONGEST_QUOTE else cell[:LONGEST_QUOTE] + "...")
