// Follows the Python extension, which may come late, and learns of environments as it goes.
import * as vscode from "vscode";

/** The part of the Python extension's API that is used here. */
export interface PythonEnvironments {
  readonly known: readonly { path: string; executable: { uri?: vscode.Uri } }[];
  readonly onDidChangeEnvironments: vscode.Event<unknown>;
  readonly onDidChangeActiveEnvironmentPath: vscode.Event<unknown>;
  getActiveEnvironmentPath(resource?: vscode.Uri): { path: string };
  refreshEnvironments(): Promise<void>;
}

export class PythonExtension implements vscode.Disposable {
  environments: PythonEnvironments | undefined;
  private readonly subscriptions: vscode.Disposable[] = [];

  /** `onChange` is called whenever the known or the active environments may have changed. */
  constructor(
    private readonly log: vscode.LogOutputChannel,
    private readonly onChange: () => void,
  ) {
    this.subscriptions.push(vscode.extensions.onDidChange(() => this.connect()));
  }

  /** Those that it knows so far. */
  get interpreters(): string[] {
    return this.environments?.known.flatMap((each) => each.executable.uri?.fsPath ?? []) ?? [];
  }

  async connect(): Promise<void> {
    const environments = await this.activate();
    if (environments && !this.environments) {
      this.environments = environments;
      this.subscriptions.push(
        environments.onDidChangeEnvironments(this.onChange),
        environments.onDidChangeActiveEnvironmentPath(this.onChange),
      );
      this.onChange();
    }
  }

  /** Settles once it has searched the whole machine, which can be slow. */
  async discover(): Promise<void> {
    try {
      await this.environments?.refreshEnvironments();
    } catch (error) {
      this.log.warn(`The Python extension could not look for environments: ${error}`);
    }
  }

  dispose(): void {
    for (const subscription of this.subscriptions) {
      subscription.dispose();
    }
  }

  private async activate(): Promise<PythonEnvironments | undefined> {
    type Api = { environments?: PythonEnvironments };
    try {
      return (await vscode.extensions.getExtension<Api>("ms-python.python")?.activate())
        ?.environments;
    } catch (error) {
      this.log.warn(`The Python extension did not start: ${error}`);
      return undefined;
    }
  }
}
