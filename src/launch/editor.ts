import type { Side } from "../agents/editor-relay.ts";
import { tell } from "../feedback/output.ts";
import type { Run } from "../run/run.ts";
import { duplicate, moveDescriptor } from "../system/descriptors.ts";
import { socketPair } from "../system/unix.ts";
import { escapeLine } from "../text/display.ts";

/** Puts the launcher between an editor and its agent. Make it before the command's process, which inherits its ends. */
export class EditorConnection {
  private readonly editor: Side = { input: duplicate(0), output: duplicate(1) };
  private readonly agent: Side;
  private relaying?: Promise<void>;

  constructor() {
    const [[output, stdin], [input, stdout]] = [socketPair(), socketPair()];
    moveDescriptor(stdin, 0);
    moveDescriptor(stdout, 1);
    this.agent = { input, output };
  }

  /** A nested launch has no run of its own. `onFailure` must end the command, which nobody hears any more. */
  start(run: Run | undefined, onFailure: () => void): void {
    this.relaying = import("../agents/editor-relay.ts")
      .then(({ relayEditor }) => relayEditor(this.editor, this.agent, run))
      .catch((error) => {
        tell(escapeLine(`actplane: the connection to the editor failed: ${error.message}`));
        onFailure();
      });
  }

  /** Once the run has ended: waits until the editor has the agent's last words. */
  async drain(): Promise<void> {
    await this.relaying;
  }
}
