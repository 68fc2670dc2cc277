import string

import pytest
from hypothesis import given, settings, strategies
from markdown_it import MarkdownIt

from tapecheck.lsp.markdown import as_markdown
from tests.lsp.editor import loud
from tests.lsp.programs import AUTOENCODER, CARRIED, ONCE, SQUASH_MENDED, USES_SQUASH

in_the_shared_loop = pytest.mark.asyncio(loop_scope="module")

ALIASED = ONCE + "名 = '🔥'; flat = weights.view(-1)\nprint(名, energy, flat)\n"


@in_the_shared_loop
async def test_hover_describes_a_tensor_and_not_a_builtin(editor):
    uri = editor.open(ALIASED)
    where = editor.range_of(uri, "energy")
    hover = await editor.hover(uri, where.start)
    assert hover.range == where
    assert "`energy`" in hover.contents.value and "freed" in hover.contents.value
    assert await editor.hover(uri, editor.range_of(uri, "print").start) is None


@in_the_shared_loop
async def test_hover_needs_no_backslash_even_for_a_file_name_that_looks_like_markup(
    editor, tmp_path
):
    (tmp_path / "layers").mkdir()
    (tmp_path / "layers" / "__init__.py").write_text(SQUASH_MENDED)
    uri = editor.open(USES_SQUASH + "_out_ = squash(weights)\n_flat_ = _out_.view(-1)\n_out_\n")
    text = (await editor.hover(uri, editor.range_of(uri, "_out_").start)).contents.value
    assert "\\" not in text
    html = MarkdownIt().render(text)
    assert all(f"<code>{name}</code>" in html for name in ("_out_", "_flat_", "__init__.py"))


@in_the_shared_loop
@pytest.mark.parametrize("word", ["backward", "step", "optimizer", "_out_"])
async def test_the_users_names_stay_text_in_each_hover(editor, word):
    name = "parts['<b>*[x](y)*']"
    text = AUTOENCODER.replace("encoder", name).replace("decoder", "_out_")
    uri = editor.open("parts = {}\n" + text)
    hover = await editor.hover(uri, editor.range_of(uri, word).start)
    html = MarkdownIt().render(hover.contents.value)
    assert "<code>_out_</code>" in html
    assert word == "_out_" or "<code>parts['&lt;b&gt;*[x](y)*']</code>" in html
    assert not any(tag in html for tag in ("<b>", "<em>", "<a", "\\"))


@in_the_shared_loop
async def test_inlay_hints_follow_the_setting_and_the_range(editor):
    uri = editor.open(CARRIED + ALIASED)
    quiet = await editor.hints(uri)
    editor.configure(inlayHints="all")
    every = await editor.hints(uri)
    assert len(quiet) < len(every) and all(hint in every for hint in quiet)
    line = editor.range_of(uri, "名 = '🔥'; flat = weights.view(-1)")
    [alias] = await editor.hints(uri, line)
    assert "weights" in alias.label and alias.position == line.end
    editor.configure(inlayHints="off")
    assert await editor.hints(uri) == []


@in_the_shared_loop
async def test_the_graph_action_gives_a_page_and_a_place_for_each_node(editor):
    uri = editor.open(CARRIED)
    [finding] = loud(await editor.pull(uri))
    [command] = [
        a.command
        for a in await editor.actions(uri, finding.range)
        if "graph" in a.title and a.command
    ]
    assert command.command in editor.offer.execute_command_provider.commands
    graph = await editor.execute(command)
    assert graph["html"].count('<div class="node') == len(graph["locations"])
    assert finding.range.start.line in {p["range"]["start"]["line"] for p in graph["locations"]}
    editor.rewrite(uri, ONCE)
    assert await editor.execute(command) is None


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("alias of `a_b[*c]`", "alias of <code>a_b[*c]</code>"),
        ("__init__.py <b> [x](y) ![z](y)", "__init__.py &lt;b&gt; [x](y) ![z](y)"),
        ("# one\n\n    two ` three", "# one two ` three"),
        ("`d['``[x](y)']`", "`d['``[x](y)']`"),
    ],
)
def test_users_text_stays_text(text, html):
    assert MarkdownIt().render(as_markdown(text)) == f"<p>{html}</p>\n"


def test_punctuation_that_means_nothing_is_left_alone():
    text = "A view, made on line 3: it's (still) in-place; see line 4. Done!"
    assert as_markdown(text) == text


@pytest.mark.parametrize("text", ["https://a.invalid", "WWW.a.invalid", "a@b.invalid", "$x$"])
def test_what_only_some_renderers_take_for_markup_is_escaped(text):
    assert as_markdown(text) != text
    assert MarkdownIt().render(as_markdown(text)) == f"<p>{text}</p>\n"


PIECES = [*string.punctuation, *"a1 \n", "```", "---", "1. ", "&lt;", "<b>", "[x](y)", "~~a~~"]


@settings(max_examples=500, derandomize=True, deadline=None)
@given(strategies.lists(strategies.sampled_from(PIECES), min_size=1).map("".join).filter(str.strip))
def test_any_text_is_shown_as_it_is(text):
    blocks = MarkdownIt().enable(["strikethrough", "table"]).parse(f"- {as_markdown(text)}")
    assert [block.tag for block in blocks] == ["ul", "li", "p", "", "p", "li", "ul"]
    parts = blocks[3].children
    assert {part.type for part in parts} <= {"text", "code_inline"}
    shown = "".join(
        part.markup + part.content + part.markup if part.tag else part.content for part in parts
    )
    # A code span drops the spaces that pad it.
    assert "".join(shown.split()) == "".join(text.split())
