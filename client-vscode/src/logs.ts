// Where a traceback may be: in a selection, a cell's output or the clipboard.
import * as vscode from "vscode";

export interface Log {
  /** As a message names it. */
  place: string;
  text: string;
  /** The notebook that it came from. */
  near?: vscode.Uri;
}

const ERROR = "application/vnd.code.notebook.error";
const STREAMS = ["application/vnd.code.notebook.stdout", "application/vnd.code.notebook.stderr"];

/** The likeliest to be meant comes first. The clipboard is read only if it comes to that. */
export async function* logsAtHand(): AsyncGenerator<Log> {
  const editor = vscode.window.activeTextEditor;
  if (editor && !editor.selection.isEmpty) {
    yield { place: "the selection", text: editor.document.getText(editor.selection) };
  }
  const { notebook, selection } = vscode.window.activeNotebookEditor ?? {};
  for (const cell of notebook?.getCells(selection) ?? []) {
    yield outputOf(cell);
  }
  yield { place: "the clipboard", text: await vscode.env.clipboard.readText() };
}

/** With what the cell printed, since anomaly mode's trace is a warning. */
export function outputOf(cell: vscode.NotebookCell): Log {
  const parts = cell.outputs
    .flatMap((output) => output.items)
    .filter(({ mime }) => mime === ERROR || STREAMS.includes(mime))
    .map(({ mime, data }) => {
      const text = new TextDecoder().decode(data);
      return mime === ERROR ? tracebackOf(JSON.parse(text)) : text;
    });
  return { place: "the cell's output", text: parts.join("\n"), near: cell.notebook.uri };
}

function tracebackOf(error: { name?: string; message?: string; stack?: string }): string {
  return error.stack || `${error.name}: ${error.message}`;
}

/** An extension can only get at it through the clipboard. */
export async function terminalSelection(): Promise<Log> {
  const { clipboard } = vscode.env;
  const before = await clipboard.readText();
  await vscode.commands.executeCommand("workbench.action.terminal.copySelection");
  const text = await clipboard.readText();
  await clipboard.writeText(before);
  return { place: "the terminal's selection", text };
}
