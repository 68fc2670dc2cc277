// Real VS Code (code-server, on loopback) with the built .vsix, seen through Chromium.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  writeFileSync,
} from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

export const repository = fileURLToPath(new URL("../..", import.meta.url));
export const fromClient = createRequire(join(repository, "client-vscode", "package.json"));

const { SCREENSHOTS } = process.env;
const PATIENCE_MS = 90_000;
// VS Code drops a pending fix-all whenever any extension registers code actions. These do so at no
// fixed time after it has read a JSON file of its own. A browser cannot run those of the kind "ui".
const LATE_EXTENSIONS = [
  "vscode.extension-editing",
  "vscode.json-language-features",
  "vscode.typescript-language-features",
];
const SETTINGS = {
  "workbench.startupEditor": "none",
  "workbench.colorTheme": "Dark Modern",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "security.workspace.trust.startupPrompt": "never",
  "chat.disableAIFeatures": true,
  "breadcrumbs.enabled": false,
  "editor.autoClosingBrackets": "never",
  "editor.autoClosingQuotes": "never",
  "editor.autoSurround": "never",
  "editor.cursorBlinking": "solid",
  "editor.hover.above": false,
  "editor.minimap.enabled": false,
  "editor.occurrencesHighlight": "off",
  "files.autoSave": "off",
  "git.enabled": false,
  "remote.extensionKind": Object.fromEntries(LATE_EXTENSIONS.map((id) => [id, ["ui"]])),
  "telemetry.telemetryLevel": "off",
  "terminal.integrated.gpuAcceleration": "off",
  "workbench.editor.enablePreview": false,
  "workbench.editor.useModal": "off",
};

export function write(path, text) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

export const scratch = realpathSync(mkdtempSync(join(tmpdir(), "tapecheck-")));
process.on("exit", () => spawnSync("/bin/rm", ["-rf", scratch]));

export async function until(what, condition) {
  for (const end = Date.now() + PATIENCE_MS; Date.now() < end; await sleep(100)) {
    const result = await condition();
    if (result) {
      return result;
    }
  }
  throw new Error(`timed out waiting for ${what}`);
}

/** `prepare` fills the project, and may return folders to put first on PATH. */
export async function openWorkbench(test, { file, prepare, trusted = true, settings = {} }) {
  const home = mkdtempSync(join(scratch, "home-"));
  const project = join(home, "my project");
  const [data, extensions] = [join(home, "data"), join(scratch, "extensions")];
  write(join(data, "User", "settings.json"), JSON.stringify({ ...SETTINGS, ...settings }));
  mkdirSync(project);
  const folders = [...(prepare(project, data) ?? []), dirname(process.env.PYTHON)];

  // Not through its wrapper, which splits arguments at spaces.
  const node = join(process.env.CODE_SERVER, "bin", "node");
  const entry = join(process.env.CODE_SERVER, "share", "code-server", "out", "node", "entry.js");
  const common = [entry, "--user-data-dir", data, "--extensions-dir", extensions];
  const PATH = [...folders, "/usr/bin", "/bin"].join(delimiter);
  const env = { HOME: home, TMPDIR: home, EXTENSIONS_GALLERY: "{}", PATH };
  const vsix = join(repository, "client-vscode", "tapecheck.vsix");
  if (!existsSync(extensions)) {
    execFileSync(node, [...common, "--install-extension", vsix], { env });
  }

  const flags = ["--bind-addr", "127.0.0.1:0", "--auth", "none", "--disable-proxy"];
  flags.push("--disable-telemetry", "--disable-update-check");
  flags.push(...(trusted ? ["--disable-workspace-trust"] : []));
  const stdio = ["ignore", "pipe", "ignore"];
  const server = spawn(node, [...common, ...flags], { env, stdio, detached: true });
  const exited = once(server, "exit");
  let browser;
  let page;
  test.after(async () => {
    if (SCREENSHOTS && page && !test.passed) {
      await page.screenshot({ path: join(SCREENSHOTS, `failed ${test.name}.png`) });
    }
    await browser?.close();
    if (server.exitCode === null && server.signalCode === null) {
      process.kill(-server.pid, "SIGKILL");
    }
    await exited;
  });
  let output = "";
  server.stdout.on("data", (chunk) => {
    output += chunk;
  });
  const address = () => output.match(/listening on http:\/\/(127\.0\.0\.1:\d+)\//)?.[1];
  await until("code-server", address);

  browser = await fromClient("playwright-core").chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: ["--disable-gpu", "--disable-quic"],
    timeout: PATIENCE_MS,
  });
  const viewport = { width: 1000, height: 620 };
  const permissions = ["clipboard-read", "clipboard-write"];
  page = await browser.newPage({
    viewport,
    permissions,
    deviceScaleFactor: SCREENSHOTS ? 1.25 : 1,
  });
  page.setDefaultTimeout(PATIENCE_MS);
  await page.goto(`http://${address()}/?folder=${encodeURIComponent(project)}`);
  const workbench = new Workbench(page, project, data);
  await workbench.loaded();
  if (file) {
    await workbench.open(file);
  }
  return workbench;
}

class Workbench {
  constructor(page, project, data) {
    Object.assign(this, { page, project, data });
    this.errors = page.locator(".monaco-editor .squiggly-error");
    this.warnings = page.locator(".monaco-editor .squiggly-warning");
  }

  /**
   * Until then VS Code has no commands of extensions, and opens a notebook as its JSON. Its own
   * last code actions register seconds after its last phase, the fourth, has begun.
   */
  async loaded() {
    const marks = ["code/didLoadExtensions", "code/didCreateWorkbenchContributions/4"];
    const hasAll = (names) => names.every((name) => performance.getEntriesByName(name).length);
    await this.page.waitForFunction(hasAll, marks);
  }

  async open(file) {
    const { page } = this;
    const editor = file.endsWith(".ipynb") ? ".notebookOverlay" : ".editor-instance";
    await page.locator(".explorer-item", { hasText: file }).click();
    await page.locator(".tab.active", { hasText: file }).waitFor();
    await page.locator(`${editor} .view-line:visible`).first().waitFor();
  }

  saved(file) {
    return readFileSync(join(this.project, file), "utf8");
  }

  line(text) {
    return this.page.locator(".view-line", { hasText: text });
  }

  lens(title) {
    return this.page.locator(".codelens-decoration:visible", { hasText: title });
  }

  /** A row of the list that is open at the top. */
  row(text) {
    return this.page.locator(".quick-input-list .monaco-list-row:visible", { hasText: text });
  }

  notification(text) {
    return this.page.locator(".notification-toast", { hasText: text });
  }

  async command(name) {
    await this.page.keyboard.press("F1");
    await this.page.locator(".quick-input-box input").fill(`>${name}`);
    const label = `:is([aria-label="${name}"], [aria-label^="${name},"], [aria-label^="${name} ("])`;
    await this.page.locator(`.quick-input-list .monaco-list-row${label}`).first().click();
  }

  errorCount(count) {
    const label = `:is([aria-label="Errors: ${count}"], [aria-label^="Errors: ${count},"])`;
    return this.page.locator(`[id="status.problems"] a${label}`);
  }

  /** Opens the menu under `{ }`, and gives our item once it has this text. */
  async status(text) {
    const menu = this.page.locator('[id="status.languageStatus"]');
    await menu.locator(`[aria-label*="${text}"]`).waitFor();
    await menu.click();
    const item = this.page.locator(".hover-language-status", { hasText: text });
    await item.waitFor();
    return item;
  }

  /** Squiggles lie under the text, so they take no pointer events themselves. */
  async pointAt(locator, offset = 12) {
    const box = await until("a place to point at", () => locator.boundingBox());
    await this.page.mouse.move(box.x + offset, box.y + box.height / 2, { steps: 3 });
  }

  async pointAway() {
    await this.page.mouse.move(900, 15);
    await this.page.locator(".monaco-hover:visible").waitFor({ state: "hidden" });
  }

  async hover(locator, offset, ...texts) {
    await this.pointAway();
    await this.pointAt(locator, offset);
    for (const text of texts) {
      await this.page.locator(".monaco-hover:visible", { hasText: text }).waitFor();
    }
  }

  /** Clicks the squiggle and the lightbulb. Lenses move the text, so wait for them first. */
  async openLightbulb() {
    const { page, errors: squiggle } = this;
    await this.pointAway();
    await this.pointAt(squiggle);
    await page.mouse.down();
    await page.mouse.up();
    // For a moment it stays on the line that the cursor has left.
    const bulb = page.locator(".lightBulbWidget:visible, [class*=gutter-lightbulb]").first();
    await until("the lightbulb", async () => {
      const [own, line] = await Promise.all([bulb.boundingBox(), squiggle.boundingBox()]);
      return own && line && Math.abs(own.y - line.y) < 1.5 * line.height;
    });
    await bulb.click();
    await page.locator(".action-widget .monaco-list").waitFor();
  }

  async chooseAction(text) {
    const action = this.page.locator(".action-widget .monaco-list-row.action", { hasText: text });
    await this.pointAt(action.first()); // the menu ignores clicks until the pointer has moved
    await action.first().click();
  }

  /** In the editor that has the focus. */
  async replaceText(text) {
    await this.page.keyboard.press("Control+a");
    await this.page.keyboard.insertText(text);
  }

  async save() {
    await this.page.locator(".tab.active.dirty").waitFor();
    await this.page.keyboard.press("Control+s");
    await this.page.locator(".tab.active.dirty").waitFor({ state: "detached" });
  }

  /** In the editor: VS Code may not yet be watching the file on disk. */
  async changeSettings(scope, settings) {
    const tab = this.page.locator(".tab.active", { hasText: "settings.json" });
    await this.command(`Preferences: Open ${scope} Settings (JSON)`);
    await tab.waitFor();
    await this.page.locator('.monaco-editor.focused[data-uri$="settings.json"]').waitFor();
    await this.replaceText(JSON.stringify(settings));
    await this.save();
    await this.command("View: Close Editor");
    await tab.waitFor({ state: "detached" });
  }

  async screenshot(name, viewport) {
    if (SCREENSHOTS) {
      if (viewport) {
        await this.page.setViewportSize(viewport);
      }
      let last;
      await until("a still picture", async () => {
        const before = last;
        last = await this.page.screenshot({ animations: "disabled" });
        return before?.equals(last);
      });
      write(join(SCREENSHOTS, `${name}.png`), last);
    }
  }
}
