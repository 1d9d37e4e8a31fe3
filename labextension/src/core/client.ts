/** Calls Python's methods over any transport, and keeps track of the jobs that take long. */

import { type ReadonlySignal, type Signal, signal } from "@preact/signals";
import {
  type Message,
  type Methods,
  type Reply,
  type RunningAction,
  type SavedOutput,
  VERSION,
} from "./protocol";

export type Name = keyof Methods;
export type Arguments<N extends Name> = Parameters<Methods[N]>;
export type Result<N extends Name> = ReturnType<Methods[N]>;
export type Request = Message & { arguments: unknown[] };
export type Response = Reply & { result: unknown };

/** Answers that were worked out ahead, each a method with its arguments, and a result, as JSON. */
export type Answers = [request: string, result: string][];

export interface Host {
  /** For the module that is opened first. */
  answers: Answers;
  /** The label of the module that is shown. Null is the one that was opened. */
  module: Signal<string | null>;
  /** Absent in a report, which has no Python behind it. */
  send?: (request: Request) => Promise<Response>;
  /** The script of the worker that lays graphs out. */
  engine: () => Promise<string>;
  /** Set where there are files that can be read again. */
  reload?: () => void;
  /** Set for a widget. */
  kernel?: {
    /** It changes when the session has, or when a job that runs a program has begun or ended. */
    changes: ReadonlySignal<string>;
    /** How far XLA has come, or why it failed, while the page shows a preview. */
    compiling: ReadonlySignal<{ progress: string; failure: string }>;
    /** The answers that Python has worked out most recently. */
    answers: () => Answers;
    isLost: ReadonlySignal<boolean>;
    /** Gives the notebook what to keep in the place of the widget. */
    save: (output: SavedOutput) => void;
  };
}

export interface Job {
  key: string;
  method: string;
  /** It runs the user's program. Python has one such job at a time, which every page can watch. */
  isAction: boolean;
  /** The name of its program, where that is another session's. */
  elsewhere: string;
  step: string;
  fraction: number | null;
  /** Python has replied at least once. */
  isHeard: boolean;
  isCancelled: boolean;
}

interface Shared {
  job: Job;
  result: Promise<unknown>;
  watchers: number;
  isSettled: boolean;
}

export const KERNEL_LOST = "The kernel that made this widget has stopped.";

const REMEMBERED = 200;
const SHOWN_AFTER_MS = 400;
const NOT_HELD = "This report does not hold that view. Open the program in hloscope to see it.";

export class Client {
  /** Those that have run for long enough to be shown. */
  readonly jobs = signal<Job[]>([]);
  private readonly shared = new Map<string, Shared>();
  private readonly running = new Set<Promise<unknown>>();
  private answers: Map<string, string>;

  constructor(
    private readonly host: Host,
    private readonly module: string | null,
    answers: Answers,
  ) {
    this.answers = new Map(answers.map(([request, result]) => [keyOf(JSON.parse(request)), result]));
  }

  get isOffline(): boolean {
    return this.host.send === undefined;
  }

  /** Asks for a view. Panes share the answer, and the job stops once every `signal` has aborted. */
  ask<N extends Name>(method: N, args: Arguments<N>, signal?: AbortSignal): Promise<Result<N>> {
    const key = keyOf([method, args]);
    const entry = this.shared.get(key) ?? this.share(key, method, args);
    entry.watchers += 1;
    signal?.addEventListener("abort", () => {
      entry.watchers -= 1;
      if (entry.watchers === 0 && !entry.isSettled) {
        entry.job.isCancelled = true;
        this.shared.delete(key);
      }
    });
    return entry.result as Promise<Result<N>>;
  }

  /** Asks Python afresh. */
  run<N extends Name>(method: N, args: Arguments<N>): Promise<Result<N>> {
    return this.track(newJob(method), args) as Promise<Result<N>>;
  }

  /** Starts a job that runs the user's program. */
  act<N extends Name>(method: N, args: Arguments<N>): Promise<Result<N>> {
    return this.track({ ...newJob(method), isAction: true }, args) as Promise<Result<N>>;
  }

  /** Shows the progress of a job that another page has started, until it ends. */
  watch({ job: key, method, elsewhere }: RunningAction): Promise<unknown> {
    return this.track({ ...newJob(method), key, elsewhere, isAction: true }, null);
  }

  /** After the session has changed. */
  forget(): void {
    this.answers = new Map();
    this.shared.clear();
  }

  /** Resolves when nothing is being asked, so that background work can keep out of the way. */
  async idle(): Promise<void> {
    while (this.running.size) await Promise.allSettled(this.running);
  }

  private share(key: string, method: Name, args: unknown[]): Shared {
    const job = newJob(method);
    const known = this.answers.get(key);
    const result = known === undefined ? this.track(job, args) : Promise.resolve(JSON.parse(known));
    const entry = { job, result, watchers: 0, isSettled: false };
    result.then(
      () => Object.assign(entry, { isSettled: true }),
      () => this.shared.get(key) === entry && this.shared.delete(key),
    );
    this.shared.set(key, entry);
    for (const stale of [...this.shared.keys()].slice(0, -REMEMBERED)) this.shared.delete(stale);
    return entry;
  }

  private async track(job: Job, args: unknown[] | null): Promise<unknown> {
    const timer = setTimeout(
      () => {
        this.jobs.value = [...this.jobs.value, job];
      },
      job.isAction ? 0 : SHOWN_AFTER_MS,
    );
    const result = this.poll(job, args);
    this.running.add(result);
    try {
      return await result;
    } finally {
      clearTimeout(timer);
      this.running.delete(result);
      if (this.jobs.peek().includes(job)) this.jobs.value = this.jobs.peek().filter((each) => each !== job);
    }
  }

  /** Null arguments poll a job that has been started already. */
  private async poll(job: Job, args: unknown[] | null): Promise<unknown> {
    const { send } = this.host;
    if (!send) throw new Error(NOT_HELD);
    const message = { version: VERSION, module: this.module, job: job.key, is_action: job.isAction };
    let reply = await send({ ...message, method: args && job.method, arguments: args ?? [], cancel: false });
    // Polls grow rare, since each takes a little time from a program that is being timed.
    for (let pause = 0; reply.job !== null; pause = Math.min(pause * 1.5 + 4, 400)) {
      Object.assign(job, { step: reply.step, fraction: reply.fraction, isHeard: true });
      job.isCancelled ||= reply.is_cancelled;
      if (this.jobs.peek().includes(job)) this.jobs.value = [...this.jobs.peek()];
      await new Promise((resolve) => setTimeout(resolve, pause));
      reply = await send({ ...message, method: null, arguments: [], cancel: job.isCancelled });
    }
    if (reply.error !== null) throw new Error(reply.error);
    return reply.result;
  }
}

function newJob(method: string): Job {
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  return {
    key,
    method,
    isAction: false,
    elsewhere: "",
    step: "",
    fraction: null,
    isHeard: false,
    isCancelled: false,
  };
}

/** The same for equal requests, whatever the order of their fields. */
export function keyOf(request: unknown): string {
  return JSON.stringify(request, (_, value) =>
    value && typeof value === "object" && !Array.isArray(value)
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value,
  );
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
