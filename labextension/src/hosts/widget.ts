/** The protocol over a widget's comm. */

import { effect, signal } from "@preact/signals";
import { type Answers, type Host, KERNEL_LOST, type Response } from "../core/client";
import { OUTPUT_EVENT } from "./output";

interface Traits {
  _id: string;
  _module: string;
  _answers: Answers;
  _changes: string;
  _progress: string;
  _failure: string;
}

type Reply = [content: unknown, buffers: DataView[]];

/** What we use of anywidget's model. */
export interface Model {
  get<Name extends keyof Traits>(name: Name): Traits[Name];
  set(name: "_module", value: string): void;
  save_changes(): void;
  send(content: unknown): void;
  on(event: string, listener: (content: { id: string }, buffers: DataView[]) => void): void;
  off(event: string, listener: (content: { id: string }, buffers: DataView[]) => void): void;
  widget_manager?: { get_model?: (id: string) => Promise<{ comm_live?: boolean }> };
}

interface Waiting {
  content: object;
  /** How many messages had been sent when this one last was. */
  turn: number;
  resolve: (reply: Reply) => void;
  reject: (error: Error) => void;
}

const [FIRST_PING_MS, SLOWEST_PING_MS] = [1500, 15_000];

/**
 * Requests and their replies. A message is lost when the page connects anew, as after a reload or a night's
 * sleep. So silence is met with a ping: the kernel answers in order, and what it has skipped is sent again.
 */
class Comm {
  readonly isLost = signal(false);
  // Every view of a widget, in every open page, hears every reply.
  private readonly view = Math.random().toString(36);
  private readonly waiting = new Map<string, Waiting>();
  private sent = 0;
  private timer = 0;

  constructor(private readonly model: Model) {}

  exchange(content: object): Promise<Reply> {
    return new Promise((resolve, reject) => {
      if (!this.waiting.size) this.pingAfter(FIRST_PING_MS);
      const id = `${this.view} ${this.sent}`;
      this.waiting.set(id, { content, turn: this.sent, resolve, reject });
      this.send({ id, ...content });
    });
  }

  readonly receive = (content: { id: string }, buffers: DataView[]): void => {
    const [view, turn, ping] = content.id.split(" ");
    if (view !== this.view) return;
    this.waiting.get(content.id)?.resolve([content, buffers]);
    this.waiting.delete(content.id);
    for (const [id, each] of ping ? this.waiting : []) {
      if (each.turn > Number(turn)) continue;
      each.turn = this.sent;
      this.send({ id, ...each.content });
    }
  };

  readonly lose = (): void => {
    this.isLost.value = true;
    for (const { reject } of this.waiting.values()) reject(new Error(KERNEL_LOST));
    this.waiting.clear();
  };

  /** Does something that needs the comm. Jupyter throws if its kernel has gone. */
  attempt(action: () => void): void {
    try {
      if (!this.isLost.peek()) return void action();
    } catch {}
    this.lose();
  }

  private send(content: object): void {
    this.sent += 1;
    this.attempt(() => this.model.send(content));
  }

  private pingAfter(pause: number): void {
    clearTimeout(this.timer);
    this.timer = window.setTimeout(() => {
      if (!this.waiting.size) return;
      this.send({ id: `${this.view} ${this.sent} ping`, ping: true });
      this.pingAfter(Math.min(pause * 2, SLOWEST_PING_MS));
    }, pause);
  }
}

export function widgetHost(model: Model, element: HTMLElement): [Host, disconnect: () => void] {
  const comm = new Comm(model);
  const module = signal<string | null>(model.get("_module"));
  const changes = signal(model.get("_changes"));
  const read = () => ({ progress: model.get("_progress"), failure: model.get("_failure") });
  const compiling = signal(read());
  const follow = () => {
    compiling.value = read();
    module.value = model.get("_module");
    changes.value = model.get("_changes");
  };
  const listeners = Object.entries({
    "msg:custom": comm.receive,
    "change:_module": follow,
    "change:_changes": follow,
    "change:_progress": follow,
    "change:_failure": follow,
    // Jupyter says this when the kernel restarts.
    comm_live_update: comm.lose,
  });
  for (const [event, listener] of listeners) model.on(event, listener);
  // A widget that was restored from a notebook's saved state has no comm, and its messages go nowhere.
  model.widget_manager?.get_model?.(model.get("_id")).then(
    ({ comm_live }) => comm_live === false && comm.lose(),
    () => {},
  );
  const stop = effect(() => {
    if (module.value === null || module.value === model.get("_module")) return;
    model.set("_module", module.value);
    comm.attempt(() => model.save_changes());
  });
  const host: Host = {
    answers: model.get("_answers"),
    module,
    send: async (request) => (await comm.exchange(request))[0] as Response,
    engine: async () => new TextDecoder().decode((await comm.exchange({ engine: true }))[1][0]),
    kernel: {
      changes,
      compiling,
      answers: () => model.get("_answers"),
      isLost: comm.isLost,
      save: (detail) => element.dispatchEvent(new CustomEvent(OUTPUT_EVENT, { bubbles: true, detail })),
    },
  };
  const disconnect = () => {
    stop();
    comm.lose();
    for (const [event, listener] of listeners) model.off(event, listener);
  };
  return [host, disconnect];
}
