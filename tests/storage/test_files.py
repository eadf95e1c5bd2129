import csv
import errno
import io
import os
import sys

import pandas as pd
import pytest

from wmprobe import storage
from wmprobe.cli.main import main
from wmprobe.errors import UserError


def test_a_full_disk_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    storage.write_atomic(tmp_path / "file", "old")

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UserError, match="No space left"):
        storage.write_atomic(tmp_path / "file", "new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]


def test_no_cell_becomes_a_formula(tmp_path):
    texts = ["=1+1", "+x", "-x", "@SUM(A1)", " =1", "\t=1", "\r=1", "-1+cmd|x"]
    plain = ["-3", "a=b", "007", "a\r=1"]
    table = pd.DataFrame({"=head": texts + plain, "number": -1.5})
    storage.write_csv(tmp_path / "out.csv", table)
    with (tmp_path / "out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=head", "number"]
    assert rows == [[cell, "-1.5"] for cell in [*("'" + text for text in texts), *plain]]


def test_a_newer_format_says_so(tmp_path):
    storage.write_versioned(tmp_path / "x.json", "thing", 2, {"a": 1})
    assert storage.read_versioned(tmp_path / "x.json", "thing", 2)["a"] == 1
    with pytest.raises(UserError, match=r"newer.*Upgrade"):
        storage.read_versioned(tmp_path / "x.json", "thing", 1)
    with pytest.raises(UserError, match="not a wmprobe other file"):
        storage.read_versioned(tmp_path / "x.json", "other", 2)


def test_one_run_holds_a_folder(tmp_path):
    first, second = (storage.OutputFolder(tmp_path, "study") for _ in range(2))
    with first.held(), pytest.raises(UserError, match="in use"):
        second.held().__enter__()
    with second.held() as own:
        assert own.folder == tmp_path


def test_a_users_folder_is_refused_untouched(tmp_path):
    (tmp_path / "notes.partial").write_text("mine")
    with pytest.raises(UserError, match="already exists"):
        storage.OutputFolder(tmp_path, "checkpoint")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.partial"]


def test_a_name_that_stdout_cannot_encode_is_printed_with_escapes(tmp_path, monkeypatch):
    (tmp_path / "Łódź.csv").write_text("source,target\na,b\nb,c\n")
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    with pytest.raises(SystemExit) as stop:
        main(["graph", str(tmp_path / "Łódź.csv")])
    stream.seek(0)
    assert not stop.value.code and "\\u0141ód\\u017a" in stream.read()
