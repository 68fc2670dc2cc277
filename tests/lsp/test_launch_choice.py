import pytest

from tests.lsp.editor import crash_log, loud, rules
from tests.lsp.programs import BOTH_OPTIONS, SHIFTED

pytestmark = pytest.mark.asyncio(loop_scope="module")

FAILING, WORKING = " ".join(["python main.py", *BOTH_OPTIONS]), "python main.py --shift"
WRITE = ["saved-tensor-modified"]


@pytest.fixture
def script(tmp_path):
    (tmp_path / "main.py").write_text(SHIFTED)
    return tmp_path / "main.py"


async def test_findings_follow_the_choice_among_the_launches_that_are_found(editor, script):
    assert "inplace operation" in crash_log(script, *BOTH_OPTIONS)
    assert not crash_log(script, "--shift")
    script.with_name("run.sh").write_text(f"{WORKING}\npython main.py --shift \\\n  --in-place\n")
    uri = editor.open(SHIFTED)
    assert await editor.command("launches", uri) == [
        {"command": WORKING, "foundIn": "run.sh"},
        {"command": FAILING, "foundIn": "run.sh"},
    ]
    for launches, expected in [
        ({uri: WORKING}, []),
        ({uri: FAILING}, WRITE),
        ({uri: ""}, []),
        ([], WRITE),
    ]:
        editor.configure(launches=launches)
        assert rules(await editor.pull(uri)) == expected


async def test_a_choice_wins_over_the_setting_for_its_own_script_only(editor, script):
    script.with_name("other.py").write_text(SHIFTED)
    commands = [FAILING, FAILING.replace("main", "other")]
    script.with_name("tapecheck.toml").write_text(f"launches = {commands}\n")
    uri, other = editor.open(SHIFTED), editor.open(SHIFTED, "other.py")
    assert await editor.command("launches", uri) == [{"command": FAILING, "foundIn": None}]
    editor.configure(launches={uri: WORKING})
    assert await editor.pull(uri) == []
    assert rules(await editor.pull(other)) == WRITE


async def test_lenses_follow_a_typed_command(editor, script):
    text = SHIFTED.replace("hidden += 1", "(weights * 2).sum().backward()")
    script.write_text(text)
    uri = editor.open(text)
    editor.configure(launches={uri: WORKING})
    assert (await editor.lenses(uri))[0].command.title.startswith("not reached")
    editor.configure(launches={uri: FAILING})
    assert not (await editor.lenses(uri))[0].command.title.startswith("not reached")


async def test_a_traceback_is_explained_for_the_chosen_launch(editor, script):
    editor.configure(launches={script.as_uri(): FAILING})
    explanation = await editor.command("why", {"log": crash_log(script, *BOTH_OPTIONS)})
    assert [each["assumptions"] for each in explanation["answers"]] == [
        [f"when launched with `{FAILING}`"]
    ]


async def test_a_typed_command_may_start_in_any_folder_above_its_script(editor, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "main.py").write_text(SHIFTED)
    uri = editor.open(SHIFTED, "src/main.py")
    for command in (FAILING, FAILING.replace("main", "src/main")):
        assert await editor.command("tryLaunch", uri, command) is None
        editor.configure(launches={uri: command})
        [mark] = loud(await editor.pull(uri))
        assert f"when launched with `{command}`" in mark.message


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("python main.py --shfit", "unrecognized arguments: --shfit"),
        ("python other.py", "does not start main.py"),
        ("python none.py", "none.py"),
        ("touch trace", "starts no Python script"),
    ],
)
async def test_a_wrong_command_is_refused_and_noted_if_it_was_remembered(
    editor, script, command, cause
):
    script.with_name("other.py").write_text("")
    uri = editor.open(SHIFTED)
    assert cause in await editor.command("tryLaunch", uri, command)
    editor.configure(launches={uri: command})
    [note] = await editor.pull(uri)
    assert cause in note.message
    assert not script.with_name("trace").exists()
