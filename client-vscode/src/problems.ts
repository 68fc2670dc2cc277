// The commands that list and clear the problems of the whole workspace.
import * as vscode from "vscode";
import type { LanguageClient } from "vscode-languageclient/node";
import { execute, inform } from "./requests";

interface Summary {
  checked: number;
  unchecked: number;
  findings: number;
}

export async function checkWorkspace(client: LanguageClient): Promise<void> {
  if (!vscode.workspace.workspaceFolders?.length) {
    return inform("open a folder first.");
  }
  await vscode.commands.executeCommand("workbench.action.problems.focus");
  const summary = await execute<Summary | null>(client, "tapecheck.listProblems");
  if (summary) {
    const { checked, unchecked, findings } = summary;
    const rest = unchecked ? ` ${counted(unchecked, "file")} could not be checked.` : "";
    inform(`${counted(findings, "finding")} in ${counted(checked, "file")}.${rest}`);
  }
}

export function clearWorkspace(client: LanguageClient): Promise<void> {
  return execute(client, "tapecheck.clearProblems");
}

function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
