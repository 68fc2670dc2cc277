// A program in a terminal of its own, driven through tmux.
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const PATIENCE_MS = 120_000;

export class Terminal {
  /** `home` is the program's home and temporary folder. Both end with the test. */
  constructor(test, tmux) {
    this.home = realpathSync(mkdtempSync(join(tmpdir(), "tapecheck-")));
    this.tmux = tmux;
    this.flags = ["-u", "-f", "/dev/null", "-S", join(this.home, "tmux")];
    test.after(() => {
      spawnSync(tmux, [...this.flags, "kill-server"]);
      // The program is still writing its last files.
      rmSync(this.home, { recursive: true, force: true, maxRetries: 10 });
    });
  }

  start(command, cwd, PATH) {
    const env = { HOME: this.home, TMPDIR: this.home, LANG: "C.UTF-8", PATH };
    const session = ["new-session", "-d", "-x", "160", "-y", "40", "-c", cwd];
    execFileSync(this.tmux, [...this.flags, ...session, ...command], { env });
  }

  /** Each is one of tmux's names for a key, or else text. */
  type(...keys) {
    execFileSync(this.tmux, [...this.flags, "send-keys", "--", ...keys]);
  }

  get screen() {
    return execFileSync(this.tmux, [...this.flags, "capture-pane", "-p"], { encoding: "utf8" });
  }

  async until(what, condition) {
    for (const end = Date.now() + PATIENCE_MS; Date.now() < end; await sleep(100)) {
      const result = condition();
      if (result) {
        return result;
      }
    }
    throw new Error(`timed out waiting for ${what}, with this on the screen:\n${this.screen}`);
  }

  shows(pattern) {
    return this.until(pattern, () => this.screen.match(pattern));
  }
}
