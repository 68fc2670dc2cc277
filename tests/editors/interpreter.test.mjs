// How the extension chooses the server's Python, among stand-ins that report a version.
import assert from "node:assert/strict";
import { existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { python } from "./stand-ins.mjs";
import { fromClient, repository, scratch } from "./workbench.mjs";

const outfile = join(scratch, "interpreter.cjs");
const entryPoints = [join(repository, "client-vscode", "src", "interpreter.ts")];
await fromClient("esbuild").build({ entryPoints, outfile, platform: "node", format: "cjs" });
const { findInterpreter } = fromClient(outfile);

async function find(folders, search = {}) {
  process.env.PATH = folders.map((folder) => join(scratch, folder)).join(":");
  const workspaceFolders = [join(scratch, "project")];
  const usual = { chosen: "", known: [], workspaceFolders, trusted: true, cwd: scratch };
  return (await findInterpreter({ ...usual, ...search })).executable;
}

const old = python("old/python", 8);
const recent = python("recent/python3", 11);
const newest = python("newest/python3.13", 13);
const own = python("project/.venv/bin/python", 14);
symlinkSync(join(scratch, "project/.venv/bin"), join(scratch, "link"));

test("the newest Python outside the workspace is taken", async () => {
  assert.equal(await find(["project/.venv/bin", "old", "recent", "newest"]), newest);
  assert.equal(await find(["old"], { known: [recent] }), recent);
  assert.equal(existsSync(`${own}.ran`), false);
});

test("another name for the same Python does not change the choice", async () => {
  const link = join(scratch, "other-name");
  symlinkSync(recent, link);
  assert.equal(await find(["recent"], { known: [link] }), recent);
});

test("the workspace's Python is a last resort, and only when trusted", async () => {
  const folders = ["project/.venv/bin", "link", "old"];
  await assert.rejects(find(folders, { trusted: false, known: [own] }), /Python 3\.11 or later/);
  assert.equal(existsSync(`${own}.ran`), false);
  assert.equal(await find(folders), own);
});

test("the setting is obeyed or refused, never replaced", async () => {
  assert.equal(await find(["newest"], { chosen: recent }), recent);
  await assert.rejects(find(["newest"], { chosen: old }), /tapecheck\.serverPython is/);
});
