import pytest
from pygls.exceptions import JsonRpcInvalidParams

from tests.lsp.editor import crash_log, loud, notebook_of, rules, until
from tests.lsp.programs import BOTH_OPTIONS, CARRIED, SHIFTED

pytestmark = pytest.mark.asyncio(loop_scope="module")

RULE = "saved-tensor-modified"


def log_of(tmp_path_factory, text, *arguments):
    script = tmp_path_factory.mktemp("elsewhere") / "main.py"
    script.write_text(text)
    return crash_log(script, *arguments)


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return log_of(tmp_path_factory, SHIFTED, *BOTH_OPTIONS)


@pytest.fixture
def script(tmp_path):
    (tmp_path / "main.py").write_text(SHIFTED)
    return tmp_path / "main.py"


async def test_from_a_log_to_a_working_script_with_no_document_open(editor, script, log):
    explanation = await editor.command("why", {"log": log})
    [answer] = explanation["answers"]
    assert (answer["rule"], answer["place"]["uri"]) == (RULE, script.as_uri())
    assert answer["place"]["range"]["start"] == {"line": 12, "character": 8}
    assert answer["related"][-1]["place"]["range"]["start"]["line"] == 13

    uri = editor.open(SHIFTED)
    [mark] = loud(await editor.pull(uri))
    assert (
        mark.message == f"From the traceback: {answer['message']}\n" + mark.message.split("\n")[1]
    )
    fix = await editor.preferred_fix(uri, mark.range)
    assert fix.data == {"fixes": [RULE]}
    editor.apply(fix)
    assert await editor.pull(uri) == []
    script.write_text(editor.texts[uri])
    assert not crash_log(script, *BOTH_OPTIONS)


async def test_an_answer_moves_with_edits_and_comes_back_with_its_mistake(editor, script, log):
    uri = editor.open(SHIFTED)
    assert await editor.pull(uri) == []
    await editor.command("why", {"log": log})
    await until(lambda: editor.client.diagnostic_refresh_count)

    editor.replace(uri, "weights = ", "size = 3\nweights = ")
    [mark] = loud(await editor.pull(uri))
    assert editor.text_at(uri, mark.range) == "hidden += 1"
    assert "line 11 saved" in mark.message
    editor.replace(uri, "size = 3", "size = (")
    assert rules(await editor.pull(uri)) == [RULE]
    editor.replace(uri, "size = (", "size = 4")
    assert (await editor.preferred_fix(uri, mark.range)).edit

    editor.replace(uri, "weights.tanh()", "weights.tanh().clone()")
    assert await editor.pull(uri) == []
    editor.replace(uri, ".clone()", "")
    assert rules(await editor.pull(uri)) == [RULE]


async def test_an_answer_is_pushed_and_can_be_dismissed_but_not_ignored(start, script, log):
    editor = await start(pulls=False)
    uri = editor.open(SHIFTED)
    await editor.pushed(uri, [])
    await editor.command("why", {"log": log})
    [mark] = loud(await editor.pushed(uri, [RULE]))
    await editor.command("why", {"log": "not a log"})
    actions = {action.title: action for action in await editor.actions(uri, mark.range)}
    assert not any(title.startswith("Ignore") for title in actions)
    await editor.execute(actions["Dismiss the traceback's answers"].command)
    await editor.pushed(uri, [])


async def test_an_answer_that_check_has_too_is_shown_once(editor, script, tmp_path_factory):
    script.write_text(CARRIED)
    uri = editor.open(CARRIED)
    before = await editor.pull(uri)
    explanation = await editor.command("why", {"log": log_of(tmp_path_factory, CARRIED)})
    assert [answer["rule"] for answer in explanation["answers"]] == rules(before) != []
    assert await editor.pull(uri) == before


async def test_mending_one_answer_leaves_the_other(editor, script, tmp_path_factory):
    text = SHIFTED.replace(
        "hidden = weights.tanh()", "hidden, gate = weights.tanh(), weights.tanh()"
    )
    text = text.replace("+= 1", "+= 1\n        gate -= 1").replace(
        "hidden.sum", "(hidden + gate).sum"
    )
    script.write_text(text)
    uri = editor.open(text)
    await editor.command("why", {"log": log_of(tmp_path_factory, text, *BOTH_OPTIONS)})
    for left in (2, 1):
        marks = loud(await editor.pull(uri))
        assert len(marks) == left
        assert crash_log(script, *BOTH_OPTIONS)
        editor.apply(await editor.preferred_fix(uri, marks[0].range))
        script.write_text(editor.texts[uri])
    assert await editor.pull(uri) == []
    assert not crash_log(script, *BOTH_OPTIONS)


async def test_a_guess_that_no_run_shows_stays_until_its_line_changes(
    editor, script, tmp_path_factory
):
    text = "import pickle\nimport torch\nx = eval('torch.ones(1, requires_grad=True)')\nx.add_(1)\n"
    script.write_text(text)
    uri = editor.open(text)
    explanation = await editor.command("why", {"log": log_of(tmp_path_factory, text)})
    assert "guess" in explanation["remarks"][0]["message"]
    editor.replace(uri, "import pickle\n", "")
    [mark] = loud(await editor.pull(uri))
    assert (mark.code, editor.text_at(uri, mark.range)) == ("leaf-modified", "x.add_(1)")
    actions = await editor.actions(uri, mark.range)
    assert not any(action.edit for action in actions)
    assert await editor.execute(actions[0].command)  # its picture
    editor.replace(uri, "x.add_(1)", "x = x.add(1)")
    assert await editor.pull(uri) == []


async def test_another_launch_puts_the_answers_out_of_date(editor, script, log):
    uri = editor.open(SHIFTED)
    await editor.command("why", {"log": log})
    assert rules(await editor.pull(uri)) == [RULE]
    editor.configure(launches={uri: "python main.py --shift"})
    assert await editor.pull(uri) == []


async def test_a_culprit_in_a_closed_notebook_is_given_by_its_cell(editor, tmp_path, log):
    notebook = tmp_path / "trial.ipynb"
    setup, rest = SHIFTED.split("weights = ")
    notebook.write_text(notebook_of(setup.rstrip(), f"weights = {rest}"))
    in_a_cell = log.replace(log.split('"')[1], "/tmp/ipykernel_7/123.py").replace(
        "line 14", "line 6"
    )
    [answer] = (await editor.command("why", {"log": in_a_cell, "near": notebook.as_uri()}))[
        "answers"
    ]
    place = answer["place"]
    assert (place["uri"], place["cell"]) == (notebook.as_uri(), 3)
    assert place["range"]["start"] == {"line": 4, "character": 8}


async def test_a_log_file_is_read_whatever_its_bytes(editor, script, log):
    file = script.with_name("slurm.out")
    file.write_bytes(b"\xff\xfe epoch 1\r\n" + log.replace("\n", "\r\n").encode())
    assert len((await editor.command("why", {"file": file.as_uri()}))["answers"]) == 1


async def test_without_an_answer_there_is_a_remark(editor, script, log):
    missing = await editor.command("why", {"file": script.with_name("none.log").as_uri()})
    assert not missing["hasTraceback"]
    assert "none.log" in missing["remarks"][0]["message"]

    script.write_text(SHIFTED.replace("hidden += 1", "hidden = hidden + 1"))
    mended = await editor.command("why", {"log": log})
    assert mended["hasTraceback"]
    assert mended["remarks"]
    assert not mended["answers"]


@pytest.mark.parametrize("arguments", [[], ["text"], [{"log": 1}], [{"file": "untitled:a"}]])
async def test_wrong_arguments_are_refused(editor, arguments):
    with pytest.raises(JsonRpcInvalidParams, match="Expected"):
        await editor.command("why", *arguments)
