/** The frame around the tabs. */

import { useEffect, useRef } from "preact/hooks";
import { KERNEL_LOST } from "../core/client";
import { keepFocus } from "../core/focus";
import { StoreContext, useStore } from "../core/hooks";
import type { Page } from "../core/page";
import { TABS } from "../core/store";
import { Costs } from "./costs";
import { Diff } from "./diff";
import { Explore } from "./explore";
import { handleKey, KeySheet } from "./keys";
import { Numerics } from "./numerics";
import { Overview } from "./overview";
import { Button, Problems, Waiting } from "./parts";
import { Search } from "./search";
import { Compiling, Status } from "./status";
import { Workbench } from "./workbench";

export function App({ page }: { page: Page }) {
  const app = useRef<HTMLDivElement>(null);
  const { module, kernel } = page.host;
  const store = page.store.value;
  useEffect(() => (app.current ? keepFocus(app.current) : undefined), []);
  useEffect(() => void page.open(module.value), [module.value]);
  useEffect(() => void store?.refresh(), [store, kernel?.changes.value]);
  const wake = () => {
    if (store && !store.isRunning.value) void store.refresh();
    page.layouter.warmUp().catch(() => {});
  };
  return (
    <div
      class="app"
      role="application"
      aria-label="hloscope"
      tabIndex={-1}
      ref={app}
      onKeyDown={(event) => store && handleKey(event, store, event.currentTarget)}
      onPointerEnter={wake}
    >
      {store ? (
        <StoreContext.Provider key={store.opening.label} value={store}>
          <Frame app={app} />
        </StoreContext.Provider>
      ) : (
        <Waiting on={{ error: page.error.value }} />
      )}
    </div>
  );
}

const REVIVE = "Run the cell again to bring it back.";

function Frame({ app }: { app: { current: HTMLElement | null } }) {
  const store = useStore();
  const { opening, page } = store;
  const { tab } = store.place.value;
  // A dark theme's colours are the vivid ones, so thinned they make the cleaner fills in both themes.
  const colours = Object.entries(opening.colours).map(
    ([name, { light, dark }]) =>
      `.app { --${name}: light-dark(${light}, ${dark}); --${name}-tint: ${dark} }
      .is-${name} { --colour: var(--${name}); --tint: ${dark} }`,
  );
  const fillScreen = () =>
    document.fullscreenElement ? document.exitFullscreen() : app.current?.requestFullscreen();
  const toggleKeys = () => {
    page.showsKeys.value = !page.showsKeys.value;
  };
  const key = (name: string, title: string, onClick: () => unknown, text: string, disabled = false) => (
    <button
      type="button"
      class="plain"
      data-key={name}
      tabIndex={name === "?" ? 0 : -1}
      title={`${title} ( ${name} )`}
      {...{ onClick, disabled }}
    >
      {text}
    </button>
  );
  return (
    <>
      <style>{colours.join("\n")}</style>
      <header class="bar top">
        <div role="tablist">
          {TABS.map((each, at) => (
            <button
              type="button"
              role="tab"
              key={each}
              aria-selected={each === tab}
              tabIndex={each === tab ? 0 : -1}
              disabled={!store.hasTab(each)}
              title={store.hasTab(each) ? `Key: ${at + 1}` : "It needs the compiled program"}
              onClick={() => store.openTab(each)}
            >
              {each}
            </button>
          ))}
        </div>
        {key(",", "Back", () => store.travel("back"), "←", !store.past.value.length)}
        {key(".", "Forward", () => store.travel("forward"), "→", !store.future.value.length)}
        <span class="headline" />
        <ModulePicker />
        <Search />
        {page.host.reload && (
          <Button look="plain" title="Read the files again" onClick={page.host.reload}>
            ↻
          </Button>
        )}
        {key("f", "Fill the screen", fillScreen, "⤢")}
        {key("?", "Keys", toggleKeys, "?")}
      </header>
      <Problems problems={[...(store.isLost ? [`${KERNEL_LOST} ${REVIVE}`] : []), ...opening.problems]} />
      <Compiling />
      <main>
        {tab === "Overview" && <Overview />}
        {tab === "Explore" && <Explore />}
        {tab === "Diff" && <Diff />}
        {tab === "Costs" && <Costs />}
        {tab === "Workbench" && <Workbench />}
        {tab === "Numerics" && <Numerics />}
        {page.showsKeys.value && <KeySheet />}
      </main>
      <Status />
    </>
  );
}

/** The modules of a dump, or the two sides of a diff. */
function ModulePicker() {
  const store = useStore();
  const { label, modules, has_diff } = store.opening;
  const { tab, pair } = store.place.value;
  if (modules.length < 2) return null;
  const isBoth = tab === "Diff" && (pair?.of === "given" || pair?.of === "divergence");
  // The two sides of a diff are for comparing, so the other one opens at the same tab.
  const open = (other: string) =>
    store.page.open(other, (next) => has_diff && next.place.value.tab !== tab && next.go({ tab }));
  return (
    <>
      {has_diff && <small>{isBoth ? "Other tabs show" : "Showing"}</small>}
      {store.client.isOffline ? (
        has_diff && <small>{label}</small>
      ) : (
        <select
          aria-label={has_diff ? "Side" : "Module"}
          title={has_diff ? `The tabs other than Diff show ${label}` : label}
          value={label}
          onChange={(event) => open(event.currentTarget.value)}
        >
          {modules.map((each) => (
            <option key={each.label} value={each.label}>
              {each.size ? `${each.label} (${each.size})` : each.label}
            </option>
          ))}
        </select>
      )}
    </>
  );
}
