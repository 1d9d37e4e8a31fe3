/** The passes: a strip that shows how much each changed, and a list for where there is room. */

import { useEffect, useRef } from "preact/hooks";
import { moveAmong } from "../core/focus";
import { useAnswer, useKept, useStore } from "../core/hooks";
import type { PassRow } from "../core/protocol";
import { seconds, whole } from "../core/units";
import { Button, Empty, Toggle } from "./parts";

export function amountOf({ counts }: PassRow): number {
  return counts ? counts.added + counts.removed + counts.changed + counts.rewired + counts.moved : 0;
}

/** The time of each pass, once the compilation has been timed, and whether the bars show that. */
function useTimes() {
  const times = useAnswer("pass_seconds", []).latest ?? [];
  const [isChosen, choose] = useKept("passes show time", false);
  return { times, showsTime: isChosen && times.length > 0, choose };
}

/** Changes are on a logarithmic scale, since one pass may touch two instructions and the next all of them. */
function useShares(): (row: PassRow) => number {
  const { times, showsTime } = useTimes();
  const largest = Math.max(1, ...useStore().passes.value.map(amountOf));
  const longest = Math.max(...times.map((each) => each ?? 0));
  if (showsTime) return (row) => (times[row.index] ?? 0) / longest;
  return (row) => Math.log1p(amountOf(row)) / Math.log1p(largest);
}

function describe(row: PassRow, times: (number | null)[]): string {
  const work = row.stage === "pass" || amountOf(row) ? row.headline : "";
  const time = times[row.index];
  const title = time ? `${row.title} (${seconds(time)})` : row.title;
  return [title, row.problems.length ? "damaged" : work].filter(Boolean).join(": ");
}

function figureOf(row: PassRow, time: number | null | undefined, showsTime: boolean): string {
  if (row.problems.length) return "damaged";
  if (showsTime) return time ? seconds(time) : "";
  return amountOf(row) ? whole(amountOf(row)) : row.counts?.reordered ? "↕" : "";
}

export function Timeline() {
  const store = useStore();
  const { index } = store.place.value;
  const rows = store.shownPasses.value;
  const shareOf = useShares();
  const { times, showsTime, choose } = useTimes();
  const { length } = store.opening.passes;
  const compared = store.comparedPasses.value;
  const idle = store.passes.value.filter((row) => row.is_idle).length;
  useEffect(() => void store.comparePasses(), []);
  if (length === 1) return null;
  const toggleIdle = () => {
    store.page.showsIdle.value = !store.page.showsIdle.value;
  };
  const toggleComparing = () => {
    if (store.isComparing.value) store.isComparing.value = false;
    else void store.comparePasses();
  };
  return (
    <div class="timeline bar">
      <Button title="Previous pass ([)" disabled={index === rows[0]?.index} onClick={() => store.step(-1)}>
        ‹
      </Button>
      <select
        aria-label="Pass"
        value={index}
        onChange={(event) => store.moveTo(Number(event.currentTarget.value))}
      >
        {rows.map((row) => (
          <option key={row.index} value={row.index}>
            {row.index}. {describe(row, times)}
          </option>
        ))}
      </select>
      <Button title="Next pass (])" disabled={index === rows.at(-1)?.index} onClick={() => store.step(1)}>
        ›
      </Button>
      <div class="strip">
        {rows.map((row) => (
          <button
            type="button"
            key={row.index}
            tabIndex={-1}
            title={describe(row, times)}
            class={row.problems.length ? "damaged" : ""}
            aria-current={row.index === index}
            style={{ "--share": shareOf(row) }}
            onClick={() => store.moveTo(row.index)}
          >
            <span>{row.title}</span>
          </button>
        ))}
      </div>
      {compared < length && (
        <Button look="plain" onClick={toggleComparing}>
          {compared} of {length} compared · {store.isComparing.value ? "Stop" : "Resume"}
        </Button>
      )}
      {times.length > 0 && (
        <Toggle isOn={showsTime} title="Show how long each pass took" onClick={() => choose(!showsTime)}>
          time
        </Toggle>
      )}
      {idle > 0 && (
        <Toggle
          isOn={store.page.showsIdle.value}
          title="Show the passes that changed nothing (i)"
          onClick={toggleIdle}
        >
          {idle} idle
        </Toggle>
      )}
    </div>
  );
}

export function PassList() {
  const store = useStore();
  const { index } = store.place.value;
  const rows = store.shownPasses.value;
  const shareOf = useShares();
  const { times, showsTime } = useTimes();
  const list = useRef<HTMLElement>(null);
  useEffect(() => {
    const current = list.current?.querySelector<HTMLElement>("[aria-current=true]");
    if (!list.current || !current) return;
    const { scrollTop, clientHeight } = list.current;
    if (current.offsetTop < scrollTop || current.offsetTop > scrollTop + clientHeight - 24) {
      list.current.scrollTop = current.offsetTop - clientHeight / 2;
    }
  }, [index, rows.length]);
  if (store.opening.passes.length === 1) return null;
  return (
    <nav class="passes" aria-label="Passes" ref={list} onKeyDown={(event) => moveAmong(event, "button")}>
      {rows.map((row, at) => [
        row.pipeline && row.pipeline !== rows[at - 1]?.pipeline && (
          <h4 key={`pipeline ${row.index}`} title={row.pipeline}>
            {row.pipeline}
          </h4>
        ),
        <button
          type="button"
          key={row.index}
          class={`${row.stage} ${row.is_idle ? "idle" : ""} ${row.problems.length ? "damaged" : ""}`}
          aria-current={row.index === index}
          tabIndex={row.index === index ? 0 : -1}
          title={[describe(row, times), row.explanation, ...row.problems].filter(Boolean).join("\n")}
          onClick={() => store.moveTo(row.index)}
        >
          <span>{row.title}</span>
          <span class="share" style={{ "--share": shareOf(row) }}>
            {figureOf(row, times[row.index], showsTime)}
          </span>
        </button>,
      ])}
      {!store.opening.passes.some((row) => row.stage === "pass") && <Empty>{store.opening.no_passes}</Empty>}
    </nav>
  );
}
