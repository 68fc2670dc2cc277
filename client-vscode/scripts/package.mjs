// Builds the wheel in ../dist, and tapecheck.vsix: the extension's code, and that wheel with its
// libraries. PYTHON needs pip. PICTURES_URL, if set, is where docs/images is served.
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createVSIX } from "@vscode/vsce";
import { build } from "esbuild";
import { forExtensionPage } from "./page.mjs";

const python = process.env.PYTHON ?? (process.platform === "win32" ? "python" : "python3");
const libraries = "dist/libraries";
const scratch = mkdtempSync(join(tmpdir(), "tapecheck-"));
process.on("exit", () => rmSync(scratch, { recursive: true }));

function pip(...args) {
  execFileSync(python, ["-m", "pip", "--quiet", ...args], { stdio: "inherit" });
}

const pages = Object.entries({ "README.md": "README.md", "CHANGELOG.md": "../CHANGELOG.md" }).map(
  ([name, path]) => [name, forExtensionPage(readFileSync(path, "utf8"), process.env.PICTURES_URL)],
);

rmSync("dist", { recursive: true, force: true });

await build({
  entryPoints: ["src/extension.ts"],
  outfile: "dist/extension.js",
  bundle: true,
  minify: true,
  platform: "node",
  external: ["vscode"],
});

// From a copy: setuptools builds in place, and would ship files left over from an older build.
const [project, wheels] = [join(scratch, "project"), join(scratch, "wheels")];
for (const name of ["pyproject.toml", "README.md", "server", "rules"]) {
  cpSync(join("..", name), join(project, name), { recursive: true });
}
pip("wheel", "--no-deps", "--wheel-dir", wheels, project);
pip("install", "--no-compile", "--target", libraries, join(wheels, ...readdirSync(wheels)));
cpSync(wheels, "../dist", { recursive: true });

// PyYAML's wheel holds an optional extension, and works without it.
for (const name of readdirSync(join(libraries, "yaml")).filter((name) => /^_yaml\./.test(name))) {
  rmSync(join(libraries, "yaml", name));
}

const files = readdirSync(libraries, { recursive: true });
const compiled = files.filter((name) => /\.(so|pyd|dylib)$/.test(name));
if (compiled.length > 0) {
  throw new Error(`One bundle serves every platform, so it cannot hold ${compiled.join(", ")}`);
}
// These name paths on the machine that made the bundle.
for (const name of files.filter((name) => /^bin$|direct_url\.json$/.test(name))) {
  rmSync(join(libraries, name), { recursive: true });
}

const extension = join(scratch, "extension");
cpSync(".", extension, { recursive: true, filter: (path) => path !== "node_modules" });
for (const [name, text] of pages) {
  writeFileSync(join(extension, name), text);
}

await createVSIX({
  cwd: extension,
  packagePath: resolve("tapecheck.vsix"),
  dependencies: false,
  allowMissingRepository: true,
  skipLicense: true,
  // The scan for secrets takes minutes over the libraries. Only package.json's "files" are packed.
  allowPackageAllSecrets: true,
  allowPackageEnvFile: true,
});
