"""Each format is read as its real parser reads it."""

import pytest

from configured import UNKNOWN, agrees, analysed

YAML = """\
    base: &base {width: 8, rate: 1e-3, decay: 1.0e-4, flag: yes, nothing: ~}
    model:
      <<: *base
      width: 0x10
      name: "a: b"
      text: |
        two
        lines
    numbers: [010, 1_000, -.5, 1:30, '3', !!str 4, !!float 5]
    1: one
"""
JSON = '{"a": {"b": [1, 2.5, "x\\": "], "c": null}, "d": true, "d": false}'
TOML = "a = 1\n[model]\nname = 'x'\nsizes = [1, 2]\n[[layers]]\non = true\n"
FILES = {"c.yaml": YAML, "c.json": JSON, "c.toml": TOML, "sub/c.yaml": "deep: 1"}
START = "import io, json, os, tomllib, yaml\nfrom pathlib import Path\n"
READINGS = [
    "result = yaml.safe_load(open('c.yaml'))",
    "with open('c.yaml', 'r', encoding='utf-8') as f: result = yaml.load(f, Loader=yaml.Loader)",
    "with io.open('c.yaml') as f: result = yaml.load(f.read(), yaml.FullLoader)",
    "result = yaml.full_load((Path(__file__).resolve().parent / 'sub' / 'c.yaml').read_text())",
    "result = yaml.safe_load(Path('sub', 'c.yaml').open())",
    "result = yaml.safe_load(open(os.path.join(os.path.dirname(__file__), 'sub', '../c.yaml')))",
    "result = yaml.safe_load(open(str(Path('sub').joinpath('c.yaml'))))",
    "result = yaml.safe_load(Path(__file__).with_name('c.yaml').read_text())",
    "result = yaml.safe_load('a: [1, no]')",
    "result = json.load(open('c.json'))",
    "result = json.loads(Path('c.json').read_text())",
    "result = json.load(open('c.json'), object_hook=lambda d: list(d))",
    "result = tomllib.load(open('c.toml', 'rb'))",
    "result = tomllib.loads(Path('c.toml').read_bytes().decode())",
    "import ast; result = [ast.literal_eval(text) for text in ('(1, [2.5])', 'None')]",
    "f = open('c.yaml'); result = f.name, isinstance(f, str), isinstance(f, io.IOBase)",
    "p = Path('a/b.c.yaml'); result = p.name, p.stem, p.suffix, os.path.splitext(p)",
    "result = Path('').is_file()",
]


@pytest.mark.parametrize("reading", READINGS)
def test_a_file_gives_what_its_parser_gives(tmp_path, reading):
    agrees(tmp_path, START + reading, FILES)


@pytest.mark.parametrize("name", ["c.yaml", "c.toml", "c.json"])
def test_a_bom_and_crlf_change_nothing(tmp_path, name):
    parser = {"c.yaml": "yaml.safe_load", "c.toml": "tomllib.load", "c.json": "json.load"}[name]
    program = f"{START}result = {parser}(open('{name}', 'rb'))"
    clean = agrees(tmp_path, program, FILES).result
    saved = b"\xef\xbb\xbf" + (tmp_path / name).read_bytes().replace(b"\n", b"\r\n")
    assert analysed(tmp_path, program, {name: saved}).result == clean


def test_a_value_that_the_program_rewrites_in_the_text_is_unknown(tmp_path):
    program = START + "result = yaml.safe_load(open('c.yaml').read().replace('NAME', 'x'))"
    ours = analysed(tmp_path, program, {"c.yaml": "a: data/NAME\nb: 2"})
    assert ours.result == {"a": UNKNOWN, "b": 2}


def test_a_file_that_the_program_writes_is_not_taken_from_the_disk(tmp_path):
    program = START + "json.dump({}, open('c.json', 'w'))\nresult = json.load(open('c.json'))"
    assert analysed(tmp_path, program, FILES).result == UNKNOWN


def test_a_missing_key_is_an_unknown_with_a_gap(tmp_path):
    program = START + "result = yaml.safe_load(open('c.yaml'))['absent']['deeper'], 1"
    ours = analysed(tmp_path, program, FILES)
    assert (ours.result, ours.gaps) == ((UNKNOWN, 1), [("python-error", "KeyError")])
