"""What a file's values mean for findings."""

import json

import pytest

import oracle
from command import tapecheck
from configured import analysed, findings, lay_out
from tapecheck.workspace.workspace import Workspace

RECURRENT = """
    import torch, yaml
    config = yaml.safe_load(open("settings.yaml"))
    cell, state = torch.nn.GRUCell(4, 4), torch.zeros(2, 4)
    for step in range(config["steps"]):
        state = cell(torch.randn(2, 4), state)
        state.sum().backward()
        if config["model"]["truncate"]:
            state = state.detach()
"""
OPTIONAL_WRITE = """
    import json, torch
    config = json.load(open("settings.json"))
    y = torch.nn.Linear(4, 4)(torch.rand(2, 4)).sigmoid()
    if {condition}:
        y *= 2
    y.sum().backward()
"""
REQUIRED = """
    import argparse, torch, yaml
    parser = argparse.ArgumentParser()
    parser.add_argument("--config", {how})
    config = yaml.safe_load(open(parser.parse_args().config))
    layer = getattr(torch.nn, config["model"]["activation"])()
    y = layer(torch.nn.Linear(4, config["width"])(torch.rand(2, 4)))
    y *= 2
    y.sum().backward()
"""


def truncating(value):
    return {"settings.yaml": f"steps: 5\nmodel:\n  truncate: {value}  # why\n"}


def with_activations(*names):
    return {
        f"configs/{number:02}.yaml": f"width: {number + 1}\nmodel:\n  activation: {name}\n"
        for number, name in enumerate(names)
    }


def test_a_cure_that_the_file_switches_on_is_not_switched_off(tmp_path):
    assert findings(tmp_path, RECURRENT, truncating("true")) == ()


def test_the_line_that_skips_the_cure_is_a_related_place(tmp_path):
    [finding] = findings(tmp_path, RECURRENT, truncating("false"), "backward-twice")
    span = finding.related[0].span
    assert (finding.severity, span.path.name) == ("error", "settings.yaml")
    assert (span.position.line, span.text) == (3, "truncate: false")


def test_a_further_run_changes_a_value(tmp_path):
    for condition, value, words in [
        ('config["scale"]', "false", "changed to True"),
        ('config["scale"] == "double"', '"none"', "changed to 'double'"),
        ('config["scale"] > 0', "0.0", "changed to 0.1"),
        ('config["scale"] is not None', "null", "given"),
    ]:
        files = {"settings.json": f'{{"other": {{"scale": 1}},\n "scale": {value}}}'}
        [finding] = findings(tmp_path, OPTIONAL_WRITE.format(condition=condition), files)
        assert finding.message.endswith(f"(if `scale` is {words} in `settings.json`)")
        assert finding.related[0].span.text == f'"scale": {value}'


def test_an_edit_to_the_file_is_noticed_and_nothing_else_reruns(tmp_path):
    script, workspace = lay_out(tmp_path, RECURRENT, truncating("true")), Workspace([tmp_path])
    assert not workspace.check(script).findings
    made = workspace.runs_made
    assert not workspace.check(script).findings
    assert workspace.runs_made == made
    lay_out(tmp_path, RECURRENT, truncating("false"))
    assert [finding.rule for finding in workspace.check(script).findings] == ["backward-twice"]


def test_an_unknown_path_is_tried_with_the_files_that_fit(tmp_path):
    files = with_activations("GELU", "Tanh") | {"environment.yml": "name: x\ndependencies: []\n"}
    program, arguments = REQUIRED.format(how="required=True"), ["--config", "configs/01.yaml"]
    [finding] = findings(tmp_path, program, files, "saved-tensor-modified", arguments)
    assert finding.message.endswith("(if the configuration is `configs/01.yaml`)")


def test_a_finding_that_needs_no_file_names_none(tmp_path):
    program = REQUIRED.format(how="required=True") + (
        "    z = torch.rand(1, requires_grad=True).exp()\n    z.backward()\n    z.backward()\n"
    )
    arguments = ["--config", "configs/00.yaml"]
    [finding] = findings(tmp_path, program, with_activations("GELU"), "backward-twice", arguments)
    assert finding.severity == "error"


def test_files_beside_a_default_are_tried(tmp_path):
    program = REQUIRED.format(how='default="configs/00.yaml"')
    [finding] = findings(tmp_path, program, with_activations("GELU", "Tanh"))
    assert finding.message.endswith("(if `--config` is 'configs/01.yaml')")


def test_similar_files_get_one_run(tmp_path):
    files = with_activations(*["GELU"] * 40, "Tanh", *["GELU"] * 40)
    ours = analysed(tmp_path, REQUIRED.format(how="required=True"), files)
    assert [answer for _, answer in ours.flips] == ["configs/40.yaml", ""]


def test_a_finding_names_the_launch_that_shows_it(tmp_path):
    command = "python main.py --config configs/00.yaml"
    files = with_activations("Tanh") | {"run.sh": f"#!/bin/sh\n{command}\n"}
    lay_out(tmp_path, REQUIRED.format(how="required=True"), files)
    [finding] = json.loads(tapecheck(tmp_path, "check", "--output-format", "json").stdout)
    assert finding["severity"] == "error"
    assert finding["message"].endswith(f"(when launched with `{command}`, as in `run.sh`)")
    assert (finding["related"][0]["path"], finding["related"][0]["line"]) == ("run.sh", 2)


def test_a_finding_that_only_some_files_show_names_one(tmp_path):
    program, arguments = REQUIRED.format(how="required=True"), ["--config", "configs/00.yaml"]
    files = with_activations("Tanh", "Sigmoid", "GELU")
    [finding] = findings(tmp_path, program, files, "saved-tensor-modified", arguments)
    assert finding.message.endswith("(if the configuration is `configs/00.yaml`)")


ARGUMENTS = """
    import torch, yaml
    from torch import nn
    config = yaml.safe_load(open("settings.yaml"))
    model = nn.Sequential(nn.Linear(4, 4), nn.Sigmoid(), nn.ReLU(inplace=config["inplace"]))
    model.requires_grad_(config["trains"])
    loss = model(torch.rand(2, 4)).sum()
    loss.backward(retain_graph=config["retain"])
    loss.backward()
"""


@pytest.mark.parametrize(
    ("changed", "rule"),
    [
        ({}, None),
        ({"inplace": True}, "saved-tensor-modified"),
        ({"retain": False}, "backward-twice"),
        ({"retain": None}, "backward-twice"),
        ({"trains": False}, "no-graph"),
    ],
)
def test_a_switch_that_is_passed_to_torch_has_its_value(tmp_path, changed, rule):
    text = json.dumps({"inplace": False, "trains": True, "retain": True} | changed)
    found = findings(tmp_path, ARGUMENTS, {"settings.yaml": text}, rule)
    assert {(each.rule, each.severity) for each in found} == ({(rule, "error")} if rule else set())


@pytest.mark.parametrize(
    "cure",
    [
        "if not config['model']['truncate']: continue\n        state = state.detach()",
        "state = state.detach() if config['model']['truncate'] else state",
        "if config['model']['truncate']: state = torch.zeros(2, 4)",
        "if config['model']['truncate']: state = state.detach()\n        else: print('whole')",
        "if config['model']['truncate']: state = torch.zeros(2, 4)\n        else: print('whole')",
    ],
)
def test_no_form_of_a_cure_is_switched_off(tmp_path, cure):
    program = RECURRENT[: RECURRENT.index("if config")] + cure
    assert findings(tmp_path, program, truncating("true")) == ()
    assert findings(tmp_path, program, truncating("false"), "backward-twice")


def test_a_fix_is_applied_beside_a_related_setting(tmp_path):
    files = {"settings.json": '{"scale": true}'}
    script = lay_out(tmp_path, OPTIONAL_WRITE.format(condition='config["scale"]'), files)
    assert tapecheck(tmp_path, "check", "--fix").returncode == 0
    assert "y = y * 2" in script.read_text()


@pytest.mark.parametrize("need", ['config["epochs"]', "EasyDict(config).epochs"])
@pytest.mark.parametrize("how", ["required=True", 'default="configs/00.yaml"'])
def test_a_guessed_file_that_lacks_a_needed_key_is_another_script_s(tmp_path, how, need):
    program = REQUIRED.format(how=how) + f"    from easydict import EasyDict\n    {need}\n"
    files = with_activations("GELU", "Tanh")
    files["configs/00.yaml"] += "epochs: 1\n"
    assert findings(tmp_path, program, files, arguments=["--config", "configs/00.yaml"]) == ()


def test_a_file_that_is_named_like_the_script_is_tried_first(tmp_path):
    files = with_activations("GELU") | {
        "configs/main_run.yaml": "width: 9\nmodel: {activation: ELU}"
    }
    ours = analysed(tmp_path, REQUIRED.format(how="required=True") + "    result = config\n", files)
    assert ours.result["width"] == 9


OVERRIDDEN = """
    import argparse, torch, yaml
    from torch import nn
    parser = argparse.ArgumentParser()
    parser.add_argument("--config")
    parser.add_argument("--inplace", default=True)
    options = parser.parse_args()
    for section in yaml.safe_load(open(options.config)).values():
        for key, value in section.items():
            setattr(options, key, value)
    network = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Dropout(0.1, options.inplace))
    network(torch.rand(2, 4)).sum().backward()
"""


@pytest.mark.parametrize(
    ("readme", "severities"), [("", ["warning"]), ("`python main.py --config c.yaml`", [])]
)
def test_a_default_that_a_file_of_unknown_path_replaces(tmp_path, readme, severities):
    files = {"c.yaml": "TRAIN:\n  inplace: false\n", "README.md": readme}
    found = findings(tmp_path, OVERRIDDEN, files, arguments=["--config", "c.yaml"])
    assert [finding.severity for finding in found] == severities


def test_a_file_that_two_working_folders_have_is_not_guessed(tmp_path):
    files = {**truncating("true"), "tools/settings.yaml": truncating("false")["settings.yaml"]}
    lay_out(tmp_path, RECURRENT, {**files, "tools/train.py": RECURRENT})
    assert oracle.run(tmp_path / "main.py").message == ""
    found = Workspace([tmp_path]).check(tmp_path / "tools/train.py").findings
    assert [finding for finding in found if finding.severity == "error"] == []


def test_the_base_of_a_default_file_is_not_tried_alone(tmp_path):
    files = with_activations("GELU", "Sigmoid")
    files["configs/00.yaml"] += "inherit: 01.yaml\n"
    assert not findings(tmp_path, REQUIRED.format(how='default="configs/00.yaml"'), files)


@pytest.mark.parametrize(
    ("files", "cause"), [({"c.yaml": "a:\n\tb: 1\n"}, "not valid YAML"), ({}, "no such file")]
)
def test_a_launched_file_that_cannot_be_read_is_named(tmp_path, files, cause):
    lay_out(tmp_path, REQUIRED.format(how="required=True"), files)
    launch = ["--launch", "python main.py --config c.yaml"]
    told = tapecheck(tmp_path, "check", *launch).stderr
    assert "was checked without c.yaml" in told
    assert cause in told
    [backward] = json.loads(tapecheck(tmp_path, "flow", "--output-format=json", *launch).stdout)
    assert "unread-configuration" in [gap["kind"] for gap in backward["gaps"]]


def test_a_loop_that_the_file_runs_once_is_also_run_twice(tmp_path):
    program = """
        import json, torch
        steps = json.load(open("settings.json"))["steps"]
        y = torch.nn.Linear(4, 4)(torch.rand(2, 4))
        for _ in range(steps):
            y.sum().backward()
    """
    [finding] = findings(tmp_path, program, {"settings.json": '{"steps": 1}'})
    assert "`steps` is changed to 2" in finding.message
    [finding] = findings(tmp_path, program, {"settings.json": '{"steps": 2}'}, "backward-twice")
    assert finding.severity == "error"
