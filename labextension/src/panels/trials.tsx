/** The history of trials, and one of them in full. */

import { useState } from "preact/hooks";
import { messageOf } from "../core/client";
import { useAnswer, useStore } from "../core/hooks";
import type { TrialView } from "../core/protocol";
import { TradeOff } from "./memory";
import { Button, copy, Empty, Fields, Pane, RunButton, save, Waiting } from "./parts";
import { Patch } from "./patch";
import { SamplesPlot } from "./plots";
import { Running } from "./status";

const NO_FUNCTION =
  "There are no trials. To change and time a program, open it with hloscope.show in a notebook.";

export function Trials() {
  const store = useStore();
  const answer = useAnswer("trials", []);
  const trials = answer.latest;
  const shown = trials?.[store.trial.value ?? trials.length - 1];
  const choose = (trial: TrialView) => {
    store.trial.value = trial.index;
  };
  return (
    <Pane title="Trials">
      {store.isRunning.value && <Running />}
      {!trials ? (
        <Waiting on={answer} />
      ) : !trials.length ? (
        <Empty>{store.canRun ? store.opening.no_trials : NO_FUNCTION}</Empty>
      ) : (
        <div class="scroll page">
          <div class="wide history">
            <table aria-label="History of trials">
              <thead>
                <tr>
                  <th>#</th>
                  <th>Changes</th>
                  <th>Verdict</th>
                  <th class="number">Speedup</th>
                  <th class="number">Time</th>
                  <th class="number">Peak</th>
                </tr>
              </thead>
              <tbody>
                {trials.toReversed().map((trial) => (
                  <tr
                    key={trial.index}
                    tabIndex={0}
                    aria-current={trial === shown}
                    onClick={() => choose(trial)}
                    onKeyDown={({ key }) => key === "Enter" && choose(trial)}
                  >
                    <td>{trial.index}</td>
                    <td class="longest" title={trial.title}>
                      {trial.title}
                    </td>
                    <td class={`verdict ${trial.verdict}`}>{trial.verdict}</td>
                    <td class="number">{trial.speedup}</td>
                    <td class="number">{trial.time}</td>
                    <td class="number">{trial.peak_memory}</td>
                  </tr>
                ))}
              </tbody>
            </table>
          </div>
          {shown && <Trial key={shown.index} trial={shown} />}
        </div>
      )}
    </Pane>
  );
}

function Trial({ trial }: { trial: TrialView }) {
  const store = useStore();
  const [copied, setCopied] = useState<{ code: string; isCopied: boolean }>();
  const ask = (method: "trial_code" | "stablehlo") =>
    store.client.run(method, [trial.index]).catch((error) => {
      store.notice.value = messageOf(error);
    });
  const copyCode = async () => {
    const code = store.canRun && !store.isLost ? await ask("trial_code") : trial.python;
    if (code) setCopied({ code, isCopied: await copy(code) });
  };
  const download = async () => {
    const text = await ask("stablehlo");
    if (text) save(text, `trial-${trial.index}.mlir`);
  };
  const hasStableHlo = store.canRun && trial.has_diff && !trial.failure && !store.opening.is_live;
  return (
    <section aria-label="Trial" class="trial">
      <div class="lede">
        <h2 class={`verdict ${trial.verdict}`}>{trial.headline}</h2>
        {trial.is_patchable && !trial.patch && (
          <RunButton
            title="Write the change into your Python, then check and time that text. No file is changed."
            onClick={() => store.attempt("make_patch", [trial.index])}
          >
            Write it as a patch
          </RunButton>
        )}
        {trial.has_diff && (
          <Button
            onClick={() => store.go({ tab: "Diff", pair: { of: "trial", first: trial.index, second: 0 } })}
          >
            See the diff
          </Button>
        )}
        <Button onClick={copyCode}>Copy as Python</Button>
        {hasStableHlo && <Button onClick={download}>Save the StableHLO</Button>}
      </div>
      {copied && (
        <div>
          <small>{copied.isCopied ? "Copied" : "Copy it from here"}:</small>
          <pre>{copied.code}</pre>
        </div>
      )}
      {trial.failure && <pre class="problems">{trial.failure}</pre>}
      {trial.patch && <Patch patch={trial.patch} name={`trial-${trial.index}.patch`} />}
      {trial.patch && <h3>The recipe</h3>}
      {trial.curve.length > 0 && <TradeOff trial={trial} />}
      {trial.before.length > 0 && <SamplesPlot trial={trial} />}
      <Fields fields={trial.details.map(({ label, text }) => [label, text])} />
      {store.canRun && (
        <p class="explanation">
          In Python it is the widget's <code>session.trials[{trial.index}]</code>.
        </p>
      )}
    </section>
  );
}
