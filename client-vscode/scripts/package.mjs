// Builds tapecheck.vsix: the extension's code, and the server with its libraries. PYTHON needs pip.
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createVSIX } from "@vscode/vsce";
import { build } from "esbuild";

const python = process.env.PYTHON ?? (process.platform === "win32" ? "python" : "python3");
const libraries = "dist/libraries";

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
const project = mkdtempSync(join(tmpdir(), "tapecheck-"));
try {
  for (const name of ["pyproject.toml", "README.md", "server", "rules"]) {
    cpSync(join("..", name), join(project, name), { recursive: true });
  }
  const install = ["install", "--quiet", "--no-compile", "--target", libraries, project];
  execFileSync(python, ["-m", "pip", ...install], { stdio: "inherit" });
} finally {
  rmSync(project, { recursive: true });
}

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

await createVSIX({
  packagePath: "tapecheck.vsix",
  dependencies: false,
  allowMissingRepository: true,
  skipLicense: true,
  // The scan for secrets takes minutes over the libraries. Only package.json's "files" are packed.
  allowPackageAllSecrets: true,
  allowPackageEnvFile: true,
});
