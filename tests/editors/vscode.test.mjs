import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { AUTOENCODER, BROKEN, MENDED, notebookOf, underTorch } from "./programs.mjs";
import { openWorkbench, repository, until, write } from "./workbench.mjs";

const withScript = (project) => write(join(project, "train.py"), BROKEN);

test("PyTorch rejects the script, and runs the mended one", () => {
  assert.match(underTorch(BROKEN).stderr, /through the graph a second time/);
  assert.equal(underTorch(MENDED).status, 0);
});

test("a script: squiggle, hover, picture and fix", async (t) => {
  const code = await openWorkbench(t, { file: "train.py", prepare: withScript });
  const { page } = code;
  await code.errors.waitFor();
  await code.errorCount(1).waitFor();
  await page.locator(".view-line", { hasText: /step\(\).*writes.weights.of.cell/ }).waitFor();
  await code.lens("trains cell").waitFor();
  await code.command("View: Close Primary Side Bar");
  await page.locator(".explorer-item").waitFor({ state: "hidden" });

  await code.hover(code.errors, 12, "backward-twice", "on the autograd tape");
  await code.screenshot("diagnostic");
  await code.hover(page.locator(".view-line", { hasText: "error =" }), 50, "next iteration");
  await code.screenshot("hover");

  // VS Code asks for the actions again soon after a marker changes, and the open menu must survive.
  await code.openLightbulb();
  write(join(code.project, "tapecheck.toml"), 'severities = { backward-twice = "warning" }');
  await code.warnings.waitFor();
  await sleep(2000);
  await code.chooseAction("Show the autograd graph");
  await page.locator(".tab", { hasText: "backward-twice" }).waitFor();
  rmSync(join(code.project, "tapecheck.toml"));
  await code.errors.waitFor();
  const picture = page.frameLocator("iframe.webview").frameLocator("#active-frame");
  const node = picture.locator(".node[role=link]", { hasText: "line 11" }).first();
  await node.waitFor();
  await code.screenshot("graph", { width: 1400, height: 720 });
  await node.click();
  await page.locator('[id="status.editor.selection"]', { hasText: "Ln 11," }).waitFor();

  await code.openLightbulb();
  await code.chooseAction("Detach");
  await code.errors.waitFor({ state: "detached" });
  await code.save();
  const saved = () => readFileSync(join(code.project, "train.py"), "utf8");
  await until("the save", () => ![BROKEN, ""].includes(saved()));
  assert.equal(saved(), MENDED);
});

test("lenses, the status item and the hovers on training", async (t) => {
  assert.equal(underTorch(AUTOENCODER).status, 0);
  const code = await openWorkbench(t, {
    file: "train.py",
    prepare(project) {
      write(join(project, "train.py"), AUTOENCODER);
      write(join(project, "sizes.py"), "WIDTH = 8\n");
    },
  });
  const { page } = code;
  await code.lens("trains encoder, decoder").waitFor();
  await code.status("tapecheck: followed 1 of 2");
  await code.screenshot("status");
  await page.keyboard.press("Escape");

  const word = (line, text) =>
    page.locator(".view-line", { hasText: line }).locator("span > span", { hasText: text }).first();
  const hoverOn = async (line, text, expected) => {
    const token = word(line, text);
    const [content, { width }] = await Promise.all([token.textContent(), token.boundingBox()]);
    await code.hover(token, (width * (content.indexOf(text) + 1)) / content.length, expected);
  };
  await hoverOn(/sparsity\)/, "backward", "sparsity trains encoder.");
  await code.screenshot("lens");
  await hoverOn(/optimizer.step/, "step", "Updates encoder and decoder");
  await hoverOn(/optimizer.zero_grad/, "optimizer", "Holds encoder and decoder");
  await hoverOn(/code.=/, "encoder", "on line 16 updates it");
  await code.screenshot("module");

  await code.pointAway();
  await code.lens("lost track at train.py:7").locator("a").click();
  await page.locator('[id="status.editor.selection"]', { hasText: "Ln 7," }).waitFor();
  assert.equal(await page.locator(".notification-toast", { hasText: "tapecheck" }).count(), 0);

  await code.changeSettings("Workspace", { "tapecheck.codeLens": false });
  await page.locator(".tab.active", { hasText: "train.py" }).waitFor();
  await code.line("sparsity").first().waitFor();
  await code.lens("trains").waitFor({ state: "hidden" });
  await code.open("sizes.py");
  await code.status("tapecheck: no backward in this file");
});

test("a notebook: lenses and the status item", async (t) => {
  const cells = AUTOENCODER.trimEnd().split(/\n\n(?=for)/);
  const code = await openWorkbench(t, {
    file: "train.ipynb",
    prepare: (project) => write(join(project, "train.ipynb"), notebookOf(...cells)),
  });
  const { page } = code;
  await page.setViewportSize({ width: 1000, height: 800 });
  await code.lens("trains encoder, decoder").waitFor();
  await code.lens("lost track at cell 2, line 7").locator("a").click();
  await page.locator('[id="notebook.activeCellStatus"]', { hasText: "Cell 2 of" }).waitFor();
  await code.status("tapecheck: followed 1 of 2");
  await code.screenshot("notebook");
});

test("fix-all on save edits the saved file and no other", async (t) => {
  const mended = (text) => text.replace("y += 1", "y = y + 1");
  const layers = "def shift(x):\n    y = x.exp()\n    y += 1\n    return y\n";
  const start = "import torch\nfrom layers import shift\nx = torch.ones(3, requires_grad=True)\n";
  const own = "y = x.exp()\ny += 1\ny.sum().backward()\n";
  const main = `${start}${own}shift(x).sum().backward()\n`;
  const inline = (text, library) => text.replace("from layers import shift\n", library);
  assert.match(underTorch(inline(main, mended(layers))).stderr, /inplace operation/);
  assert.match(underTorch(inline(mended(main), layers)).stderr, /inplace operation/);
  assert.equal(underTorch(inline(mended(main), mended(layers))).status, 0);

  const code = await openWorkbench(t, {
    file: "main.py",
    settings: { "editor.codeActionsOnSave": { "source.fixAll.tapecheck": "explicit" } },
    prepare(project) {
      write(join(project, "main.py"), main);
      write(join(project, "layers.py"), layers);
    },
  });
  const saved = (name) => readFileSync(join(code.project, name), "utf8");
  await code.errors.nth(1).waitFor();
  await code.page.keyboard.press("Control+s");
  await code.page.locator(".view-line", { hasText: /y.=.y.\+.1/ }).waitFor();
  await until("the save", () => saved("main.py") === mended(main));
  await code.errorCount(1).waitFor();
  assert.equal(await code.page.locator(".tab", { hasText: "layers.py" }).count(), 0);
  assert.equal(saved("layers.py"), layers);
});

test("a notebook: squiggle and fix", async (t) => {
  const [before, loop] = BROKEN.trimEnd().split(/\n\n(?=state)/);
  const notebook = notebookOf(`%pip list\n${before}`, loop);
  const code = await openWorkbench(t, {
    file: "train.ipynb",
    prepare: (project) => write(join(project, "train.ipynb"), notebook),
  });
  await code.errors.waitFor();
  await code.errorCount(1).waitFor();
  await code.lens("trains cell").waitFor();
  await code.openLightbulb();
  await code.chooseAction("Detach");
  await code.errors.waitFor({ state: "detached" });
  await code.save();
  const saved = () => readFileSync(join(code.project, "train.ipynb"), "utf8");
  await until("the save", () => /detach.*"nbformat_minor": 2\s*}\s*$/s.test(saved()));
  const sources = JSON.parse(saved()).cells.map((each) => [each.source].flat().join(""));
  assert.deepEqual(sources, ["# Trial", `%pip list\n${before}`, `${loop}.detach()`]);
});

test("an untrusted workspace cannot choose what runs", async (t) => {
  const plant = "import sys, pathlib, tests.lsp.planted as p; p.plant(pathlib.Path(sys.argv[1]))";
  const code = await openWorkbench(t, {
    file: "main.py",
    trusted: false,
    prepare(project) {
      execFileSync(process.env.PYTHON, ["-c", plant, project], { cwd: repository });
      const python = join(project, ".venv", "bin", "python");
      const settings = { "tapecheck.serverPython": python, "tapecheck.environment": python };
      write(join(project, ".vscode", "settings.json"), JSON.stringify(settings));
      return [join(project, ".venv", "bin"), "."];
    },
  });
  await code.page.locator('[id="status.workspaceTrust"]').waitFor();
  await code.errors.first().waitFor();
  assert.deepEqual(readdirSync(join(code.project, "traces")), []);
});

test("a wrong Python is explained; then an untitled file, a restart and the log", async (t) => {
  const code = await openWorkbench(t, {
    file: "empty.py",
    settings: { "files.defaultLanguage": "python" },
    prepare(project, data) {
      write(join(project, "empty.py"), "");
      const settings = JSON.stringify({ "tapecheck.serverPython": "/no/such/python" });
      write(join(data, "Machine", "settings.json"), settings);
    },
  });
  const { page } = code;
  await page.locator(".notification-toast", { hasText: "/no/such/python" }).waitFor();

  await code.command("File: New Untitled Text File");
  await page.locator(".tab.active", { hasText: "Untitled-1" }).waitFor();
  await page.locator('.monaco-editor[data-uri^="untitled"] .view-lines').click();
  await code.replaceText("import torch; torch.ones(1, requires_grad=True).add_(1)");
  await page.locator(".view-line", { hasText: "add_(1)" }).waitFor();
  await code.changeSettings("Remote", {});
  await code.errors.waitFor();
  const starts = page.locator(".view-line", { hasText: /Running.the.server.on.Python/ });
  await code.command("tapecheck: Show Log");
  await starts.first().waitFor();
  await code.command("tapecheck: Restart Server");
  await starts.nth(1).waitFor();
  await code.errors.waitFor();
  await code.errorCount(1).waitFor();
});
