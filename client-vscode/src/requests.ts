// What the commands share: a request to the server, and a message to the user.
import * as vscode from "vscode";
import { ExecuteCommandRequest, type LanguageClient } from "vscode-languageclient/node";

export function execute<Answer>(
  client: LanguageClient,
  command: string,
  values: unknown[] = [],
  token?: vscode.CancellationToken,
): Promise<Answer> {
  return client.sendRequest(ExecuteCommandRequest.type, { command, arguments: values }, token);
}

/** A notification takes `[text](command:...)` for a link, and a message may quote a log. */
export function withoutLinks(text: string): string {
  return text.replaceAll("](", "]\u200b(");
}

/** A list takes `$(name)` for an icon, and a shell command may have that. */
export function withoutIcons(text: string): string {
  return text.replace(/\$\([\w~-]+\)/g, "\\$&");
}

export function inform(message: string): void {
  void vscode.window.showInformationMessage(`tapecheck: ${withoutLinks(message)}`);
}
