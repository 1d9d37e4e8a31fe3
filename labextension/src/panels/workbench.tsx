/** Where changes are chosen, and tried. */

import { useAnswer, useDraft, useKept, useStore } from "../core/hooks";
import { spelledName } from "../core/units";
import { ASSUMPTIONS, Assumptions } from "./assumptions";
import { Editor } from "./editor";
import { FitForm } from "./memory";
import { Button, Empty, Pane, Prose, RunButton, SourceLink, Toggle, Waiting } from "./parts";
import { Splitter } from "./splitter";
import { Trials } from "./trials";

const TOOLS = ["Rewrites", "Options", "Edit", "Tune"] as const;

export function Workbench() {
  const store = useStore();
  const [tool, setTool] = useKept<(typeof TOOLS)[number]>("tool", "Rewrites");
  const [isOnTop, setOnTop] = useKept(`${store.opening.label} on top`, false);
  const trial = store.trial.value;
  const base = isOnTop ? trial : null;
  const tabs = (
    <span class="segments">
      {TOOLS.filter((each) => each !== "Tune" || store.opening.has_device).map((each) => (
        <Toggle key={each} isOn={each === tool} onClick={() => setTool(each)}>
          {each}
        </Toggle>
      ))}
    </span>
  );
  return (
    <div class="workbench">
      {store.canRun && (
        <Pane title="Change" tools={tabs}>
          {!store.opening.is_live && store.opening.has_device && (
            <p class="explanation preface">
              There is no function here, so a trial replays the module on this machine.
            </p>
          )}
          <div class="fill">
            {tool === "Rewrites" && <Offers base={base} />}
            {tool === "Options" && <OptionsForm base={base} />}
            {tool === "Edit" && <Editor />}
            {tool === "Tune" && <TuneForm />}
          </div>
          {trial !== null && (tool === "Rewrites" || tool === "Options") && (
            <label class="bar stepper">
              <input type="checkbox" checked={isOnTop} onChange={() => setOnTop(!isOnTop)} />
              On top of the changes of trial {trial}
            </label>
          )}
        </Pane>
      )}
      {store.canRun && <Splitter />}
      <Trials />
    </div>
  );
}

function Offers({ base }: { base: number | null }) {
  const store = useStore();
  const { selection } = store.place.value;
  const answer = useAnswer("offers", [selection?.index ?? 0, selection?.name ?? null]);
  return (
    <div class="scroll page">
      <p class="explanation">
        {selection
          ? `For ${spelledName(selection.name)}, or its line. `
          : `${answer.latest?.length ? "Worth trying in this program. " : ""}Select an instruction for the rewrites that apply to it.`}
        {selection && (
          <Button look="link" onClick={() => store.go({ selection: null, line: null })}>
            Show those of the whole program
          </Button>
        )}
      </p>
      {!answer.latest && <Waiting on={answer} />}
      {answer.value?.length === 0 && (
        <Empty>No rewrite matches here. An option or an edit may still help.</Empty>
      )}
      {answer.latest?.map((offer) => (
        <article class="finding" key={`${offer.name} ${offer.at}`}>
          <div>
            <p>
              <Prose text={offer.description} />
            </p>
            <div class="facts">
              <b>{offer.name}</b>
              <span>{offer.exactness}</span>
              <span>{offer.at}</span>
              {offer.source && <SourceLink source={offer.source} />}
            </div>
          </div>
          <RunButton look="" onClick={() => store.attempt("try_rewrite", [base, offer])}>
            Try
          </RunButton>
        </article>
      ))}
    </div>
  );
}

function OptionsForm({ base }: { base: number | null }) {
  const store = useStore();
  const [text, setText] = useDraft("options", "");
  return (
    <div class="scroll page form">
      <p class="explanation">Options for XLA's compiler, as name=value, one a line.</p>
      <textarea
        aria-label="Compiler options"
        rows={6}
        spellcheck={false}
        placeholder={"xla_disable_hlo_passes=fusion,cse\nxla_cpu_enable_fast_math=true"}
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
      />
      <RunButton onClick={() => store.attempt("try_options", [base, text])}>Try the options</RunButton>
    </div>
  );
}

function TuneForm() {
  const store = useStore();
  const [budget, setBudget] = useDraft("budget", 60);
  const [objective, setObjective] = useDraft<"time" | "memory" | "compile" | "fit">("objective", "time");
  const [allowed, setAllowed] = useDraft("what a rewrite may assume", ASSUMPTIONS.slice(0, 2));
  return (
    <div class="scroll page form">
      <p class="explanation">
        {objective === "fit"
          ? "Recomputes and chunks, and takes the fastest program whose peak fits."
          : objective === "compile"
            ? "Rolls Python loops into scans, and tries options that compile sooner. It says what each call then costs."
            : "Tries rewrites and combines the winners. The result has passed the check and was measured to be no slower."}{" "}
        If you cancel the search, it keeps its best so far.
      </p>
      <label>
        Budget in seconds{" "}
        <input
          type="number"
          min={1}
          value={budget}
          onChange={(event) => setBudget(event.currentTarget.valueAsNumber || 60)}
        />
      </label>
      <label>
        Aim at{" "}
        <select
          value={objective}
          onChange={(event) => setObjective(event.currentTarget.value as typeof objective)}
        >
          <option value="time">less time</option>
          <option value="memory">less peak memory</option>
          <option value="fit">a limit on memory</option>
          <option value="compile">a sooner first call</option>
        </select>
      </label>
      <Assumptions legend="Allow a rewrite that" allowed={allowed} onChange={setAllowed} />
      {objective === "fit" ? (
        <FitForm budget={budget} allow={["bit-exact", ...allowed]} />
      ) : (
        <RunButton onClick={() => store.attempt("tune", [budget, objective, ["bit-exact", ...allowed]])}>
          Start tuning
        </RunButton>
      )}
    </div>
  );
}
