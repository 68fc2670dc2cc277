// Makes the commands in the lightbulb's menu work for as long as the menu is open.
//
// VS Code holds a command's arguments only until it asks for code actions again. It does so 250 ms
// after the cursor or a marker moves, and leaves an open menu as it is, whose commands then fail
// with "Actual command not found". A command without arguments is called by its name alone.
import * as vscode from "vscode";

const MOST_KEPT_COMMANDS = 200;

type Action = vscode.Command | vscode.CodeAction;

export class LastingCommands implements vscode.Disposable {
  /** By the call that each stands for, the least recently offered first. */
  private readonly kept = new Map<string, { id: string; registration: vscode.Disposable }>();
  private made = 0;

  adopt(actions: Action[] | null | undefined): Action[] | null | undefined {
    for (const action of actions ?? []) {
      if (typeof action.command === "object" && action.command.arguments?.length) {
        action.command = { title: action.command.title, command: this.nameFor(action.command) };
      }
    }
    return actions;
  }

  dispose(): void {
    for (const { registration } of this.kept.values()) {
      registration.dispose();
    }
  }

  private nameFor({ command, arguments: values = [] }: vscode.Command): string {
    const call = JSON.stringify([command, values]);
    const entry =
      this.kept.get(call) ??
      this.register(() => vscode.commands.executeCommand(command, ...values));
    this.kept.delete(call);
    this.kept.set(call, entry);
    for (const [oldest, { registration }] of [...this.kept].slice(0, -MOST_KEPT_COMMANDS)) {
      registration.dispose();
      this.kept.delete(oldest);
    }
    return entry.id;
  }

  private register(run: () => unknown) {
    const id = `_tapecheck.action.${++this.made}`;
    return { id, registration: vscode.commands.registerCommand(id, run) };
  }
}
