// The commands in the palette that need the server.
import * as vscode from "vscode";
import type { LanguageClient } from "vscode-languageclient/node";
import type { Launches } from "./launches";
import { logsAtHand, outputOf, terminalSelection } from "./logs";
import { checkWorkspace, clearWorkspace } from "./problems";
import { inform } from "./requests";
import { dismissAnswers, explain } from "./tracebacks";

type Run = (client: LanguageClient, subject?: vscode.NotebookCell | vscode.Uri) => Promise<void>;

export function registerCommands(
  running: () => Promise<LanguageClient | undefined>,
  launches: Launches,
): vscode.Disposable[] {
  const commands: Record<string, Run> = {
    // A cell's menu passes the cell, and an editor's its URI.
    explainTraceback: (client, subject) =>
      explain(client, subject && "outputs" in subject ? [outputOf(subject)] : logsAtHand()),
    explainTerminalSelection: async (client) => explain(client, [await terminalSelection()]),
    dismissAnswers,
    checkWorkspace,
    clearWorkspace,
    chooseLaunch: (client) => launches.choose(client),
  };
  return Object.entries(commands).map(([name, run]) =>
    vscode.commands.registerCommand(`tapecheck.${name}`, async (subject) => {
      const client = await running();
      await (client
        ? run(client, subject)
        : inform("the server is not running. Its log says why."));
    }),
  );
}
