// Finds the Python that runs the server, which need not be the project's.
import { execFile } from "node:child_process";
import { existsSync, realpathSync } from "node:fs";
import * as path from "node:path";
import { promisify } from "node:util";

/** No working directory, PYTHONPATH, .pth file or sitecustomize: a workspace can plant those. */
export const ISOLATED = ["-I", "-S"];

const OLDEST_MINOR = 11;
const NEWEST_MINOR_BY_NAME = 20;
const PROBE_TIMEOUT_MS = 20_000;
const PROBE = "import json, sys; print(json.dumps([sys.executable, *sys.version_info[:2]]))";

export interface Interpreter {
  executable: string;
  version: string;
}

export interface Search {
  /** The setting. When it is not empty, nothing else is tried. */
  chosen: string;
  /** Interpreters that the Python extension knows. */
  known: string[];
  workspaceFolders: string[];
  trusted: boolean;
  /** Not the workspace, where a version manager's file could pick the interpreter. */
  cwd: string;
}

export async function findInterpreter(search: Search): Promise<Interpreter> {
  if (search.chosen) {
    const found = path.isAbsolute(search.chosen) && (await newest([search.chosen], search.cwd));
    if (found) {
      return found;
    }
    throw new Error(
      `The setting tapecheck.serverPython is "${search.chosen}", which is not the absolute path of a working Python 3.${OLDEST_MINOR} or later. Correct it, or clear it.`,
    );
  }
  const isOutside = (file: string) => !search.workspaceFolders.some((each) => holds(each, file));
  const usable = (files: string[]) => files.filter((f) => path.isAbsolute(f) && existsSync(f));
  const [onPath, known] = [usable(namedOnPath()), usable(search.known)];
  const rounds = search.trusted
    ? [[...onPath, ...known].filter(isOutside), [...onPath, ...known].filter((f) => !isOutside(f))]
    : [onPath.filter(isOutside)];
  for (const candidates of rounds) {
    const found = await newest(candidates, search.cwd);
    if (found) {
      return found;
    }
  }
  throw new Error(
    `tapecheck needs Python 3.${OLDEST_MINOR} or later to run, and found none. Install one, or give its path in the setting tapecheck.serverPython. Your project can keep its own Python.`,
  );
}

function namedOnPath(): string[] {
  const names = process.platform === "win32" ? ["py.exe", "python.exe"] : ["python3", "python"];
  for (let minor = OLDEST_MINOR; minor <= NEWEST_MINOR_BY_NAME; minor++) {
    names.push(process.platform === "win32" ? `python3.${minor}.exe` : `python3.${minor}`);
  }
  const folders = (process.env.PATH ?? "").split(path.delimiter);
  return folders.flatMap((folder) => names.map((name) => path.join(folder, name)));
}

function real(file: string): string {
  return existsSync(file) ? realpathSync(file) : file;
}

function holds(folder: string, file: string): boolean {
  const within = (outer: string, inner: string) => {
    const relative = path.relative(outer, inner);
    return relative.split(path.sep)[0] !== ".." && !path.isAbsolute(relative);
  };
  return (
    within(folder, file) || [path.dirname(file), file].some((f) => within(real(folder), real(f)))
  );
}

/** The newest, because a Python cannot parse syntax from a later one. */
async function newest(candidates: string[], cwd: string): Promise<Interpreter | undefined> {
  // The first name of each, so that learning of another name does not change the choice.
  const targets = candidates.map(real);
  const distinct = candidates.filter((file, index) => targets.indexOf(real(file)) === index);
  const answers = await Promise.all(distinct.map((file) => probe(file, cwd)));
  const [best] = answers
    .flatMap((answer) => (answer && answer.minor >= OLDEST_MINOR ? [answer] : []))
    .sort((a, b) => b.minor - a.minor);
  return best && { executable: best.executable, version: `3.${best.minor}` };
}

async function probe(file: string, cwd: string) {
  try {
    const options = { cwd, timeout: PROBE_TIMEOUT_MS };
    const { stdout } = await promisify(execFile)(file, [...ISOLATED, "-c", PROBE], options);
    const [executable, major, minor] = JSON.parse(stdout) as [string, number, number];
    return major === 3 ? { executable, minor } : undefined;
  } catch {
    return undefined; // Python 2, a shim without its version, or no Python at all
  }
}
