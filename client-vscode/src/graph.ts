// Shows the server's picture of a finding or a backward, and goes to the line of a node that is clicked.
import * as vscode from "vscode";
import type { LanguageClient, Location } from "vscode-languageclient/node";

export interface Graph {
  title: string;
  html: string;
  locations: (Location | null)[];
}

export function showGraph(client: LanguageClient, graph: Graph | null): void {
  if (!graph) {
    void vscode.window.showInformationMessage("tapecheck: there is nothing to draw there now.");
    return;
  }
  const viewColumn = vscode.window.activeTextEditor?.viewColumn ?? vscode.ViewColumn.One;
  const panel = vscode.window.createWebviewPanel(
    "tapecheck.graph",
    graph.title,
    vscode.ViewColumn.Beside,
    { enableScripts: true, localResourceRoots: [] },
  );
  panel.webview.html = graph.html;
  panel.webview.onDidReceiveMessage(async (node: number) => {
    const location = graph.locations[node];
    if (location) {
      const { uri, range } = client.protocol2CodeConverter.asLocation(location);
      await vscode.commands.executeCommand("vscode.open", uri, { selection: range, viewColumn });
    }
  });
}
