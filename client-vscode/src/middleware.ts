// What the extension does to the server's answers before VS Code gets them.
import type { LanguageClient, Middleware } from "vscode-languageclient/node";
import { showGraph } from "./graph";
import type { LastingCommands } from "./lightbulb";
import { linkToRenderedPages, SHOW_RULE, showRule } from "./rules";

export function middleware(client: () => LanguageClient, commands: LastingCommands): Middleware {
  return {
    async executeCommand(command, args, next) {
      if (command === SHOW_RULE) {
        return showRule(args[0]);
      }
      const answer = await next(command, args);
      return command === "tapecheck.graph" ? showGraph(client(), answer) : answer;
    },
    async provideCodeActions(document, range, context, token, next) {
      return commands.adopt(await next(document, range, context, token));
    },
    async provideDiagnostics(document, previous, token, next) {
      const report = await next(document, previous, token);
      linkToRenderedPages(report && "items" in report ? report.items : []);
      return report;
    },
    handleDiagnostics(uri, diagnostics, next) {
      linkToRenderedPages(diagnostics);
      next(uri, diagnostics);
    },
  };
}
