// Shows a rule's page rendered, where the server's link would open its Markdown as text.
import * as vscode from "vscode";

export const SHOW_RULE = "tapecheck.showRule";

export async function showRule(page: string): Promise<void> {
  await vscode.commands.executeCommand("markdown.showPreviewToSide", vscode.Uri.parse(page));
}

export function linkToRenderedPages(diagnostics: vscode.Diagnostic[]): void {
  for (const { code } of diagnostics) {
    if (typeof code === "object") {
      const query = encodeURIComponent(JSON.stringify([code.target.toString()]));
      code.target = vscode.Uri.from({ scheme: "command", path: SHOW_RULE, query });
    }
  }
}
