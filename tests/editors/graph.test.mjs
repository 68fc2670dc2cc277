// In real VS Code: the graph of a backward that has no finding, and the extension's own page.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { openWorkbench, repository } from "./workbench.mjs";

const GAN = join(repository, "tests", "editors", "gan.py");

test("a backward's graph, and the extension's page", async (t) => {
  assert.equal(spawnSync(process.env.PYTHON, [GAN]).status, 0);
  const prepare = (project) => copyFileSync(GAN, join(project, "gan.py"));
  const code = await openWorkbench(t, { file: "gan.py", prepare });
  const { page } = code;
  const view = page.frameLocator("iframe.webview:visible").frameLocator("#active-frame");

  await code.lens("trains critic").waitFor();
  await code.command("View: Toggle Primary Side Bar Visibility");
  await code.line("(real_loss + fake_loss)").click();
  await page.locator(".lightBulbWidget:visible, [class*=gutter-lightbulb]").first().click();
  await code.chooseAction("Show the autograd graph of this backward");
  await page.locator(".tab", { hasText: "backward on line 15" }).waitFor();
  const cut = view.locator(".node.is-cut[role=link]", { hasText: "fake.detach()" });
  await cut.waitFor();
  await code.pointAway();
  await code.screenshot("backward", { width: 1400, height: 720 });
  await cut.hover();
  await view.locator("path.faint").first().waitFor({ state: "attached" });
  assert.equal(await view.locator("[data-ends]:not(.faint)").count(), 2);
  await cut.click();
  await page.locator('[id="status.editor.selection"]', { hasText: "Ln 13," }).waitFor();

  await code.command("View: Close All Editors");
  await code.command("Extensions: Show Installed Extensions");
  await page.locator(".extension-list-item", { hasText: "tapecheck" }).first().click();
  await page.locator('.extension-editor img.icon[src*="icon.png"]').waitFor();
  await view.locator("h2", { hasText: "What each backward trains" }).waitFor();
  await page.locator(".extension-editor .navbar .action-label", { hasText: "Changelog" }).click();
  await view.locator("h1", { hasText: "Changelog" }).waitFor();
});
