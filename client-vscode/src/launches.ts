// Lets the user choose the launch that a script is checked for, and remembers it for the workspace.
import * as path from "node:path";
import * as vscode from "vscode";
import type { LanguageClient } from "vscode-languageclient/node";
import { execute, inform, withoutIcons, withoutLinks } from "./requests";

/** A command by its script's URI. An empty one stands for the script's defaults. */
type Choices = Record<string, string>;

interface Offered {
  command: string;
  foundIn: string | null;
}

interface Item extends vscode.QuickPickItem {
  command?: string;
}

const KEY = "launches";

export class Launches {
  constructor(
    private readonly memory: vscode.Memento,
    private readonly onChange: () => Promise<void>,
  ) {}

  get choices(): Choices {
    return this.memory.get<Choices>(KEY, {});
  }

  async choose(client: LanguageClient): Promise<void> {
    const script = vscode.window.activeTextEditor?.document;
    if (!script || !hasLaunches(script)) {
      return inform("open the script whose launch you want to choose.");
    }
    const uri = script.uri.toString();
    const current = this.choices[uri];
    const offered = await execute<Offered[]>(client, "tapecheck.launches", [uri]);
    const typing: Item = { label: "$(edit) Type a command..." };
    const title = `Check ${path.basename(script.fileName)} as this starts it`;
    const picked = await vscode.window.showQuickPick([...items(offered, current), typing], {
      title,
    });
    const command = picked === typing ? await typed(client, script, current) : picked?.command;
    if (picked && (picked !== typing || command)) {
      const { [uri]: _, ...others } = this.choices;
      await this.memory.update(KEY, command === undefined ? others : { ...others, [uri]: command });
      await this.onChange();
    }
  }
}

export function hasLaunches(document: vscode.TextDocument): boolean {
  return document.languageId === "python" && document.uri.scheme === "file";
}

function items(offered: Offered[], current: string | undefined): Item[] {
  const commands = offered.map(({ command, foundIn }) => ({
    command,
    description: foundIn ?? "the setting launches",
  }));
  if (current && !offered.some(({ command }) => command === current)) {
    commands.push({ command: current, description: "typed" });
  }
  const all: Item[] = [
    { label: "Automatic", description: "as tapecheck check does" },
    { label: "Defaults", description: "without any launch", command: "" },
    ...commands.map((each) => ({ ...each, label: withoutIcons(each.command) })),
  ];
  return all.map((item) => ({
    ...item,
    iconPath: new vscode.ThemeIcon(item.command === current ? "check" : "blank"),
  }));
}

async function typed(client: LanguageClient, script: vscode.TextDocument, current?: string) {
  const name = vscode.workspace.asRelativePath(script.uri, false);
  const value = current || `python ${/\s/.test(name) ? `"${name}"` : name} `;
  const command = await vscode.window.showInputBox({
    prompt: "The command is read, and never run.",
    value,
    valueSelection: [value.length, value.length],
    async validateInput(text) {
      const values = [script.uri.toString(), text.trim()];
      const refusal = await execute<string | null>(client, "tapecheck.tryLaunch", values);
      return refusal && withoutLinks(refusal);
    },
  });
  return command?.trim();
}
