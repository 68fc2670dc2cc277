"""Broken and hostile configuration files, and files that are none of the project's."""

import json
import os
import subprocess
import sys

import pytest

from command import WRITTEN, tapecheck
from configured import UNKNOWN, analysed
from tests.limits.capped import check_capped
from trees import plant

READERS = {
    "yaml": "import yaml\nresult = yaml.safe_load(open('{}'))",
    "json": "import json\nresult = json.load(open('{}'))",
    "toml": "import tomllib\nresult = tomllib.load(open('{}', 'rb'))",
    "ini": "import configparser\nc = configparser.ConfigParser()\nresult = c.read('{}')",
    "conf": "from pyhocon import ConfigFactory\nresult = ConfigFactory.parse_file('{}')",
    "yml": "from omegaconf import OmegaConf as O\nresult = O.to_container(O.load('{}'))['a9']",
}


def chain(first, each):
    return first + "".join(each.format(n=n, before=n - 1) for n in range(1, 10))


def tenfold(item):
    return f"[{', '.join([item] * 10)}]"


TOO_MANY, TOO_DEEP = "limit of 10,000 values", "limit of 32 levels"
UNREAD = {
    "broken YAML": ("yaml", lambda: "a: 1\nb: [2\nc: 3", "line 3 is not valid YAML"),
    "a tab": ("yaml", lambda: "a:\n\tb: 1", "line 2 is not valid YAML (a tab)"),
    "two documents": ("yaml", lambda: "a: 1\n---\nb: 2", "line 2 is not valid YAML"),
    "a NUL": ("yaml", lambda: "a: \0", "a character that YAML does not allow"),
    "UTF-16": ("yaml", lambda: "a: 1".encode("utf-16"), "not saved as UTF-8"),
    "50 MB": ("yaml", lambda: b"a: 1\n" * 10_000_000, "limit of 200,000 bytes"),
    "aliases": (
        "yaml",
        lambda: chain("a0: &a0 x\n", "a{n}: &a{n} " + tenfold("*a{before}") + "\n"),
        TOO_MANY,
    ),
    "merges": (
        "yaml",
        lambda: chain("a0: &a0 {k: 1}\n", "a{n}: &a{n} {{<<: " + tenfold("*a{before}") + "}}\n"),
        TOO_MANY,
    ),
    "an alias of itself": ("yaml", lambda: "&a [*a]", TOO_DEEP),
    "YAML brackets": ("yaml", lambda: "[" * 150_000, TOO_DEEP),
    "YAML blocks": ("yaml", lambda: "- " * 90_000, TOO_DEEP),
    "many values": ("yaml", lambda: f"[{'1,' * 99_000}]", TOO_MANY),
    "a long number": ("yaml", lambda: "1" + ":1" * 90_000, "is too long"),
    "a false tag": ("yaml", lambda: "!!int word", "line 1 is not a valid int"),
    "references": (
        "yml",
        lambda: chain("a0: x\n", "a{n}: " + tenfold('"${{a{before}}}"') + "\n"),
        "expands past the limit",
    ),
    "a cycle of references": ("yml", lambda: "a9: ${b}\nb: {c: '${a9}'}", "refers to itself"),
    "broken JSON": ("json", lambda: '{\n"a": 1,,}', "line 2 is not valid JSON"),
    "JSON brackets": ("json", lambda: "[" * 150_000, TOO_DEEP),
    "JSON digits": ("json", lambda: "9" * 100_000, "too long"),
    "broken TOML": ("toml", lambda: "a = 1\nb = ", "not valid TOML"),
    "TOML brackets": ("toml", lambda: "a = " + "[" * 150_000, TOO_DEEP),
    "TOML dots": ("toml", lambda: "a" + ".a" * 90_000 + " = 1", TOO_DEEP),
    "broken INI": ("ini", lambda: "b = 1", "line 1 is not valid INI"),
    "INI spaces": ("ini", lambda: "[a]\nb" + " " * 150_000 + "c", "limit of 1,000 characters"),
    "broken HOCON": ("conf", lambda: "a { b = 1\n}}", "line 2 is not HOCON"),
    "HOCON dots": ("conf", lambda: "a" + ".a" * 90_000 + " = 1", TOO_DEEP),
}


def test_hostile_files_cost_no_finding_under_a_cap(tmp_path):
    files = {}
    for number, (suffix, make, _) in enumerate(UNREAD.values()):
        files[f"{number}.{suffix}"] = make()
        files[f"script{number}.py"] = WRITTEN + READERS[suffix].format(f"{number}.{suffix}")
    ending = check_capped(tmp_path, files)
    assert len(ending.findings) == len(UNREAD)
    assert all("the script was checked without" in remark for remark in ending.remarks)


@pytest.mark.parametrize("case", UNREAD)
def test_a_file_that_is_not_read_is_a_gap_that_names_the_cause(tmp_path, case):
    suffix, make, cause = UNREAD[case]
    ours = analysed(tmp_path, READERS[suffix].format(f"c.{suffix}"), {f"c.{suffix}": make()})
    assert ours.run.is_complete
    assert [text for kind, text in ours.gaps if kind == "unread-configuration" and cause in text]


def test_flow_shows_the_gap(tmp_path):
    program = (
        "import torch, yaml\nconfig = yaml.safe_load(open('c.yaml'))\n"
        "config['model'](torch.rand(2)).sum().backward()\n"
    )
    plant(tmp_path, {"main.py": program, "c.yaml": "a: [1"})
    [backward] = json.loads(tapecheck(tmp_path, "flow", "--output-format", "json").stdout)
    assert "c.yaml, as line 1 is not valid YAML" in backward["gaps"][0]["message"]


def test_no_tag_constructs_an_object(tmp_path):
    marker = tmp_path / "made"
    text = f"a: !!python/object/apply:os.mkdir [{str(marker)!r}]\nb: !own 1\nc: 2\n"
    program = "import yaml\nresult = yaml.unsafe_load(open('c.yaml'))"
    ours = analysed(tmp_path, program, {"c.yaml": text})
    assert ours.result == {"a": UNKNOWN, "b": UNKNOWN, "c": 2}
    assert not marker.exists()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("../outside.yaml", "outside the project"),
        ("link.yaml", "outside the project"),
        ("folder/outside.yaml", "outside the project"),
        (".env", "not a configuration file"),
        ("disguised.yaml", "not a configuration file"),
        ("pipe.yaml", "not a configuration file"),
        ("loop.yaml", "no such file"),
    ],
)
@pytest.mark.skipif(sys.platform == "win32", reason="it needs links and a named pipe")
def test_only_configuration_files_of_the_project_are_read(tmp_path, name, cause):
    plant(tmp_path, {"outside.yaml": "key: 1", "project/.env": "key: 1", "project/.git/HEAD": ""})
    project = tmp_path / "project"
    for link, target in {
        "link.yaml": "../outside.yaml",
        "folder": "..",
        "disguised.yaml": ".env",
        "loop.yaml": "loop.yaml",
    }.items():
        (project / link).symlink_to(target)
    os.mkfifo(project / "pipe.yaml")
    ours = analysed(project, READERS["yaml"].format(name))
    assert ours.result == UNKNOWN
    assert cause in ours.gaps[0][1]


def test_configs_that_include_each_other_end(tmp_path):
    files = {
        "conf/config.yaml": "defaults: [config, config, config]\na: 1",
        "base.py": "_base_ = ['base.py', 'base.py']\na = 1",
    }
    program = """
        import hydra, mmengine
        composed = hydra.main("conf", "config")(lambda config: config.a)()
        result = composed, mmengine.Config.fromfile("base.py").a
    """
    ours = analysed(tmp_path, program, files)
    assert ours.result == (1, 1)
    assert sum(kind == "detail-limit" for kind, _ in ours.gaps) >= 2


def test_yaml_is_imported_only_to_read_yaml(tmp_path):
    script = plant(tmp_path, {"main.py": "import yaml\n" + WRITTEN}) / "main.py"
    code = (
        "import sys, pathlib\nfrom tapecheck.workspace.workspace import Workspace\n"
        "assert Workspace().check(pathlib.Path(sys.argv[1])).findings\n"
        "assert 'yaml' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, script], check=True)
