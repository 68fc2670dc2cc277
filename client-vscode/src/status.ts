// The server's state and how much of the active file it followed, in the language status menu.
import * as vscode from "vscode";

/** The server's `tapecheck/status`, for a script or a whole notebook. */
export interface FileStatus {
  uri: string;
  checked: boolean;
  backwards: number;
  followed: number;
}

export class Status implements vscode.Disposable {
  private readonly item = vscode.languages.createLanguageStatusItem("tapecheck", "python");
  private readonly files = new Map<string, FileStatus>();
  private readonly listeners = [
    vscode.window.onDidChangeActiveTextEditor(() => this.showActiveFile()),
    vscode.workspace.onDidCloseTextDocument(({ uri }) => this.files.delete(uri.toString())),
    vscode.workspace.onDidCloseNotebookDocument(({ uri }) => this.files.delete(uri.toString())),
  ];

  constructor() {
    this.item.name = "tapecheck";
    this.item.text = "tapecheck";
    this.item.command = { title: "Show Log", command: "tapecheck.showLog" };
  }

  show(state: "starting" | "running" | "stopped", detail: string = state): void {
    const { Error: failed, Information: fine } = vscode.LanguageStatusSeverity;
    this.item.busy = state === "starting";
    this.item.severity = state === "stopped" ? failed : fine;
    this.item.detail = detail;
    if (state !== "running") {
      this.files.clear();
      this.showActiveFile();
    }
  }

  learn(file: FileStatus): void {
    this.files.set(file.uri, file);
    this.showActiveFile();
  }

  dispose(): void {
    for (const each of [this.item, ...this.listeners]) {
      each.dispose();
    }
  }

  private showActiveFile(): void {
    const document = vscode.window.activeTextEditor?.document;
    const notebook = vscode.workspace.notebookDocuments.find((each) =>
      each.getCells().some((cell) => cell.document === document),
    );
    const file = document && this.files.get((notebook ?? document).uri.toString());
    this.item.text = file ? `tapecheck: ${summary(file)}` : "tapecheck";
  }
}

function summary({ checked, backwards, followed }: FileStatus): string {
  if (!checked) {
    return "not checked";
  }
  return backwards ? `followed ${followed} of ${backwards}` : "no backward in this file";
}
