/** What the user is looking at, and every way to change that. */

import { computed, signal } from "@preact/signals";
import { type Arguments, type Client, messageOf, type Name, type Result } from "./client";
import { Drafts } from "./drafts";
import type { Page } from "./page";
import type {
  Cursor,
  Opening,
  Origin,
  Pair,
  PassRow,
  Query,
  RunningAction,
  SavedOutput,
  TrialView,
} from "./protocol";
import { shortPath } from "./units";

export const TABS = ["Overview", "Explore", "Diff", "Costs", "Workbench", "Numerics"] as const;
export const WHOLE: Query = { computation: null, around: null, radius: 2, opened: [], closed: [] };
export const GIVEN: Pair = { of: "given", first: 0, second: 0 };
export const UNSORTED = { column: null as string | null, isReversed: false, rows: 100 };

/** One step of back and forward. */
export interface Place {
  tab: (typeof TABS)[number];
  /** The snapshot. */
  index: number;
  selection: { index: number; name: string } | null;
  /** Set where the selection was made in Python: all that the line made is marked. */
  line: { file: string; line: number } | null;
  query: Query;
  /** The graph has yet to bring the selection into its picture, and then to open it. */
  follows: boolean;
  opens: boolean;
  table: { name: string } & typeof UNSORTED;
  /** What the diff shows. Null is the pass that made the snapshot. */
  pair: Pair | null;
  /** A snapshot to compare with, in place of the one before. */
  baseline: number | null;
  mode: "Text" | "Graph";
  /** The folds of the diff's text that are open. Null is all. */
  opened: number[] | null;
  /** The instruction that the diff is at. Where it is null, the diff follows the selection. */
  cursor: Cursor | null;
  /** The row of the text and the change of the graph, where they were chosen. Otherwise they follow the cursor. */
  row: number | null;
  step: number | null;
  /** Where Explore has the line that was picked in the diff of two programs. It may be the other side. */
  origin: Origin | null;
}

/** What no longer holds once a part of the place has changed, unless it is given anew. */
function outdatedBy(change: Partial<Place>): Partial<Place> {
  const isOtherDiff = "pair" in change || "index" in change || "baseline" in change;
  const isOtherCursor = isOtherDiff || "selection" in change;
  return {
    ...(isOtherDiff && { opened: [] }),
    ...(isOtherCursor && { cursor: null, origin: null }),
    ...((isOtherCursor || "cursor" in change) && { row: null, step: null }),
    ...("selection" in change && { follows: true, opens: false }),
  };
}

type Attempt =
  "try_fix" | "try_rewrite" | "try_options" | "try_edit" | "tune" | "fit" | "try_point" | "make_patch";

export class Store {
  readonly place;
  readonly passes;
  readonly past = signal<Place[]>([]);
  readonly future = signal<Place[]>([]);
  readonly comparedPasses = signal(0);
  readonly isComparing = signal(false);
  readonly revision;
  readonly drafts;
  readonly trial = signal<number | null>(null);
  readonly isRunning = signal(false);
  readonly notice = signal("");
  /** The label of a pane that a key has asked for. */
  readonly wantsFocus = signal<string | null>(null);
  readonly shownPasses;
  private readonly cells;
  private trialCount = 0;
  private refreshing: Promise<void> = Promise.resolve();
  private isRefreshDue = false;

  constructor(
    readonly page: Page,
    readonly client: Client,
    readonly opening: Opening,
  ) {
    const tab = opening.has_diff ? "Diff" : opening.is_preview ? "Explore" : "Overview";
    const pair = opening.has_diff ? GIVEN : null;
    this.place = signal<Place>({
      tab,
      index: opening.final,
      selection: null,
      line: null,
      query: WHOLE,
      follows: false,
      opens: false,
      table: { name: "kernels", ...UNSORTED },
      pair,
      baseline: null,
      mode: "Text",
      opened: [],
      cursor: null,
      row: null,
      step: null,
      origin: null,
    });
    this.revision = signal(opening.revision);
    this.cells = signal(opening.cells);
    this.drafts = new Drafts(client);
    this.passes = signal<PassRow[]>(opening.passes);
    this.shownPasses = computed(() =>
      this.passes.value.filter(
        (row) => page.showsIdle.value || !row.is_idle || row.index === this.place.value.index,
      ),
    );
  }

  go(change: Partial<Place>): void {
    this.past.value = [...this.past.value.slice(-100), this.place.value];
    this.future.value = [];
    this.notice.value = "";
    this.amend(change);
  }

  /** Completes the last step, so that going back undoes both. */
  amend(change: Partial<Place>): void {
    this.place.value = { ...this.place.peek(), ...outdatedBy(change), ...change };
  }

  hasTab(tab: Place["tab"]): boolean {
    return tab === "Explore" || !this.opening.is_preview;
  }

  openTab(tab: Place["tab"]): void {
    const { origin, tab: shown } = this.place.value;
    if (!this.hasTab(tab)) return;
    if (tab === "Explore" && shown === "Diff" && origin) this.revealOrigin(origin);
    else this.go({ tab });
  }

  travel(direction: "back" | "forward"): void {
    const [from, to] = direction === "back" ? [this.past, this.future] : [this.future, this.past];
    const place = from.value.at(-1);
    if (!place) return;
    to.value = [...to.value, this.place.value];
    from.value = from.value.slice(0, -1);
    this.place.value = place;
  }

  select(index: number, name: string): void {
    this.go({ selection: { index, name }, line: null });
  }

  /** Selects an instruction and shows it, from a table, a plot or a search. */
  reveal(index: number, name: string): void {
    const now = this.place.value;
    const isInSight = index === now.index || index === this.opening.stablehlo;
    this.go({
      tab: "Explore",
      ...(!isInSight && { index, query: WHOLE }),
      selection: { index, name },
      line: null,
    });
  }

  /** Moves the diff to an instruction, and selects it for the other tabs. */
  async pickInDiff(pair: Pair, cursor: Cursor, at: Partial<Pick<Place, "row" | "step">> = {}): Promise<void> {
    this.go({ cursor, ...at });
    const origin = await this.originOf(pair, cursor);
    const { cursor: now, row, step } = this.place.value;
    if (now !== cursor) return;
    const selection =
      origin?.module === this.opening.label ? { index: origin.index, name: origin.name } : null;
    this.amend({ selection, line: null, cursor, row, step, origin: pair.of === "snapshots" ? null : origin });
  }

  /** Shows an instruction of a diff in Explore. */
  async explore(pair: Pair, cursor: Cursor): Promise<void> {
    const origin = await this.originOf(pair, cursor);
    if (origin) this.revealOrigin(origin);
    else this.notice.value = `Only this diff has ${cursor.name}, so Explore cannot show it.`;
  }

  private async originOf(pair: Pair, cursor: Cursor): Promise<Origin | null> {
    const { label: module, final } = this.opening;
    const { is_before, name } = cursor;
    // A report can answer these two as well.
    if (pair.of === "snapshots") return { module, index: is_before ? pair.first : pair.second, name };
    if (pair.of === "given" && !is_before && this.client.isOffline) return { module, index: final, name };
    return this.client.ask("diff_origin", [pair, cursor]).catch(() => null);
  }

  private revealOrigin({ module, index, name }: Origin): void {
    if (module === this.opening.label) return void this.reveal(index, name);
    const { tab, pair, mode, opened, cursor } = this.place.value;
    void this.page.open(module, (other) => {
      other.go({ tab, pair, mode, opened, cursor }); // Back then leads to the diff.
      other.reveal(index, name);
    });
  }

  async selectLine(file: string, line: number): Promise<void> {
    const chosen = { file, line };
    this.go({
      tab: this.place.value.tab === "Numerics" ? "Numerics" : "Explore",
      line: chosen,
      selection: null,
    });
    for (const index of new Set([this.place.value.index, 0])) {
      const [first] = await this.client.ask("made_by", [index, file, line]).catch(() => []);
      if (this.place.value.line !== chosen) return;
      if (first) return this.amend({ selection: { index, name: first.name } });
    }
  }

  /** Moves along the timeline. The selection comes too, if anything there stands for it. */
  async moveTo(index: number): Promise<void> {
    const { selection, tab, query } = this.place.value;
    const isTimelineTab = tab === "Explore" || tab === "Diff";
    this.go({
      index,
      pair: null,
      follows: true,
      query: { ...WHOLE, radius: query.radius },
      tab: isTimelineTab ? tab : "Explore",
    });
    if (!selection) return;
    const spot = await this.client.ask("follow", [selection.index, selection.name, index]).catch(() => null);
    const now = this.place.value;
    if (spot && now.selection === selection && now.index === index) {
      this.amend({ selection: { index, name: spot.name } });
    }
  }

  step(by: number): void {
    const rows = this.shownPasses.value;
    const next = rows[rows.findIndex((row) => row.index === this.place.value.index) + by];
    if (next) void this.moveTo(next.index);
  }

  /** Fills in what each pass changed, a few at a time, whenever nothing else is being asked. */
  async comparePasses(): Promise<void> {
    if (this.isComparing.peek()) return;
    this.isComparing.value = true;
    try {
      while (this.isComparing.value && this.comparedPasses.value < this.opening.passes.length) {
        await this.client.idle();
        const start = this.comparedPasses.value;
        const rows = await this.client.ask("passes", [start]);
        this.passes.value = this.passes.value.toSpliced(start, rows.length, ...rows);
        this.comparedPasses.value = start + rows.length;
      }
    } catch (error) {
      this.notice.value = messageOf(error);
    }
    this.isComparing.value = false;
  }

  /** Picks up what was done to the session: here, in another page, or in a cell. */
  refresh(): Promise<void> {
    if (!this.canRun || this.isRefreshDue || this.page.store.peek() !== this) return this.refreshing;
    this.isRefreshDue = true;
    this.refreshing = this.refreshing.then(() => {
      this.isRefreshDue = false;
      return this.catchUp().catch(() => {});
    });
    return this.refreshing;
  }

  private async catchUp(): Promise<void> {
    const { revision, trials, drafts, action } = await this.client.run("status", []);
    if (action && !this.isRunning.peek()) void this.watch(action);
    void this.drafts.update(drafts);
    if (revision !== this.revision.peek()) {
      this.client.forget();
      this.cells.value = (await this.client.ask("opening", [])).cells;
      this.revision.value = revision;
    }
    if (trials !== this.trialCount) this.trial.value = trials - 1;
    this.trialCount = trials;
    const state = `${this.opening.label} ${revision}`;
    if (state === this.page.savedState) return;
    this.page.savedState = state;
    const save = (output: SavedOutput) =>
      state === this.page.savedState && this.page.host.kernel?.save(output);
    this.client.run("output", []).then(save, () => {});
  }

  async measure(): Promise<void> {
    await this.act("profile", []);
  }

  /** Runs the user's program. Only one such job runs at a time, since two would spoil each other's times. */
  async act<N extends Name>(method: N, args: Arguments<N>): Promise<Result<N> | undefined> {
    return this.isRunning.value ? undefined : this.whileRunning(this.client.act(method, args));
  }

  private async watch(action: RunningAction): Promise<void> {
    const ending = this.client.watch(action);
    await this.whileRunning(action.elsewhere ? ending.catch(() => {}) : ending);
  }

  private async whileRunning<T>(job: Promise<T>): Promise<T | undefined> {
    this.isRunning.value = true;
    this.notice.value = "";
    const result = await job.catch((error) => {
      this.notice.value = messageOf(error);
      return undefined;
    });
    await this.refresh();
    this.isRunning.value = false;
    void this.refresh(); // Another page may have started a job meanwhile.
    return result;
  }

  async attempt<N extends Attempt>(method: N, args: Arguments<N>): Promise<TrialView | undefined> {
    if (this.place.value.tab !== "Workbench") this.go({ tab: "Workbench" });
    const trial = (await this.act(method, args)) as TrialView | undefined;
    if (trial) this.trial.value = trial.index;
    return trial;
  }

  get canRun(): boolean {
    return this.opening.may_run && !this.client.isOffline;
  }

  get isLost(): boolean {
    return this.page.host.kernel?.isLost.value ?? false;
  }

  labelOf(file: string): string {
    return Object.hasOwn(this.cells.value, file) ? `${this.cells.value[file]}` : shortPath(file);
  }
}
