// What the extension's page is made from.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { forExtensionPage } from "../../client-vscode/scripts/page.mjs";

const TEXT =
  "See [fixes](docs/fixes.md), [this](#part).\n\n![A lens](../docs/images/lens.png)\n\nEnd";
const START = "See fixes, [this](#part).\n\n";

test("with no address for them, pictures are left out and links become text", () => {
  assert.equal(forExtensionPage(TEXT), `${START}End`);
});

test("pictures are loaded from the address, which must be HTTPS", () => {
  const shown = `${START}![A lens](https://example.org/images/lens.png)\n\nEnd`;
  assert.equal(forExtensionPage(TEXT, "https://example.org/images/"), shown);
  assert.throws(() => forExtensionPage(TEXT, "http://example.org"), /must start with https/);
});

test("each picture of the page is in docs/images", () => {
  const readme = new URL("../../client-vscode/README.md", import.meta.url);
  const pictures = [...readFileSync(readme, "utf8").matchAll(/!\[.*?\]\((.+?)\)/g)];
  assert.ok(pictures.length > 0);
  for (const [, path] of pictures) {
    assert.ok(path.startsWith("../docs/images/") && existsSync(new URL(path, readme)), path);
  }
});
