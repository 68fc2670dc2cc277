// Stand-ins for a Python, the Python extension, and VS Code with its language client.
import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fromClient, repository, scratch, write } from "./workbench.mjs";

/** It reports this version under the name that it was started by, and leaves a trace. */
export function python(name, minor) {
  const path = join(scratch, name);
  write(path, `#!/bin/sh\n: > '${path}.ran'\necho "[\\"$0\\", 3, ${minor}]"\n`);
  chmodSync(path, 0o755);
  return path;
}

function event() {
  const listeners = new Set();
  const subscribe = (listener) => {
    listeners.add(listener);
    return { dispose: () => listeners.delete(listener) };
  };
  return Object.assign(subscribe, { fire: (value) => [...listeners].map((each) => each(value)) });
}

/** It knows nothing until it is told, and its search lasts until `finishSearch`. */
export class PythonEnvironments {
  known = [];
  active = "python";
  onDidChangeEnvironments = event();
  onDidChangeActiveEnvironmentPath = event();
  #search = new Promise((resolve) => {
    this.finishSearch = resolve;
  });

  getActiveEnvironmentPath() {
    return { path: this.active };
  }

  refreshEnvironments() {
    return this.#search;
  }

  learn(path) {
    this.known.push({ path, executable: { uri: { fsPath: path } } });
    this.onDidChangeEnvironments.fire();
  }
}

const bundle = join(scratch, "extension.cjs");
await fromClient("esbuild").build({
  entryPoints: [join(repository, "client-vscode", "src", "extension.ts")],
  outfile: bundle,
  bundle: true,
  packages: "external",
  platform: "node",
  format: "cjs",
});

/** Activates the extension in a new window, which records its servers and its error messages. */
export async function activate({ environments, settings = {} }) {
  const window = { environments, settings, servers: [], errors: [], commands: {} };
  window.onDidChangeExtensions = event();
  const ignore = () => {};
  const vscode = {
    LanguageStatusSeverity: {},
    commands: { registerCommand: (name, run) => Object.assign(window.commands, { [name]: run }) },
    extensions: {
      onDidChange: window.onDidChangeExtensions,
      getExtension: () => window.environments && { activate: async () => window },
    },
    languages: { createLanguageStatusItem: () => ({}) },
    window: {
      onDidChangeActiveTextEditor: event(),
      createOutputChannel: () => ({ info: ignore, warn: ignore, error: ignore }),
      showErrorMessage: (message) => void window.errors.push(message),
    },
    workspace: {
      isTrusted: true,
      notebookDocuments: [],
      onDidCloseNotebookDocument: event(),
      onDidCloseTextDocument: event(),
      getConfiguration: () => ({ get: (key, fallback) => settings[key] ?? fallback }),
      onDidChangeConfiguration: event(),
      onDidChangeWorkspaceFolders: event(),
      onDidGrantWorkspaceTrust: event(),
    },
  };
  class LanguageClient {
    onDidChangeState = event();
    onNotification = ignore;

    constructor(_id, _name, { command }, { initializationOptions }) {
      Object.assign(this, { command, initializationOptions });
    }

    async start() {
      Object.assign(this, { isRunning: true, settings: this.initializationOptions() });
      window.servers.push(this);
    }

    async sendNotification(_type, { settings }) {
      this.settings = settings.tapecheck;
    }

    needsStop() {
      return this.isRunning;
    }

    async dispose() {
      this.isRunning = false;
    }
  }
  const client = { LanguageClient, DidChangeConfigurationNotification: {} };
  const modules = { vscode, "vscode-languageclient/node": client };
  const module = {};
  const load = new Function("module", "require", readFileSync(bundle, "utf8"));
  load(module, (name) => modules[name] ?? fromClient(name));
  const context = {
    subscriptions: [],
    workspaceState: { get: (_, fallback) => fallback },
    extensionPath: scratch,
    asAbsolutePath: (path) => path,
  };
  await module.exports.activate(context);
  return window;
}
