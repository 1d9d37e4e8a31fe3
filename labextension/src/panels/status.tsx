/** Work in progress, and the last error. */

import type { Job } from "../core/client";
import { useStore } from "../core/hooks";
import { Button, Problems } from "./parts";

/** Nobody waits for these. */
const BACKGROUND = ["passes", "status", "drafts", "keep_drafts", "output"];

export function Status() {
  const store = useStore();
  const hasOwnBar = store.place.value.tab === "Workbench";
  const jobs = store.client.jobs.value.filter(
    (job) => !BACKGROUND.includes(job.method) && !(hasOwnBar && job.isAction),
  );
  const job = jobs.find((each) => each.isAction) ?? jobs.find((each) => each.step) ?? jobs[0];
  const dismiss = () => {
    store.notice.value = "";
  };
  return (
    <footer>
      {store.notice.value && !store.isLost && (
        <div class="notice" role="alert">
          <span>{store.notice.value}</span>
          <Button look="plain" title="Dismiss" onClick={dismiss}>
            ✕
          </Button>
        </div>
      )}
      {job && <Progress jobs={job.isAction ? [job] : [job, ...jobs]} />}
    </footer>
  );
}

/** Stands above the preview of a program. XLA cannot be stopped, so it has no button. */
export function Compiling() {
  const store = useStore();
  const compiling = store.page.host.kernel?.compiling.value;
  if (!compiling || !store.opening.is_preview || store.isLost) return null;
  if (compiling.failure) return <Problems problems={[compiling.failure]} />;
  return (
    <div class="progress compiling" role="status">
      <progress />
      <span>{compiling.progress || "Opening what XLA made"}</span>
    </div>
  );
}

/** The trial or the search that is under way. */
export function Running() {
  return <Progress jobs={useStore().client.jobs.value.filter((job) => job.isAction)} />;
}

/** It shows the first job, and cancels them all. */
function Progress({ jobs }: { jobs: Job[] }) {
  const [job] = jobs;
  const cancel = () => {
    for (const each of jobs) each.isCancelled = true;
  };
  const idle = job && !job.isHeard ? "Waiting for Python, which may be busy with a cell…" : "Working…";
  return (
    <div class="progress" role="status">
      {typeof job?.fraction === "number" ? (
        <progress key="known" value={job.fraction} />
      ) : (
        <progress key="unknown" />
      )}
      <span>
        {job?.elsewhere && `In another session, of ${job.elsewhere}: `}
        {job?.isCancelled ? "Stopping…" : job?.step || idle}
      </span>
      {(job?.step || job?.isAction) && <Button onClick={cancel}>Cancel</Button>}
    </div>
  );
}
