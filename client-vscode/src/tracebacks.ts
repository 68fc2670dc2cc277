// Takes the user from a traceback to its culprit, and offers the fixes there.
import * as vscode from "vscode";
import { CodeActionRequest, type LanguageClient, type Range } from "vscode-languageclient/node";
import type { Log } from "./logs";
import { execute, inform, withoutIcons } from "./requests";

interface Place {
  uri: string;
  cell: number | null;
  range: Range;
}

interface Answer {
  rule: string;
  message: string;
  assumptions: string[];
  place: Place;
}

interface Remark {
  message: string;
  place: Place | null;
}

interface Explanation {
  answers: Answer[];
  remarks: Remark[];
  hasTraceback: boolean;
}

const MARK_PATIENCE_MS = 10_000;

/** Explains the first of the logs that holds a traceback. */
export async function explain(
  client: LanguageClient,
  logs: Iterable<Log> | AsyncIterable<Log>,
): Promise<void> {
  const [places, reasons] = [new Set(), new Set()];
  for await (const log of logs) {
    const explanation = await ask(client, log);
    if (!explanation) {
      return;
    }
    if (explanation.answers.length > 0) {
      if (explanation.remarks.length > 0) {
        inform(explanation.remarks.map(inOneLine).join(" | "));
      }
      return showAnswers(client, explanation.answers);
    }
    if (explanation.hasTraceback) {
      return showRemarks(client, explanation.remarks);
    }
    places.add(log.place);
    reasons.add(explanation.remarks[0]?.message);
  }
  inform(`${[...places].join(" and ")}: ${[...reasons].join("; ")}`);
}

export function dismissAnswers(client: LanguageClient): Promise<void> {
  return execute(client, "tapecheck.forgetTraceback");
}

/** Nothing, if the user cancels. */
function ask(client: LanguageClient, { text, near }: Log): Thenable<Explanation | undefined> {
  const options = {
    location: vscode.ProgressLocation.Notification,
    title: "tapecheck: looking for the culprit",
    cancellable: true,
  };
  return vscode.window.withProgress(options, async (_, token) => {
    try {
      return await execute<Explanation>(
        client,
        "tapecheck.why",
        [{ log: text, near: near?.toString() }],
        token,
      );
    } catch (error) {
      if (token.isCancellationRequested) {
        return undefined;
      }
      throw error;
    }
  });
}

async function showAnswers(client: LanguageClient, answers: Answer[]): Promise<void> {
  const items = answers.map((answer) => ({
    label: nameOf(answer.place),
    description: answer.rule,
    detail: withoutIcons(answer.message),
    answer,
  }));
  const options = { title: "Possible culprits, the likeliest first", ignoreFocusOut: true };
  const picked = items.length > 1 ? await vscode.window.showQuickPick(items, options) : items[0];
  if (picked) {
    const document = await goTo(client, picked.answer.place);
    await offerFixes(client, document, picked.answer);
  }
}

async function showRemarks(client: LanguageClient, remarks: Remark[]): Promise<void> {
  const [gist = "", ...rest] = remarks.map(inOneLine);
  if (rest.length === 0) {
    return inform(gist);
  }
  const placed = remarks.flatMap(({ place }) => (place ? [place] : []));
  const buttons = new Map(placed.map((place) => [`Go to ${nameOf(place)}`, place]));
  const chosen = await vscode.window.showInformationMessage(
    `tapecheck: ${gist}`,
    { modal: true, detail: rest.join("\n\n") },
    ...[...buttons.keys()].slice(0, 2),
  );
  const place = chosen && buttons.get(chosen);
  if (place) {
    await goTo(client, place);
  }
}

function inOneLine({ place, message }: Remark): string {
  return place ? `${nameOf(place)}: ${message}` : message;
}

function nameOf({ uri, cell, range }: Place): string {
  const file = vscode.workspace.asRelativePath(vscode.Uri.parse(uri));
  return `${file}:${cell ? `cell ${cell}:` : ""}${range.start.line + 1}`;
}

/** Gives the URI of the script, or of the cell. */
async function goTo(client: LanguageClient, place: Place): Promise<vscode.Uri> {
  let uri = vscode.Uri.parse(place.uri);
  if (place.cell) {
    uri = (await vscode.workspace.openNotebookDocument(uri)).cellAt(place.cell - 1).document.uri;
  }
  const { start } = client.protocol2CodeConverter.asRange(place.range);
  const selection = new vscode.Range(start, start);
  await vscode.commands.executeCommand("vscode.open", uri, { selection });
  return uri;
}

/** In a list of our own: VS Code drops its menu of quick fixes if they take long to verify. */
async function offerFixes(client: LanguageClient, uri: vscode.Uri, answer: Answer): Promise<void> {
  const mark = await markOf(uri, answer);
  if (!mark) {
    return inform(`${nameOf(answer.place)}: ${answer.message}`);
  }
  await vscode.commands.executeCommand("editor.action.marker.next");
  const actions = await client.sendRequest(CodeActionRequest.type, {
    textDocument: { uri: uri.toString() },
    range: answer.place.range,
    context: { diagnostics: [], only: ["quickfix"] },
  });
  const fixes = (actions ?? []).flatMap((action) =>
    "edit" in action && action.edit && action.data?.fixes.includes(answer.rule)
      ? [{ ...inTwoLines(action.title), edit: action.edit }]
      : [],
  );
  const options = {
    title:
      answer.assumptions.length > 0 ? `Assumes: ${answer.assumptions.join("; ")}` : answer.rule,
    placeHolder: "Choose a fix, or press Escape to leave the code as it is",
  };
  const fix = fixes.length > 0 && (await vscode.window.showQuickPick(fixes, options));
  if (fix && !client.validateWorkspaceEdit(fix.edit)) {
    inform("the code has changed since. Take the fix from the lightbulb.");
  } else if (fix) {
    await vscode.workspace.applyEdit(await client.protocol2CodeConverter.asWorkspaceEdit(fix.edit));
    await vscode.commands.executeCommand("closeMarkersNavigation");
  }
}

/** A title ends with what the fix changes, which a list would cut off. */
function inTwoLines(title: string): vscode.QuickPickItem {
  const [label, ...rest] = withoutIcons(title).split("; ");
  return { label: `$(lightbulb) ${label}`, detail: rest.join("; ") };
}

/** Once it is shown. It never is if the code has changed meanwhile. */
function markOf(uri: vscode.Uri, { rule, place }: Answer): Promise<vscode.Diagnostic | undefined> {
  const isIt = ({ code, range }: vscode.Diagnostic) =>
    typeof code === "object" && code.value === rule && range.start.line === place.range.start.line;
  return new Promise((resolve) => {
    const finish = (mark?: vscode.Diagnostic) => {
      clearTimeout(timer);
      listener.dispose();
      resolve(mark);
    };
    const look = () => {
      const mark = vscode.languages.getDiagnostics(uri).find(isIt);
      if (mark) {
        finish(mark);
      }
    };
    const timer = setTimeout(finish, MARK_PATIENCE_MS);
    const listener = vscode.languages.onDidChangeDiagnostics(look);
    look();
  });
}
