// Starts the bundled server, and keeps it in step with the editor's settings.
import * as vscode from "vscode";
import {
  DidChangeConfigurationNotification,
  LanguageClient,
  type LanguageClientOptions,
  State,
} from "vscode-languageclient/node";
import { registerCommands } from "./commands";
import { findInterpreter, type Interpreter, ISOLATED } from "./interpreter";
import { Launches } from "./launches";
import { LastingCommands } from "./lightbulb";
import { middleware } from "./middleware";
import { PythonExtension } from "./python";
import { serverSettings } from "./settings";
import { type FileStatus, Status } from "./status";

let server: Server | undefined;

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  const log = vscode.window.createOutputChannel("tapecheck", { log: true });
  const launches = new Launches(context.workspaceState, () => {
    status.showActiveFile();
    return own.sendSettings();
  });
  const status: Status = new Status(launches);
  const own: Server = new Server(context, log, status, launches);
  server = own;
  context.subscriptions.push(
    log,
    status,
    ...registerCommands(() => own.running(), launches),
    vscode.commands.registerCommand("tapecheck.restart", () => own.restart()),
    vscode.commands.registerCommand("tapecheck.showLog", () => log.show()),
    vscode.workspace.onDidGrantWorkspaceTrust(() => own.restart()),
    vscode.workspace.onDidChangeWorkspaceFolders(() => own.sendSettings()),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("tapecheck.serverPython")) {
        void own.restart();
      } else if (change.affectsConfiguration("tapecheck")) {
        void own.sendSettings();
      }
    }),
  );
  await own.restart();
}

export function deactivate(): Promise<void> | undefined {
  return server?.end();
}

function chosenInterpreter(): string {
  return vscode.workspace.getConfiguration("tapecheck").get("serverPython", "");
}

class Server {
  private client: LanguageClient | undefined;
  private interpreter: Interpreter | undefined;
  private readonly python: PythonExtension;
  /** What the Python extension knew when an interpreter was last looked for. */
  private knownAtLastSearch = "";
  private lastTurn = Promise.resolve();
  private hasEnded = false;
  private readonly commands = new LastingCommands();

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly log: vscode.LogOutputChannel,
    private readonly status: Status,
    private readonly launches: Launches,
  ) {
    context.subscriptions.push(this.commands);
    this.python = new PythonExtension(log, () => {
      void this.sendSettings();
      void this.inTurn(() => this.moveToBetterInterpreter());
    });
  }

  restart(): Promise<void> {
    return this.inTurn(async () => {
      await this.stop();
      await this.start();
    });
  }

  /** Once any start that is under way has ended. */
  async running(): Promise<LanguageClient | undefined> {
    await this.lastTurn;
    return this.client?.isRunning() ? this.client : undefined;
  }

  end(): Promise<void> {
    this.hasEnded = true;
    this.python.dispose();
    return this.stop();
  }

  async sendSettings(): Promise<void> {
    if (this.client?.needsStop()) {
      const settings = { tapecheck: this.settings() };
      await this.client.sendNotification(DidChangeConfigurationNotification.type, { settings });
    }
  }

  private settings() {
    return { ...serverSettings(this.python.environments), launches: this.launches.choices };
  }

  /** One at a time, or two quick restarts would leave two servers. */
  private inTurn(work: () => Promise<void>): Promise<void> {
    this.lastTurn = this.lastTurn
      .then(() => (this.hasEnded ? undefined : work()))
      .catch((error: Error) => void this.report(error));
    return this.lastTurn;
  }

  private async stop(): Promise<void> {
    const client = this.client;
    this.client = undefined;
    this.interpreter = undefined;
    await client?.dispose().catch((error) => this.log.warn(`The server did not stop: ${error}`));
  }

  private async start(): Promise<void> {
    this.status.show("starting");
    await this.python.connect();
    const interpreter = await this.bestInterpreter().catch((error) => {
      if (chosenInterpreter() || !this.python.environments) {
        throw error;
      }
    });
    if (interpreter) {
      await this.launch(interpreter);
    } else {
      // It is too early to say that there is none. The wait takes no turn, so it blocks no restart.
      void this.python.discover().then(() => this.inTurn(() => this.launchUnlessLaunched()));
    }
  }

  private async launchUnlessLaunched(): Promise<void> {
    if (!this.interpreter) {
      await this.launch(await this.bestInterpreter());
    }
  }

  private async moveToBetterInterpreter(): Promise<void> {
    if (chosenInterpreter() || this.python.interpreters.join() === this.knownAtLastSearch) {
      return;
    }
    // That there is none is reported once, when the Python extension has finished looking.
    const best = await this.bestInterpreter().catch(() => undefined);
    if (best && best.executable !== this.interpreter?.executable) {
      await this.stop();
      await this.launch(best);
    }
  }

  private bestInterpreter(): Promise<Interpreter> {
    const known = this.python.interpreters;
    this.knownAtLastSearch = known.join();
    return findInterpreter({
      chosen: chosenInterpreter(),
      known,
      workspaceFolders: vscode.workspace.workspaceFolders?.map((each) => each.uri.fsPath) ?? [],
      trusted: vscode.workspace.isTrusted,
      cwd: this.context.extensionPath,
    });
  }

  private async launch(interpreter: Interpreter): Promise<void> {
    const { executable, version } = interpreter;
    this.log.info(`Running the server on Python ${version}: ${executable}`);
    const args = [...ISOLATED, this.context.asAbsolutePath("launch.py")];
    const launch = { command: executable, args, options: { cwd: this.context.extensionPath } };
    const options = this.clientOptions(() => client);
    const client: LanguageClient = new LanguageClient("tapecheck", "tapecheck", launch, options);
    client.onDidChangeState(({ newState }) => {
      if (newState === State.Running) {
        this.status.show("running", `on Python ${version}`);
      } else {
        this.status.show(newState === State.Starting ? "starting" : "stopped");
      }
    });
    client.onNotification("tapecheck/status", (file: FileStatus) => this.status.learn(file));
    this.client = client;
    this.interpreter = interpreter;
    await client.start();
  }

  private clientOptions(client: () => LanguageClient): LanguageClientOptions {
    return {
      documentSelector: [
        { language: "python", scheme: "file" },
        { language: "python", scheme: "untitled" },
        { language: "python", scheme: "vscode-notebook-cell" },
      ],
      outputChannel: this.log,
      initializationOptions: () => this.settings(),
      diagnosticPullOptions: { onChange: true, onSave: true },
      middleware: middleware(client, this.commands),
    };
  }

  private async report(error: Error): Promise<void> {
    this.log.error(error.message);
    this.status.show("stopped", error.message);
    if (await vscode.window.showErrorMessage(error.message, "Open Settings")) {
      await vscode.commands.executeCommand("workbench.action.openSettings", "tapecheck");
    }
  }
}
