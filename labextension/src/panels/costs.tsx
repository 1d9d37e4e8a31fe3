/** The plots, and every table of costs. */

import { useState } from "preact/hooks";
import { useAnswer, useStore } from "../core/hooks";
import { UNSORTED } from "../core/store";
import { whole } from "../core/units";
import { Holders } from "./memory";
import { Button, Empty, RunButton, Scroll, Toggle, Waiting } from "./parts";
import { MemoryPlot, RooflinePlot } from "./plots";
import { CostTable } from "./table";

const MORE_ROWS = 200;

function TimeCompiling() {
  const store = useStore();
  if (!store.opening.may_run || !store.opening.has_device || store.client.isOffline) return null;
  return (
    <RunButton look="" onClick={() => store.act("time_compiling", [])}>
      Time the compilation
    </RunButton>
  );
}

export function Costs() {
  const store = useStore();
  const view = store.place.value.table;
  const setView = (table: typeof view) => store.amend({ table });
  const answer = useAnswer("table", [view.name, view.column, view.isReversed, view.rows]);
  const table = answer.latest;
  const [step, setStep] = useState<number | null>(null);
  const pick = (picked: number) => {
    setStep(store.client.isOffline ? null : picked); // A report holds only the peak.
    setView({ name: "holders", ...UNSORTED });
  };
  const by = (column: string) =>
    setView({ ...view, column, isReversed: view.column === column && !view.isReversed });
  return (
    <Scroll name="Costs">
      <div class="two">
        <section>
          <h3>Roofline</h3>
          <RooflinePlot />
        </section>
        <section>
          <h3>Memory over the schedule</h3>
          <MemoryPlot step={view.name === "holders" ? step : null} onPick={pick} />
        </section>
      </div>
      <section>
        <div class="segments">
          {store.opening.tables.map((name) => (
            <Toggle
              key={name}
              isOn={name === view.name}
              onClick={() => store.go({ table: { name, ...UNSORTED } })}
            >
              {name}
            </Toggle>
          ))}
        </div>
        {view.name === "holders" ? (
          <Holders step={step} onPeak={() => setStep(null)} />
        ) : !table ? (
          <Waiting on={answer} />
        ) : table.rows.length ? (
          <>
            <p class="explanation">
              {table.note} {view.name === "compiling" && <TimeCompiling />}
            </p>
            <div class="wide">
              <CostTable table={table} sort={{ ...view, by }} />
            </div>
            {table.row_count > table.rows.length && (
              <Button
                look="link"
                disabled={store.client.isOffline}
                onClick={() => setView({ ...view, rows: view.rows + MORE_ROWS })}
              >
                {whole(table.row_count - table.rows.length)} more
              </Button>
            )}
          </>
        ) : (
          <Empty>{table.note}</Empty>
        )}
      </section>
    </Scroll>
  );
}
