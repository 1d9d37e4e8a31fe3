/** One drawing of the app. It has a store for each module that has been opened, so none forgets its place. */

import { type Signal, signal } from "@preact/signals";
import { Client, type Host, messageOf } from "./client";
import { Layouter } from "./layouter";
import { Store } from "./store";

export class Page {
  readonly layouter;
  readonly store = signal<Store | null>(null);
  readonly error = signal<string | undefined>(undefined);
  readonly showsKeys = signal(false);
  readonly showsIdle = signal(false);
  readonly showsMetadata = signal(false);
  /** The module and the revision whose summary the notebook was last given. */
  savedState = "";
  private followsPreview = false;
  private readonly stores = new Map<string | null, Promise<Store>>();
  private readonly values = new Map<string, Signal<unknown>>();

  constructor(readonly host: Host) {
    this.layouter = new Layouter(host.engine);
  }

  /** Shows a module. `prepare` may first move its store to some place. */
  async open(label: string | null, prepare?: (store: Store) => void): Promise<void> {
    const opening = this.stores.get(label) ?? this.load(label);
    this.stores.set(label, opening);
    this.host.module.value = label;
    try {
      const store = await opening;
      this.stores.set(store.opening.label, opening);
      if (this.host.module.peek() !== label) return;
      prepare?.(store);
      const previous = this.store.peek();
      if (previous && previous !== store) previous.isComparing.value = false;
      // Whoever has begun to explore the preview stays there. Both have the StableHLO first.
      if (previous?.opening.is_preview && previous !== store && previous.past.peek().length) {
        const { selection, line } = previous.place.peek();
        store.go({ tab: "Explore", selection, line });
      }
      this.store.value = store;
    } catch (error) {
      this.stores.delete(label);
      const shown = this.store.peek();
      (shown?.notice ?? this.error).value = messageOf(error);
    }
  }

  /** A value that outlives the pane that uses it, such as the pane's size. */
  kept<T>(key: string, initial: T): Signal<T> {
    if (!this.values.has(key)) this.values.set(key, signal(initial));
    return this.values.get(key) as Signal<T>;
  }

  private async load(label: string | null): Promise<Store> {
    // Python sends the first screen with the end of a compilation, since it may be busy with a cell by then.
    const filled = (this.followsPreview && this.host.kernel?.answers()) || [];
    const client = new Client(this.host, label, this.stores.size ? filled : this.host.answers);
    const opening = await client.ask("opening", []);
    this.followsPreview = opening.is_preview;
    return new Store(this, client, opening);
  }
}
