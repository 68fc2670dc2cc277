// What the extension does as the Python extension learns of environments, among stand-ins.
import assert from "node:assert/strict";
import { dirname } from "node:path";
import { test } from "node:test";
import { activate, PythonEnvironments, python } from "./stand-ins.mjs";
import { until } from "./workbench.mjs";

const old = python("old/python", 8);
const recent = python("recent/python3", 11);
const newest = python("newest/python3", 13);

async function open(onPath, settings = {}) {
  process.env.PATH = dirname(onPath);
  return await activate({ environments: new PythonEnvironments(), settings });
}

const started = (window) => window.servers.map((server) => server.command);
const running = (window) => window.servers.filter((s) => s.isRunning).map((s) => s.command);

/** A restart waits its turn, so all that came before it has happened. It starts one more server. */
const restart = (window) => window.commands["tapecheck.restart"]();

test("a Python that is found late starts the server, with no error meanwhile", async () => {
  const window = await open(old);
  assert.deepEqual(started(window), []);
  window.environments.learn(recent);
  await until("the server", () => running(window).length);
  window.environments.finishSearch();
  await restart(window);
  assert.deepEqual(started(window), [recent, recent]);
  assert.deepEqual(window.errors, []);
});

test("that there is no Python is said once the search is over, and one can still come", async () => {
  const window = await open(old);
  window.environments.learn(old);
  assert.deepEqual(window.errors, []);
  window.environments.finishSearch();
  await until("the error", () => window.errors.length);
  window.environments.learn(recent);
  await until("the server", () => running(window).length);
  assert.equal(window.errors.length, 1);
  assert.match(window.errors[0], /found none/);
});

test("the server does not wait for the search, and moves only to a better Python", async () => {
  const window = await open(recent);
  assert.deepEqual(running(window), [recent]);
  window.environments.learn(python("equal/python", 11));
  await restart(window);
  assert.deepEqual(started(window), [recent, recent]);
  window.environments.learn(newest);
  await until("the move", () => started(window).includes(newest));
  assert.deepEqual(running(window), [newest]);
});

test("the setting waits for no search, and gives way to nothing that is found", async () => {
  const wrong = await open(old, { serverPython: old });
  assert.match(wrong.errors[0], /tapecheck\.serverPython is/);

  const window = await open(old);
  window.settings.serverPython = recent;
  await restart(window);
  window.environments.learn(newest);
  await restart(window);
  assert.deepEqual(started(window), [recent, recent]);
});

test("a Python extension that is installed later is followed", async () => {
  process.env.PATH = dirname(recent);
  const window = await activate({ environments: undefined });
  const [server] = window.servers;
  assert.equal(server.settings.environment, null);

  window.environments = Object.assign(new PythonEnvironments(), { active: old });
  window.onDidChangeExtensions.fire();
  await until("the active environment", () => server.settings.environment === old);
  window.environments.active = recent;
  window.environments.onDidChangeActiveEnvironmentPath.fire();
  await until("the next one", () => server.settings.environment === recent);
  assert.deepEqual(started(window), [recent]);
});
