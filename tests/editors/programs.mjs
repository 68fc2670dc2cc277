// The programs that the tests edit, and what real PyTorch makes of them.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { scratch, write } from "./workbench.mjs";

const read = (name) => readFileSync(new URL(name, import.meta.url), "utf8");

export const BROKEN = read("train.py");
export const MENDED = BROKEN.replace("state = following", "state = following.detach()");
export const AUTOENCODER = read("autoencoder.py");
/** It fails only with both options, so it takes a traceback or a launch to see that. */
export const SHIFTED = read("shifted.py");
export const BOTH_OPTIONS = ["--shift", "--in-place"];

/** As train.py, in a folder that is not the project's. */
export function underTorch(code, ...options) {
  const script = join(mkdtempSync(join(scratch, "cluster-")), "train.py");
  write(script, code);
  return spawnSync(process.env.PYTHON, [script, ...options], { encoding: "utf8" });
}

/** The cell's outputs under IPython: its error, or nothing. */
export function outputsOf(code) {
  const env = { ...process.env, IPYTHONDIR: join(scratch, "ipython") };
  const options = { input: code, encoding: "utf8", env };
  const { stdout, stderr, status } = spawnSync(
    process.env.PYTHON,
    ["-c", read("run_cell.py")],
    options,
  );
  if (status !== 0) {
    throw new Error(stderr);
  }
  return stdout ? [JSON.parse(stdout)] : [];
}

/** A cell is its source, or its source and its outputs. */
export function notebookOf(...cells) {
  const cell = (cell_type, source, outputs = []) => ({ cell_type, source, metadata: {}, outputs });
  return JSON.stringify({
    cells: [cell("markdown", "# Trial"), ...cells.map((each) => cell("code", ...[each].flat()))],
    metadata: { language_info: { name: "python" } },
    nbformat: 4,
    nbformat_minor: 2,
  });
}
