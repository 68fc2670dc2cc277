import os
import stat
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tapecheck.source import reading
from tapecheck.source.reading import Unreadable, decode, encode, read, write
from tapecheck.source.replacing import Unwritable
from tapecheck.source.text import Edit


def replaced(source, old, new):
    start = source.text.index(old)
    return source.edited([Edit(source.path, start, start + len(old), new)])


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("损失 = old\n", "utf-8"),
        ("损失 = old\r\nb = 2\r\n", "utf-8-sig"),
        ("a = 1\rb = old\r", "utf-8"),
        ("a = 1\r\n\x0cb = old\nc = '\u2028'", "utf-8"),
        ("old = 1\n", "utf-8-sig"),
        ("# coding: iso2022_jp\n損失 = old + 損失\n", "iso2022_jp"),
        ("# coding: gbk\n损失 = old\n", "gbk"),
        ("# 训练脚本\r\n# -*- coding: gbk -*- 中文\r\n损失 = old\r\n", "gbk"),
        ("#!/usr/bin/env python\r# coding=latin-1\ré = old\r", "latin-1"),
    ],
)
def test_a_script_is_written_as_it_was_saved(tmp_path, text, encoding):
    path = tmp_path / "train.py"
    path.write_bytes(text.encode(encoding))
    source = read(path)
    assert source.text == text
    write(replaced(source, "old", "new"))
    assert path.read_bytes() == text.replace("old", "new").encode(encoding)


# Python reads both spellings of a character, and writes only one. A second byte can be ASCII.
CP932 = st.sampled_from([b"\xfb\xfc", b"\xee\xe0", b"\x87\x90", b"\x95\x5c", b"\xb1", b"a", b"\r"])


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(CP932, max_size=12), st.data())
def test_bytes_outside_the_edits_stay_as_they_were(characters, data):
    header = [bytes([byte]) for byte in b"# coding: cp932\n"]
    expected = header + characters
    original = b"".join(expected)
    source = decode(Path("/a.py"), original)
    for _ in range(data.draw(st.integers(1, 3))):
        offsets = st.lists(st.integers(len(header), len(expected)), min_size=4, max_size=4)
        first, second, third, fourth = sorted(data.draw(offsets))
        new = data.draw(st.text("x損", max_size=2))
        edits = [Edit(source.path, third, fourth, new), Edit(source.path, first, second, new)]
        for edit in edits:
            expected[edit.start : edit.end] = [character.encode("cp932") for character in new]
        source = source.edited(edits)
    assert encode(source, original) == b"".join(expected)


def test_an_edit_that_would_garble_its_neighbours_is_refused():
    original = "# coding: iso2022_jp\n損失 = 1\n".encode("iso2022_jp")
    with pytest.raises(Unwritable, match="cannot be encoded in iso2022_jp"):
        encode(replaced(decode(Path("/a.py"), original), "損", "x"), original)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.py", "a = 1\nb = 2\n# 损失\n".encode("gbk"), "line 3 is not valid utf-8"),
        ("a.py", "a = 1\n".encode("utf-16"), "line 1 is not valid utf-8"),
        ("a.py", b"# coding: klingon\n", "unknown encoding: klingon"),
        ("a.py", b"# coding: hex\n", "not a text encoding"),
        ("a.py", b"#" * (reading.MAX_CODE_SIZE + 1), "limit of 1 MB"),
        ("a.ipynb", b"", "not a notebook: the file is empty"),
        ("a.ipynb", b"{", "not a notebook: invalid JSON at line 1"),
        ("a.ipynb", b"[" * 200_000, "nested too deeply"),
        ("a.ipynb", b"[]", "no list of cells"),
        ("a.ipynb", b'{"worksheets": []}', "format 3"),
        ("a.ipynb", b'{"cells": [3]}', "cell 1 has no type"),
        ("a.ipynb", b'{"cells": [{"cell_type": "code", "source": [1]}]}', "cell 1 is not text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_gets_one_line(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(Unreadable, match=cause) as caught:
        read(tmp_path / name)
    assert "\n" not in caught.value.cause


def test_what_is_no_file_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe.py")
    (tmp_path / "loop.py").symlink_to("loop.py")
    for name, cause in [("pipe.py", "regular"), ("loop.py", "links"), ("gone.py", "no such file")]:
        with pytest.raises(Unreadable, match=cause):
            read(tmp_path / name)


def test_writing_keeps_links_and_permissions(tmp_path):
    target, link = tmp_path / "real.py", tmp_path / "link.py"
    target.write_text("old\n")
    target.chmod(0o751)
    os.utime(target, (0, 0))
    link.symlink_to(target)
    write(replaced(read(link), "old", "new"))
    assert link.is_symlink()
    assert target.read_text() == "new\n"
    assert stat.S_IMODE(target.stat().st_mode) == 0o751
    assert target.stat().st_mtime > 0  # or Python could go on using its cached bytecode
    assert sorted(tmp_path.iterdir()) == [link, target]


@pytest.mark.parametrize("obstacle", ["read-only", "disk full", "encode"])
def test_a_failed_write_loses_nothing(tmp_path, monkeypatch, obstacle):
    def full_disk(descriptor):
        raise OSError(28, "Disk full")

    path = tmp_path / "a.py"
    path.write_text("# coding: ascii\nold\n")
    edited = replaced(read(path), "old", "新" if obstacle == "encode" else "new")
    if obstacle == "read-only":
        path.chmod(0o444)
    if obstacle == "disk full":
        monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(Unwritable, match=obstacle):
        write(edited)
    assert path.read_text() == "# coding: ascii\nold\n"
    assert list(tmp_path.iterdir()) == [path]


def test_a_save_just_before_the_replacement_is_not_overwritten(tmp_path, monkeypatch):
    path = tmp_path / "a.py"
    path.write_text("old\n")
    monkeypatch.setattr(os, "fsync", lambda descriptor: path.write_text("the user's\n"))
    with pytest.raises(Unwritable, match="changed while"):
        write(replaced(read(path), "old", "new"))
    assert (path.read_text(), list(tmp_path.iterdir())) == ("the user's\n", [path])


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("failing_call", [1, 2, 3])
def test_several_files_are_written_all_or_none(tmp_path, monkeypatch, step, failing_call):
    paths = [tmp_path / f"{name}.py" for name in "abc"]
    for path in paths:
        path.write_text(f"old {path.stem}")
    calls, sound = [], getattr(os, step)

    def failing(*arguments):
        calls.append(arguments)
        if len(calls) == failing_call:
            raise OSError(28, "Disk full")
        sound(*arguments)

    monkeypatch.setattr(os, step, failing)
    edited = [replaced(read(path), "old", "new") for path in paths]
    with pytest.raises(Unwritable, match="disk full") as caught:
        write(*edited)
    assert caught.value.path == paths[failing_call - 1]
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == ["old a", "old b", "old c"]
    write(*edited)
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == ["new a", "new b", "new c"]
