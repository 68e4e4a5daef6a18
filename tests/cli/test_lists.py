import argparse
import json

import pytest

from warpmath import InputError
from warpmath.cli import options

from support import warpmath

LIST = "# Grüße\n91\n\n  2^4 + 1\t\n97#"


def numbers(*words):
    parser = argparse.ArgumentParser()
    options.add_numbers(parser)
    return options.numbers(parser.parse_args([*map(str, words)]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(tmp_path, encoding, newline):
    path = tmp_path / "list"
    path.write_text(LIST, encoding, newline=newline)
    assert numbers("--file", path, 15) == ["15", "91", "2^4 + 1", "97#"]
    path.write_text(f"{LIST}\n7/2\n", encoding, newline=newline)
    with pytest.raises(InputError, match=r"list, line 6: .*not exact"):
        numbers("--file", path)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "holds no number"),
        (b"# nothing\n", "holds no number"),
        (b"15\n0\n", "line 2: the number must be at least 1"),
        (b"15\n1\xff5\n", "line 2"),
        (b"PK\x03\x04\x14\x00\x00\x00", "binary data"),
    ],
)
def test_bad_lists(tmp_path, data, cause):
    (tmp_path / "list").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        numbers("--file", tmp_path / "list")


def test_a_missing_file_a_folder_and_no_input(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*absent: No such file"):
        numbers("--file", tmp_path / "absent")
    with pytest.raises(InputError, match="Is a directory"):
        numbers("--file", tmp_path)
    with pytest.raises(InputError, match="no number was given"):
        numbers()


def test_the_command_takes_arguments_then_each_file(tmp_path):
    (tmp_path / "list").write_text("21\n35\n")
    done = warpmath("factor", "--file", tmp_path / "list", 6, "--file", "-", "--json", stdin="8")
    assert [r["input"] for r in json.loads(done.stdout)["results"]] == ["6", "21", "35", "8"]
