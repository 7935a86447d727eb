import csv
import io
import json
from pathlib import Path

import pytest

from knnfast.cli import main


class Command:
    """Runs ``knnfast`` in this process. Arguments are given as one string, or as several."""

    def __init__(self, capsys):
        self.capsys = capsys

    def run(self, line, *more):
        status = main([*line.split(), *map(str, more)])
        self.out, self.err = self.capsys.readouterr()
        return status

    def text(self, *arguments):
        assert self.run(*arguments) == 0, self.err
        return self.out

    def json(self, *arguments):
        return json.loads(self.text(*arguments, "--json"))

    def rows(self, *arguments):
        return list(csv.DictReader(io.StringIO(self.text(*arguments))))

    def error(self, *arguments):
        assert self.run(*arguments) == 2
        assert self.out == ""
        [line] = self.err.splitlines()
        return line.removeprefix("knnfast: error: ")


@pytest.fixture
def knnfast(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)


@pytest.fixture
def save(knnfast):
    def write(name, text, encoding="utf-8"):
        Path(name).write_bytes(text.encode(encoding))

    return write
