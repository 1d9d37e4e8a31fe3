/** Small pieces that many panes share. */

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { type Answer, useKept, useStore } from "../core/hooks";
import type { Figure, Source } from "../core/protocol";

interface PaneProps {
  title: string;
  note?: ComponentChildren;
  tools?: ComponentChildren;
  children: ComponentChildren;
}

/** A titled pane. It folds to its title, or grows to fill the tab. */
export function Pane({ title, note, tools, children }: PaneProps) {
  const [size, setSize] = useKept<"normal" | "folded" | "full">(`size of ${title}`, "normal");
  const toggle = (other: typeof size) => () => setSize(size === other ? "normal" : other);
  return (
    <section class={`pane ${size}`} aria-label={title}>
      <header>
        <button type="button" class="title" aria-expanded={size !== "folded"} onClick={toggle("folded")}>
          {title}
        </button>
        <span class="note">{note}</span>
        {size !== "folded" && tools}
        <Toggle title={`Fill the tab with ${title}`} isOn={size === "full"} onClick={toggle("full")}>
          ⤢
        </Toggle>
      </header>
      {size !== "folded" && children}
    </section>
  );
}

/** A page that scrolls, and that is where it was left when the user comes back to it. */
export function Scroll({ name, children }: { name: string; children: ComponentChildren }) {
  const store = useStore();
  const top = store.page.kept(`${store.opening.label} scroll of ${name}`, 0);
  const page = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const element = page.current;
    if (!element) return;
    // Its parts arrive one by one, so it may not be tall enough at first.
    let wanted = top.peek();
    const restore = () => element.scrollTo({ top: wanted });
    const observer = new MutationObserver(restore);
    observer.observe(element, { childList: true, subtree: true });
    restore();
    for (const event of ["wheel", "pointerdown", "keydown"]) {
      element.addEventListener(event, () => observer.disconnect(), { passive: true });
    }
    element.addEventListener("scroll", () => {
      const isCutShort =
        element.scrollTop < wanted && element.scrollTop + element.clientHeight + 1 >= element.scrollHeight;
      if (!isCutShort) wanted = top.value = element.scrollTop;
    });
    return () => observer.disconnect();
  }, []);
  return (
    <div class="scroll page" ref={page}>
      {children}
    </div>
  );
}

interface ButtonProps {
  onClick: () => void;
  title?: string;
  disabled?: boolean;
  children: ComponentChildren;
}

export function Button({ look = "", ...rest }: ButtonProps & { look?: string }) {
  return <button type="button" class={look} {...rest} />;
}

export function Toggle({ isOn, ...rest }: ButtonProps & { isOn: boolean }) {
  return <button type="button" class="plain" aria-pressed={isOn} {...rest} />;
}

/** A button that runs the user's program. */
export function RunButton({ look = "primary", ...rest }: ButtonProps & { look?: string }) {
  const store = useStore();
  return store.canRun ? (
    <Button look={look} disabled={store.isRunning.value || store.isLost} {...rest} />
  ) : null;
}

export function MeasureButton({ isAgain = false }: { isAgain?: boolean }) {
  const store = useStore();
  const { is_live, has_device } = store.opening;
  if (!has_device || (isAgain && !is_live)) return null;
  return (
    <RunButton
      look={isAgain ? "" : "primary"}
      title={`Run the ${is_live ? "function" : "module on this machine,"} under the profiler`}
      onClick={() => store.measure()}
    >
      {isAgain ? "Measure again" : "Measure the time"}
    </RunButton>
  );
}

/** Says whether the text reached the clipboard. A page that is not served over HTTPS has none. */
export async function copy(text: string): Promise<boolean> {
  const isCopied = await navigator.clipboard?.writeText(text).then(
    () => true,
    () => false,
  );
  return isCopied ?? false;
}

/** Hands the text to the browser as a download. */
export function save(text: string, name: string): void {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text]));
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}

export function Empty({ children }: { children: ComponentChildren }) {
  return <p class="empty">{children}</p>;
}

/** What a pane shows until it has its answer. */
export function Waiting({
  on,
  children = "Loading…",
}: {
  on: Answer<unknown>;
  children?: ComponentChildren;
}) {
  return <p class={on.error ? "empty failure" : "empty waiting"}>{on.error ?? children}</p>;
}

/** A sentence in which backticks mark code. */
export function Prose({ text }: { text: string }) {
  return <>{text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? <code key={at}>{part}</code> : part))}</>;
}

export function Problems({ problems }: { problems: string[] }) {
  if (!problems.length) return null;
  return (
    <ul class="problems" role="alert">
      {problems.map((problem) => (
        <li key={problem}>{problem}</li>
      ))}
    </ul>
  );
}

export function SourceLink({ source }: { source: Pick<Source, "file" | "line"> }) {
  const store = useStore();
  return (
    <Button look="link" title={source.file} onClick={() => store.selectLine(source.file, source.line)}>
      {store.labelOf(source.file)}:{source.line}
    </Button>
  );
}

export function Figures({ figures }: { figures: Figure[] }) {
  return (
    <div class="figures">
      {figures.map((figure) => (
        <div key={figure.label}>
          <span>{figure.label}</span>
          <b>{figure.value}</b>
          <small>{figure.basis}</small>
        </div>
      ))}
    </div>
  );
}

/** Labelled values. One that is empty is left out, and so is a label that repeats. */
export function Fields({ fields }: { fields: [string, ComponentChildren][] }) {
  return (
    <dl>
      {fields
        .filter(([, value]) => value)
        .map(([label, value], at, all) => [
          <dt key={`t${at}`}>{label !== all[at - 1]?.[0] && label}</dt>,
          <dd key={`d${at}`}>{value}</dd>,
        ])}
    </dl>
  );
}
