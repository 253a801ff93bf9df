// Following the server, and saying what to do when it cannot be followed.

import { ask, sleep } from "./api.js";
import { $, setText } from "./dom.js";
import { state, take } from "./state.js";

const PAUSE = 150;
const SILENCE = 4000; // the server answers within half of this, even with nothing to say

const STOPPED =
  "The board has stopped, so this is how things last stood. " +
  "Run `outlive board` again, and open the address that it prints.";
const RESTARTED =
  "The board has been restarted, and has a new token. Open the new address that it printed.";
const SILENT =
  "The board is not answering, so this is how things last stood. If you suspended it with " +
  "Ctrl-Z, type `fg` there. If you reach it through ssh, check that connection.";

function report(problem) {
  document.body.classList.toggle("stale", Boolean(problem));
  $("#problem").hidden = !problem;
  setText($("#problem"), problem ?? "");
}

export async function follow(onFirst) {
  for (;;) {
    const first = state.version === null;
    const silence = first ? null : setTimeout(report, SILENCE, SILENT);
    const since = first ? {} : { since: state.version };
    const update = await ask("changes", since).catch((error) => ({ error }));
    clearTimeout(silence);
    if (update.error?.status === 403) return report(RESTARTED);
    if (update.error) {
      report(update.error.status ? update.error.message : STOPPED);
      await sleep(1000);
      continue;
    }
    const started = performance.now();
    report(update.problem);
    setText($("#workspace"), update.workspace);
    take(update, first ? onFirst : undefined);
    // However large and busy the graph, leave the processor to the run.
    await sleep(Math.max(PAUSE, update.whole ? 0 : 3 * (performance.now() - started)));
  }
}
