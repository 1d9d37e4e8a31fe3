/** A trial as a diff of the user's Python, or the reason why there is none. */

import { useState } from "preact/hooks";
import type { PatchView } from "../core/protocol";
import { Button, copy, Fields, Prose, save } from "./parts";

const LOOKS: Record<string, string> = { "+": "added", "-": "removed", "@": "hunk" };

/** `name` is the file that it is saved as. */
export function Patch({ patch, name }: { patch: PatchView; name: string }) {
  const [copied, setCopied] = useState<{ text: string; isCopied: boolean }>();
  const copier = (label: string, text: string) => (
    <Button onClick={async () => setCopied({ text, isCopied: await copy(text) })}>
      {copied?.text === text && copied.isCopied ? "Copied" : label}
    </Button>
  );
  const firstFile = patch.files.find((file) => file.cell === null);
  return (
    <section aria-label="Patch" class="patch">
      {patch.files.map((file) => (
        <div key={file.name}>
          <div class="lede">
            <h3>The patch of {file.name}</h3>
            {file.cell !== null && copier("Copy the new cell", file.cell)}
            {file === firstFile && copier("Copy the patch", patch.diff)}
            {file === firstFile && <Button onClick={() => save(patch.diff, name)}>Save the patch</Button>}
          </div>
          <pre>
            {file.lines.map((line, at) => (
              <span key={at} class={LOOKS[line.charAt(0)]}>
                {line}
              </span>
            ))}
          </pre>
        </div>
      ))}
      {copied && !copied.isCopied && (
        <div>
          <small>Copy it from here:</small>
          <pre>{copied.text}</pre>
        </div>
      )}
      <Fields fields={patch.details.map(({ label, text }) => [label, <Prose key={text} text={text} />])} />
      {patch.fallback && (
        <div>
          <div class="lede">
            <h3>These lines apply the recipe</h3>
            {copier("Copy the lines", patch.fallback)}
          </div>
          <pre>{patch.fallback}</pre>
        </div>
      )}
    </section>
  );
}
