// The workspace's problems, the rules' pages and the choice of a launch, in real VS Code.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { BROKEN, MENDED, notebookOf, SHIFTED } from "./programs.mjs";
import { openWorkbench, write } from "./workbench.mjs";

function withTwoMistakes(project) {
  write(join(project, "train.py"), BROKEN);
  write(join(project, "mended.py"), MENDED);
  write(join(project, "trial.ipynb"), notebookOf(BROKEN));
}

const problem = ({ page }, text) =>
  page.locator(".markers-panel .monaco-list-row", { hasText: text });

async function expectRenderedPage({ page }) {
  const preview = page.frameLocator("iframe.webview").frameLocator("#active-frame");
  await preview.locator("blockquote", { hasText: "through the graph a second time" }).waitFor();
}

test("the workspace's problems on a command, and a rule's page from one of them", async (t) => {
  const code = await openWorkbench(t, { prepare: withTwoMistakes });
  await code.command("tapecheck: Check the Workspace");
  await code.notification("2 findings in 3 files").waitFor();
  await code.errorCount(2).waitFor();
  await problem(code, "cell 2, line 15").first().waitFor();
  await code.screenshot("workspace", { width: 1200, height: 900 });

  await code.command("Notifications: Clear All Notifications");
  await problem(code, "backward-twice").last().locator("a.monaco-link").click();
  await expectRenderedPage(code);

  await code.open("train.py");
  await code.lens("trains cell").waitFor();
  await code.errorCount(2).waitFor();
  rmSync(join(code.project, "trial.ipynb"));
  await code.errorCount(1).waitFor();
  await code.command("View: Close All Editors");
  await code.lens("trains cell").waitFor({ state: "hidden" });
  await code.errorCount(1).waitFor();
  await code.command("tapecheck: Clear the Workspace's Problems");
  await problem(code, "train.py").first().waitFor({ state: "hidden" });
});

test("the workspace's problems by the setting, and a rule's page from the lightbulb", async (t) => {
  const settings = { "tapecheck.workspaceProblems": true };
  const code = await openWorkbench(t, { prepare: withTwoMistakes, settings });
  await code.errorCount(2).waitFor();
  await code.open("train.py");
  await code.lens("trains cell").waitFor();
  await code.openLightbulb();
  await code.chooseAction("Read about backward-twice");
  await expectRenderedPage(code);
  await code.errorCount(2).waitFor();
  await code.screenshot("rule", { width: 1400, height: 720 });
});

test("the launch is chosen from the status item, and remembered", async (t) => {
  const code = await openWorkbench(t, {
    file: "train.py",
    prepare(project) {
      write(join(project, "train.py"), SHIFTED);
      write(join(project, "run.sh"), "python train.py --shift --in-place\n");
    },
  });
  const { page } = code;
  const choose = async (current, row) => {
    await (await code.status(current)).getByText("Choose Launch").click();
    await code.row(row).waitFor();
    await code.screenshot("launches");
    await code.row(row).click();
  };
  await code.errors.waitFor();
  await choose("automatic launches", "Defaults");
  await code.errors.waitFor({ state: "detached" });
  await choose("its defaults", "run.sh");
  await code.errors.waitFor();

  await choose("--in-place", "Type a command");
  const input = page.locator(".quick-input-box input");
  await page.locator(".quick-input-message", { hasText: "never run" }).waitFor();
  await input.fill("python train.py --shfit");
  await page.locator(".quick-input-message", { hasText: "unrecognized arguments" }).waitFor();
  await input.fill("python train.py --in-place");
  await page.locator(".quick-input-message", { hasText: "never run" }).waitFor();
  await input.press("Enter");
  await code.errors.waitFor({ state: "detached" });

  await Promise.all([page.waitForEvent("load"), code.command("Developer: Reload Window")]);
  await code.loaded();
  await code.lens("no step").waitFor();
  await code.status("python train.py --in-place");
  await code.screenshot("launch");
  assert.equal(await code.errors.count(), 0);
});
