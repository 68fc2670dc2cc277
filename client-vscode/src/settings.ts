// What the server is told of the editor's settings and of the project's Python environment.
import { homedir } from "node:os";
import * as path from "node:path";
import * as vscode from "vscode";
import type { PythonEnvironments } from "./python";

export function serverSettings(python: PythonEnvironments | undefined) {
  const folders = vscode.workspace.workspaceFolders ?? [];
  const folderEnvironments = folders.flatMap(({ uri }) => {
    const environment = environmentOf(uri, python);
    return environment ? [[uri.toString(), environment]] : [];
  });
  return {
    environment: environmentOf(folders[0]?.uri, python) ?? null,
    folderEnvironments: Object.fromEntries(folderEnvironments),
    inlayHints: vscode.workspace.getConfiguration("tapecheck").get<string>("inlayHints"),
    codeLens: vscode.workspace.getConfiguration("tapecheck").get<boolean>("codeLens"),
    workspaceProblems: vscode.workspace
      .getConfiguration("tapecheck")
      .get<boolean>("workspaceProblems"),
    showsGraphs: true,
    showsStatus: true,
  };
}

function environmentOf(folder: vscode.Uri | undefined, python: PythonEnvironments | undefined) {
  const setting = vscode.workspace.getConfiguration("tapecheck", folder).get<string>("environment");
  if (setting) {
    return path.resolve(folder?.fsPath ?? homedir(), setting.replace(/^~(?=[/\\])/, homedir));
  }
  // With no interpreter selected, the Python extension answers with the bare word "python".
  const active = python?.getActiveEnvironmentPath(folder).path;
  return active && path.isAbsolute(active) ? active : undefined;
}
