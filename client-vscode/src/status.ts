// The server's state, how much of the active file it followed and for which launch, in the
// language status menu.
import * as vscode from "vscode";
import { hasLaunches, type Launches } from "./launches";
import { withoutIcons, withoutLinks } from "./requests";

const LONGEST_COMMAND = 60;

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

  private state = { isRunning: false, detail: "" };

  constructor(private readonly launches: Launches) {
    this.item.name = "tapecheck";
    this.item.text = "tapecheck";
  }

  show(state: "starting" | "running" | "stopped", detail: string = state): void {
    const { Error: failed, Information: fine } = vscode.LanguageStatusSeverity;
    this.item.busy = state === "starting";
    this.item.severity = state === "stopped" ? failed : fine;
    this.state = { isRunning: state === "running", detail };
    if (state !== "running") {
      this.files.clear();
    }
    this.showActiveFile();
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

  showActiveFile(): void {
    const document = vscode.window.activeTextEditor?.document;
    const notebook = vscode.workspace.notebookDocuments.find((each) =>
      each.getCells().some((cell) => cell.document === document),
    );
    const file = document && this.files.get((notebook ?? document).uri.toString());
    this.item.text = file ? `tapecheck: ${summary(file)}` : "tapecheck";
    if (this.state.isRunning && document && hasLaunches(document)) {
      this.item.detail = launchInWords(this.launches.choices[document.uri.toString()]);
      this.item.command = { title: "Choose Launch", command: "tapecheck.chooseLaunch" };
    } else {
      this.item.detail = this.state.detail;
      this.item.command = { title: "Show Log", command: "tapecheck.showLog" };
    }
  }
}

function launchInWords(command: string | undefined): string {
  if (!command) {
    return command === undefined ? "automatic launches" : "its defaults";
  }
  const isLong = command.length > LONGEST_COMMAND;
  return withoutIcons(withoutLinks(isLong ? `${command.slice(0, LONGEST_COMMAND)}...` : command));
}

function summary({ checked, backwards, followed }: FileStatus): string {
  if (!checked) {
    return "not checked";
  }
  return backwards ? `followed ${followed} of ${backwards}` : "no backward in this file";
}
