// From a traceback that real PyTorch printed to a file that it runs, in real VS Code.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { BOTH_OPTIONS, notebookOf, outputsOf, SHIFTED, underTorch } from "./programs.mjs";
import { openWorkbench, until, write } from "./workbench.mjs";

const EXPLAIN = "tapecheck: Explain a Traceback";
const LOG = underTorch(SHIFTED, ...BOTH_OPTIONS).stderr;

const copy = ({ page }, text) => page.evaluate((own) => navigator.clipboard.writeText(own), text);

async function takeTheFix(code, picture) {
  await code.page.locator(".marker-widget", { hasText: "From the traceback" }).waitFor();
  await code.row("hidden = hidden + 1").waitFor();
  await code.page.mouse.move(900, 500);
  await code.screenshot(picture);
  await code.row("hidden = hidden + 1").click();
  await code
    .line(/hidden.=.hidden.\+.1/)
    .first()
    .waitFor();
  await code.warnings.waitFor({ state: "detached" });
  await code.page.locator(".marker-widget").waitFor({ state: "hidden" });
  await code.save();
}

test("from the clipboard, with no file open", async (t) => {
  const code = await openWorkbench(t, {
    prepare: (project) => write(join(project, "train.py"), SHIFTED),
  });
  await copy(code, "epoch 3: loss 0.25");
  await code.command(EXPLAIN);
  await code.notification(/the clipboard.*no traceback/).waitFor();

  await code.command("Notifications: Clear All Notifications");
  await copy(code, LOG);
  await code.command(EXPLAIN);
  await takeTheFix(code, "traceback");
  const mended = SHIFTED.replace("hidden += 1", "hidden = hidden + 1");
  await until("the save", () => code.saved("train.py") === mended);
  assert.equal(underTorch(code.saved("train.py"), ...BOTH_OPTIONS).status, 0);

  await code.command(EXPLAIN);
  await code.page.locator(".monaco-dialog-box", { hasText: "no culprit" }).waitFor();
  await code.screenshot("no-culprit");
});

test("from a selection in a log and in the terminal, with two answers", async (t) => {
  const twice = SHIFTED.replace(
    "hidden = weights.tanh()",
    "hidden, gate = weights.tanh(), weights.tanh()",
  )
    .replace("hidden += 1", "hidden += 1\n        gate -= 1")
    .replace("hidden.sum()", "(hidden + gate).sum()");
  const code = await openWorkbench(t, {
    file: "crash.log",
    prepare(project) {
      write(join(project, "train.py"), twice);
      write(join(project, "crash.log"), underTorch(twice, ...BOTH_OPTIONS).stderr);
    },
  });
  const { page } = code;
  await code.line("Traceback").click();
  await page.keyboard.press("Control+a");
  await code.command(EXPLAIN);
  await code.row("train.py:14").waitFor();
  await code.screenshot("answers");
  await code.row("train.py:13").click();
  await code.row("hidden = hidden + 1").waitFor();
  await page.keyboard.press("Escape");
  await code.warnings.nth(1).waitFor();
  await code.command("tapecheck: Dismiss the Traceback's Answers");
  await code.warnings.first().waitFor({ state: "detached" });

  await copy(code, "mine");
  await code.command("Terminal: Create New Terminal");
  await page.locator(".xterm-rows", { hasText: "project" }).waitFor();
  await page.keyboard.type("cat crash.log\n");
  await page.locator(".xterm-rows", { hasText: "Hint" }).waitFor();
  await code.command("Terminal: Select All");
  await code.command("tapecheck: Explain the Traceback Selected in the Terminal");
  await code.row("train.py:14").click();
  await code.row("gate = gate - 1").waitFor();
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), "mine");
});

test("from a notebook cell's error output, and into a notebook that is closed", async (t) => {
  const cell = SHIFTED.replace("parse_args()", "parse_args(eval(\"['--shift', '--in-place']\"))");
  const outputs = outputsOf(cell);
  const code = await openWorkbench(t, {
    file: "train.ipynb",
    prepare: (project) => write(join(project, "train.ipynb"), notebookOf([cell, outputs])),
  });
  await code.page.setViewportSize({ width: 1000, height: 900 });
  await code.line(/import.argparse/).click();
  await code.command(EXPLAIN);
  await takeTheFix(code, "notebook-traceback");
  await until("the save", () =>
    /hidden \+ 1.*"nbformat_minor": 2\s*}\s*$/s.test(code.saved("train.ipynb")),
  );
  const mended = JSON.parse(code.saved("train.ipynb")).cells[1].source.join("");
  assert.deepEqual(outputsOf(mended), []);

  write(
    join(code.project, "closed.ipynb"),
    notebookOf("import math", cell.replaceAll("hidden", "code")),
  );
  await code.command("View: Close All Editors");
  await copy(code, outputs[0].traceback.join("\n").replaceAll("hidden", "code"));
  await code.command(EXPLAIN);
  await code.row("code = code + 1").waitFor();
  await code.page.locator(".tab.active", { hasText: "closed.ipynb" }).waitFor();
});
