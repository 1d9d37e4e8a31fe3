/** A diff in a few lines. */

import { useAnswer, useStore } from "../core/hooks";
import type { Cursor, DiffOutline, Pair, Place } from "../core/protocol";
import { whole } from "../core/units";
import { Button } from "./parts";
import { CostTable } from "./table";

export function ChangeGroups({ outline, onPick }: { outline: DiffOutline; onPick: (start: Cursor) => void }) {
  const store = useStore();
  const { marks } = store.opening;
  const { groups, scopes, lines, notes } = outline.summary;
  const listed = (places: Place[], name: (text: string) => string) =>
    places.slice(0, 3).map((place) => `${name(place.name)} (${whole(place.count)})`);
  const places = [
    ...listed(scopes, String),
    ...listed(lines, (line) => line.replace(/.*(?=:\d+$)/, (file) => store.labelOf(file))),
  ];
  return (
    <>
      <div class="groups">
        {outline.group_starts.map((start, at) => (
          <Button key={at} look={`chip is-${groups[at]?.verb}`} onClick={() => onPick(start)}>
            {marks[groups[at]?.verb ?? "same"]} {groups[at]?.text}
          </Button>
        ))}
        {groups.length > outline.group_starts.length && (
          <small>and {groups.length - outline.group_starts.length} more</small>
        )}
      </div>
      {places.length > 0 && <p class="explanation">Mostly in {places.join(", ")}.</p>}
      {notes.map((note) => (
        <p key={note} class="explanation">
          {note}
        </p>
      ))}
    </>
  );
}

/** The totals and options of two compilations, and where they part. */
export function Compilations({ pair }: { pair: Pair }) {
  const store = useStore();
  const sums = useAnswer("diff_totals", [pair]).value;
  const dumps = useAnswer("two_dumps", pair.of === "given" ? [] : null).value;
  const parting = dumps?.parting;
  return (
    <>
      {dumps?.slowdown && (
        <details open>
          <summary>
            <b>{dumps.slowdown.headline}</b>
          </summary>
          {dumps.slowdown.tables.map((table) => (
            <CostTable key={table.title} table={table} />
          ))}
          <p class="explanation">{dumps.slowdown.notes.join(" ")}</p>
        </details>
      )}
      <div class="totals">
        {sums?.totals.map((total) => (
          <span key={total.name}>
            <small>{total.basis === "counted" ? total.name : `${total.name}, ${total.basis}`}</small>{" "}
            {total.change ? `${total.before_text} → ${total.after_text}` : total.after_text}{" "}
            <b>{total.change}</b>
          </span>
        ))}
      </div>
      {sums?.options.map((option) => (
        <p key={option.name}>
          <code>{option.name}</code>: {option.before} → {option.after}
        </p>
      ))}
      {parting && (
        <p>
          {parting.text}{" "}
          <Button
            look="link"
            onClick={() =>
              store.go({
                pair: { of: "divergence", first: parting.before_index, second: parting.after_index },
              })
            }
          >
            See it there
          </Button>
        </p>
      )}
      {dumps && dumps.other_modules.length > 0 && (
        <details>
          <summary>Other modules that differ ({dumps.other_modules.length})</summary>
          {dumps.other_modules.map((each, at) => (
            <p key={at}>
              {each.before ?? each.after}: {each.headline}
            </p>
          ))}
        </details>
      )}
    </>
  );
}
