// Real Helix and real Emacs in a terminal, set up with the snippets that the docs give.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { Terminal } from "./terminal.mjs";

const { PYTHON, HELIX, EMACS, TMUX_PREFIX } = process.env;
const read = (path) => readFileSync(new URL(path, import.meta.url), "utf8");

// CRLF, and text before the culprit whose bytes, UTF-16 units and characters differ in number.
const BROKEN = read("train.py")
  .replace("state = following", "备注 = '🔥'; state = following")
  .replaceAll("\n", "\r\n");
const FIXED = BROKEN.replace("state = following", "state = following.detach()");
const MESSAGE = /`state` carries the previous iteration's graph, which line 13 has freed/;

/** With the docs' one block in this language as the editor's only configuration. */
function start(t, language, configuration, command) {
  const blocks = read("../../docs/editors.md").split(`\`\`\`${language}\n`).slice(1);
  const [snippet] = blocks.map((b) => b.split("```")[0]).filter((b) => b.includes('"server"'));
  const terminal = new Terminal(t, join(TMUX_PREFIX, "bin", "tmux"));
  mkdirSync(dirname(join(terminal.home, configuration)), { recursive: true });
  writeFileSync(join(terminal.home, configuration), snippet);

  const script = join(terminal.home, "my project", "train.py");
  mkdirSync(join(dirname(script), ".git"), { recursive: true });
  writeFileSync(script, BROKEN);
  assert.match(underTorch(script).stderr, /through the graph a second time/);
  // In place of the browser.
  writeFileSync(join(terminal.home, "xdg-open"), '#!/bin/sh\necho "$1" > ~/opened', {
    mode: 0o700,
  });
  terminal.start([...command, "train.py"], dirname(script), `${terminal.home}:${dirname(PYTHON)}`);
  return { terminal, script };
}

function underTorch(script) {
  return spawnSync(PYTHON, [script], { encoding: "utf8" });
}

async function assertSavedFixed(terminal, script) {
  const isFixed = () => existsSync(script) && readFileSync(script, "utf8") === FIXED;
  await terminal.until("the fixed text on the disk", isFixed);
  assert.equal(underTorch(script).status, 0);
}

test("Helix: the finding, its rule's page, its fix and a backward's graph", async (t) => {
  const command = [join(HELIX, "bin", "hx")];
  const { terminal, script } = start(t, "toml", ".config/helix/languages.toml", command);
  async function choose(title) {
    terminal.type("Space", "a");
    await terminal.shows(title);
    // Other servers' actions come first, and the menu does not take text.
    const rows = terminal.screen.split("\n");
    const first = rows.findIndex((row) => /Ruff: |Detach |Show the /.test(row));
    const downs = rows.findIndex((row) => title.test(row)) - first;
    terminal.type(...Array(downs).fill("Down"), "Enter");
  }

  await terminal.shows(/● +15 /);
  terminal.type("]D");
  await terminal.shows(MESSAGE);
  await choose(/Read about backward-twice/);
  await terminal.shows(/NOR .*backward-twice\.md/);
  terminal.type(":buffer-close", "Enter");
  await terminal.shows(MESSAGE);
  await choose(/Detach `state` for the next iteration/);
  await terminal.shows(/following\.detach\(\)/);
  await terminal.until("the finding to go", () => !terminal.screen.includes("●"));
  terminal.type(":write", "Enter");
  await assertSavedFixed(terminal, script);

  terminal.type("13gg");
  await choose(/Show the autograd graph of this backward/);
  const opened = join(terminal.home, "opened");
  const uri = await terminal.until(
    "a page",
    () => existsSync(opened) && readFileSync(opened, "utf8"),
  );
  assert.match(readFileSync(new URL(uri), "utf8"), /trains <code>cell</);
});

test("Emacs with Eglot: the finding, its fix and a backward's graph", async (t) => {
  // There is no assembler on its PATH. Emacs's own browser shows the page.
  const settings = `(setq native-comp-jit-compilation nil native-comp-enable-subr-trampolines nil
                          browse-url-browser-function 'eww)`;
  const command = [join(EMACS, "bin", "emacs"), "--no-window-system", "--eval", settings];
  const { terminal, script } = start(t, "elisp", ".emacs.d/init.el", command);

  await terminal.shows(/train\.py .*\(Python/);
  terminal.type("M-x", "eglot", "Enter");
  await terminal.shows(/Flymake\[1 /);
  terminal.type("M->", "C-b", "M-b");
  await terminal.shows(MESSAGE);
  terminal.type("M-x", "eglot-code-actions", "Enter");
  await terminal.shows(/Pick an action \(default Detach `state` for the next iteration/);
  terminal.type("Enter");
  await terminal.shows(/Flymake\[0 0\]/);
  terminal.type("C-x", "C-s");
  await assertSavedFixed(terminal, script);

  terminal.type("M-g", "g", "13", "Enter", "M-x", "eglot-code-actions", "Enter");
  await terminal.shows(/default Show the autograd graph of this backward/);
  terminal.type("Enter");
  await terminal.shows(/This backward trains cell/);
});
