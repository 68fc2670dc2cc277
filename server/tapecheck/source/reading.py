"""Scripts and notebooks on disk: bytes to text, and edited text back to the same kind of bytes."""

from __future__ import annotations

import codecs
import stat
import tokenize
from bisect import bisect_right
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tapecheck.source import notebook
from tapecheck.source.replacing import CHANGED, Replacement, Unwritable, cause_of, replace_together
from tapecheck.source.text import Edit, SourceText

MAX_CODE_SIZE = 1_000_000  # bytes of a script; characters of a notebook's code cells
MAX_NOTEBOOK_SIZE = 200_000_000  # bytes, outputs included
CODE_TOO_LARGE = f"its code is larger than the limit of {MAX_CODE_SIZE // 1_000_000} MB"
NOTEBOOK_TOO_LARGE = (
    f"it is larger than the limit of {MAX_NOTEBOOK_SIZE // 1_000_000} MB: clear its outputs"
)


class Unreadable(Exception):
    """`cause` is one line, and does not repeat the path."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def size_limit(path: Path) -> int:
    return MAX_NOTEBOOK_SIZE if is_notebook(path) else MAX_CODE_SIZE


def read(path: Path) -> SourceText:
    return decode(path, _read_bytes(path))


def decode(path: Path, data: bytes) -> SourceText:
    """The program in `data`, which is the content of a file called `path`."""
    _refuse_large(path, len(data))
    try:
        text = data.decode(_encoding(path, data))
    except UnicodeDecodeError as error:
        line = len(error.object[: error.start + 1].splitlines())
        cure = "" if is_notebook(path) else ", or declare its encoding in a `# coding:` line"
        raise Unreadable(
            f"line {line} is not valid {error.encoding}: save the file as UTF-8{cure}"
        ) from None
    except (SyntaxError, LookupError, ValueError) as error:
        cause = str(error).partition(";")[0]
        raise Unreadable(f"cannot be decoded ({cause}): save the file as UTF-8") from None
    if not is_notebook(path):
        return SourceText(path, text)
    try:
        cells = notebook.code_cells(text)
    except notebook.NotANotebook as error:
        raise Unreadable(f"not a notebook: {error}") from None
    counts = {cell.number: cell.execution_count for cell in cells}
    source = SourceText.of_cells(path, [(cell.number, cell.code) for cell in cells], counts)
    if len(source.text) > MAX_CODE_SIZE:
        raise Unreadable(CODE_TOO_LARGE)
    return source


def encode(source: SourceText, original: bytes) -> bytes:
    """`original`, from which `source` was decoded, with the edits since. Raises `Unwritable`."""
    encoding = _encoding(source.path, original)
    try:
        if source.cells is not None:
            code = {cell.number: source.text[cell.start : cell.end] for cell in source.cells}
            return notebook.with_code(original.decode(encoding), code).encode(encoding)
        # Some encodings have two spellings for a character, so only the new text is encoded.
        data = original
        for edits in source.history:
            data = _spliced(data, edits, encoding)
        if data.decode(encoding) != source.text:  # an edit met an encoding's shift sequence
            raise UnicodeError
    except UnicodeError:
        raise Unwritable(source.path, f"the fix cannot be encoded in {encoding}") from None
    return data


def _spliced(data: bytes, edits: Sequence[Edit], encoding: str) -> bytes:
    without_bom = encoding.removesuffix("-sig")
    pieces, copied = [], 0
    for edit in edits:
        start = _byte_offset(data, edit.start, encoding)
        end = _byte_offset(data, edit.end, encoding)
        pieces += [data[copied:start], _spelt_like(edit.new_text, data[start:end], without_bom)]
        copied = end
    return b"".join(pieces) + data[copied:]


def _spelt_like(text: str, replaced: bytes, encoding: str) -> bytes:
    """An edit that indents a line repeats its text, which keeps the bytes that it had."""
    old = replaced.decode(encoding, errors="ignore")
    if old.isascii() or old.encode(encoding) == replaced:
        return text.encode(encoding)
    from difflib import SequenceMatcher  # seldom needed

    at = partial(_byte_offset, replaced, encoding=encoding)
    return b"".join(
        replaced[at(start) : at(end)] if tag == "equal" else text[first:last].encode(encoding)
        for tag, start, end, first, last in SequenceMatcher(None, old, text, False).get_opcodes()
    )


def _byte_offset(data: bytes, offset: int, encoding: str) -> int:
    """Where the character at `offset` starts."""
    decoder = codecs.getincrementaldecoder(encoding)()

    def characters_in(length: int) -> int:
        decoder.reset()
        return len(decoder.decode(data[:length]))

    longest = bisect_right(range(len(data) + 1), offset, key=characters_in) - 1
    characters_in(longest)
    unfinished_character, _ = decoder.getstate()
    return longest - len(unfinished_character)


def replacement(source: SourceText) -> Replacement:
    """For the file that an edited text was read from. Raises `Unwritable` if its code changed."""
    try:
        old = _read_bytes(source.path)
        is_unchanged = decode(source.path, old).has_code_of(source.unedited or source)
    except Unreadable as error:
        raise Unwritable(source.path, f"{CHANGED} ({error.cause})") from None
    if not is_unchanged:
        raise Unwritable(source.path, CHANGED)
    return Replacement(source.path, old, encode(source, old))


def write(*sources: SourceText) -> None:
    """Save edited texts over their files, all of them or none. Raises `Unwritable`."""
    replace_together([replacement(source) for source in sources])


def _encoding(path: Path, data: bytes) -> str:
    return tokenize.detect_encoding(iter(_declaring_lines(path, data)).__next__)[0]


def _declaring_lines(path: Path, data: bytes) -> list[bytes]:
    """What may declare an encoding: a BOM, and in a script the comments of the first two lines."""
    bom = b"\xef\xbb\xbf" if data.startswith(b"\xef\xbb\xbf") else b""
    if is_notebook(path):
        return [bom]
    # `tokenize` wants these lines in UTF-8, where Python lets them be in the declared encoding.
    lines = data[:4096].splitlines(keepends=True)[:2] or [b""]
    first, *rest = (line.decode("ascii", "ignore").encode() for line in lines)
    return [bom + first, *rest]


def _read_bytes(path: Path) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
            raise Unreadable("not a regular file")
        _refuse_large(path, status.st_size)
        return path.read_bytes()
    except OSError as error:
        raise Unreadable(cause_of(error)) from None
    except ValueError:
        raise Unreadable("not a valid path") from None


def _refuse_large(path: Path, size: int) -> None:
    if size > size_limit(path):
        raise Unreadable(NOTEBOOK_TOO_LARGE if is_notebook(path) else CODE_TOO_LARGE)
