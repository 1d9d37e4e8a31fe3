// Generated from the Python dataclasses by `npm run protocol`. Do not edit.

export const VERSION = 1;

export interface Methods {
  diff(pair: Pair, opened: number[] | null): DiffOutline;
  diff_change(pair: Pair, cursor: Cursor): FoundChange | null;
  diff_cursor(pair: Pair, index: number, name: string): Cursor | null;
  diff_find(pair: Pair, query: string): DiffHits;
  diff_graph(pair: Pair, part: number): ChangedGraph;
  diff_origin(pair: Pair, cursor: Cursor): Origin | null;
  diff_page(pair: Pair, opened: number[] | null, page: number, metadata: boolean): [TextLine, TextLine][];
  diff_row(pair: Pair, opened: number[] | null, cursor: Cursor): FoundRow | null;
  diff_totals(pair: Pair): DiffTotals;
  drafts(): Record<string, string>;
  editable(index: number): string;
  facts(index: number, name: string): Facts;
  find(index: number, query: string): Hits;
  find_error(against: "float64" | "eager"): string | null;
  find_nan(): string | null;
  findings(): PlacedFinding[];
  first_screen(): FirstScreen;
  fit(budget: number, limit: string, donate: string, allow: string[]): TrialView;
  follow(start: number, name: string, end: number): Spot | null;
  graph(index: number, query: Query): Drawing;
  history(index: number, name: string): Blame;
  holders(step: number | null): Holders;
  inspection(index: number, name: string): Inspection;
  keep_drafts(changed: Record<string, string>): null;
  lighting(index: number, prefers: "nan" | "error"): Lighting;
  line_costs(file: string): LineCosts;
  made_by(index: number, file: string, line: number): Spot[];
  make_patch(index: number): TrialView;
  measure_peak(): number;
  memory_curve(): MemoryCurve;
  numerics(): Answers;
  offers(index: number, name: string | null): Offer[];
  opening(): Opening;
  output(): SavedOutput;
  pass_seconds(): (number | null)[];
  passes(start: number): PassRow[];
  profile(): null;
  roofline(): Roofline;
  source_file(file: string): SourceFile;
  source_files(): string[];
  stablehlo(trial: number): string;
  status(): Status;
  table(name: string, column: string | null, is_reversed: boolean, rows: number): Table;
  text(index: number): TextOutline;
  text_page(index: number, page: number, metadata: boolean): TextLine[];
  time_compiling(): null;
  trial_code(index: number): string;
  trials(): TrialView[];
  try_edit(text: string, allow: string[]): TrialView;
  try_fix(finding: number): TrialView;
  try_options(base: number | null, text: string): TrialView;
  try_point(trial: number, point: number): TrialView;
  try_rewrite(base: number | null, offer: Offer): TrialView;
  tune(budget: number, objective: "time" | "memory" | "compile", allow: string[]): TrialView;
  two_dumps(): TwoDumps;
}

export interface AnswerView {
  headline: string;
  is_fault: boolean;
  facts: [string, string][];
  path: PathLine[];
  output: string;
  range_titles: string[];
  ranges: RangeRow[];
}

export interface Answers {
  nan: AnswerView | null;
  error: AnswerView | null;
}

export interface Attribute {
  name: string;
  value: string;
}

export interface Blame {
  name: string;
  opcode: string;
  created_by: string;
  replaced: string | null;
  source: string | null;
  is_source_inferred: boolean;
  stack: string[];
  history: Step[];
  final_name: string | null;
  fusion: string | null;
  fate: string;
}

export interface Block {
  level: "scope" | "line" | "kernel";
  label: string;
  depth: number;
  start: number;
  share: number;
  instruction: string;
  kind: "input" | "elementwise" | "matmul" | "reduce" | "movement" | "fusion" | "control" | "collective" | "other";
  source: Source | null;
}

export interface Callee {
  name: string;
  size: number;
  root: string | null;
}

export interface Cell {
  text: string;
  key: number | string | null;
}

export interface ChangedGraph {
  layout: Drawing;
  before: GraphSide;
  after: GraphSide;
  changes: DrawnChange[];
  total: number;
}

export interface Cluster {
  key: string;
  title: string;
  instruction: string | null;
  cluster: string | null;
  status: "added" | "removed" | "changed" | "rewired" | "moved" | "same" | "reordered";
  seconds: number | null;
}

export interface Colour {
  light: string;
  dark: string;
}

export interface Column {
  id: string;
  title: string;
  is_numeric: boolean;
  rank: number;
}

export interface Counts {
  added: number;
  removed: number;
  changed: number;
  rewired: number;
  moved: number;
  reordered: boolean;
}

export interface Cursor {
  is_before: boolean;
  name: string;
}

export interface Detail {
  label: string;
  text: string;
}

export interface DiffHit {
  cursor: Cursor;
  text: string;
}

export interface DiffHits {
  total: number;
  first: DiffHit[];
}

export interface DiffOutline {
  before: string;
  after: string;
  summary: Summary;
  rows: number;
  hunks: number[];
  group_starts: Cursor[];
  problems: string[];
}

export interface DiffTotals {
  totals: Total[];
  options: Option[];
}

export interface Drawing {
  dot: string;
  nodes: GraphNode[];
  clusters: Cluster[];
  trail: string[];
  note: string;
}

export interface DrawnChange {
  cursor: Cursor;
  before: string | null;
  after: string | null;
}

export interface Excerpt {
  file: string;
  line: number;
  function: string;
  first_line: number;
  lines: string[];
  note: string;
}

export interface Fact {
  label: string;
  value: string;
  instruction: string | null;
}

export interface Facts {
  instruction: string;
  sections: Section[];
  code: Listing[];
  findings: FindingView[];
}

export interface Figure {
  label: string;
  value: string;
  basis: string;
}

export interface FindingView {
  rule: string;
  severity: "warning" | "note";
  message: string;
  instruction: string | null;
  source: Source | null;
  fix: string | null;
  evidence: string[];
  advice: string;
  cost: string;
  snapshot: number | null;
  is_source_inferred: boolean;
}

export interface FirstScreen {
  overview: Overview;
  code: string[];
  kernels: Table;
  flame: Block[];
  problems: string[];
}

export interface FoundChange {
  number: number;
  is_exact: boolean;
}

export interface FoundRow {
  row: number;
  fold: number | null;
}

export interface GraphNode {
  key: string;
  lines: string[];
  kind: "input" | "elementwise" | "matmul" | "reduce" | "movement" | "fusion" | "control" | "collective" | "other";
  instruction: string | null;
  cluster: string | null;
  opens: boolean;
  callees: string[];
  status: "added" | "removed" | "changed" | "rewired" | "moved" | "same" | "reordered";
  seconds: number | null;
  bytes: number | null;
  sharding: string;
}

export interface GraphSide {
  nodes: GraphNode[];
  clusters: Cluster[];
}

export interface Group {
  verb: "added" | "removed" | "changed" | "rewired" | "moved";
  text: string;
  count: number;
  before: string | null;
  after: string | null;
}

export interface Hit {
  name: string;
  computation: string;
  text: string;
}

export interface Hits {
  total: number;
  first: Hit[];
}

export interface Holders {
  table: Table;
  flame: Block[];
  instruction: string | null;
  is_estimated: boolean;
}

export interface Inspection {
  name: string;
  opcode: string;
  kind: "input" | "elementwise" | "matmul" | "reduce" | "movement" | "fusion" | "control" | "collective" | "other";
  shape: string;
  bytes: number | null;
  layout: string;
  op_name: string;
  attributes: Attribute[];
  computation: string;
  operands: Link[];
  users: Link[];
  user_count: number;
  callees: Callee[];
  callers: Link[];
  source: Excerpt | null;
  is_source_inferred: boolean;
}

export interface Lighting {
  causes: string[];
  path: string[];
  lines: Source[];
  errors: Record<string, number>;
}

export interface LineCost {
  line: number;
  text: string;
  share: number;
}

export interface LineCosts {
  costs: LineCost[];
  measure: string;
  basis: string;
}

export interface Link {
  name: string;
  opcode: string;
  kind: "input" | "elementwise" | "matmul" | "reduce" | "movement" | "fusion" | "control" | "collective" | "other";
  shape: string;
}

export interface Listing {
  title: string;
  language: "llvm-ir" | "ptx";
  text: string;
}

export interface MemoryCurve {
  points: MemoryPoint[];
  steps: number;
  fullest: MemoryPoint | null;
  reserved: number;
  figures: Figure[];
  note: string;
}

export interface MemoryPoint {
  step: number;
  bytes: number;
  instruction: string;
  label: string;
}

export interface Message {
  version: number;
  module: string | null;
  method: string | null;
  job: string | null;
  cancel: boolean;
  is_action: boolean;
}

export interface ModuleChoice {
  label: string;
  size: string;
}

export interface ModulePair {
  before: string | null;
  after: string | null;
  headline: string;
  differs: boolean;
}

export interface Offer {
  name: string;
  at: string | null;
  inside_xla: boolean;
  description: string;
  exactness: string;
  source: Source | null;
}

export interface Opening {
  label: string;
  revision: string;
  modules: ModuleChoice[];
  passes: PassRow[];
  final: number;
  stablehlo: number | null;
  problems: string[];
  is_live: boolean;
  has_device: boolean;
  may_run: boolean;
  cells: Record<string, string>;
  has_diff: boolean;
  colours: Record<string, Colour>;
  marks: Record<string, string>;
  is_preview: boolean;
  tables: string[];
  page_size: number;
  part_size: number;
  search_syntax: string;
  no_passes: string;
  no_findings: string;
  no_trials: string;
}

export interface Option {
  name: string;
  before: string;
  after: string;
}

export interface Origin {
  module: string;
  index: number;
  name: string;
}

export interface Overview {
  title: string;
  headline: string;
  figures: Figure[];
  lines: Table;
  findings: FindingView[];
  finding_count: number;
  is_measured: boolean;
}

export interface Pair {
  of: "snapshots" | "trial" | "given" | "divergence";
  first: number;
  second: number;
}

export interface Parting {
  pass_name: string;
  before_index: number;
  after_index: number;
  text: string;
}

export interface PassRow {
  index: number;
  name: string;
  title: string;
  pipeline: string;
  stage: "stablehlo" | "input" | "pass" | "final";
  file: string;
  explanation: string;
  counts: Counts | null;
  headline: string;
  instructions: number | null;
  problems: string[];
  is_idle: boolean;
}

export interface PatchView {
  files: PatchedFile[];
  diff: string;
  details: Detail[];
  fallback: string;
}

export interface PatchedFile {
  name: string;
  lines: string[];
  cell: string | null;
}

export interface PathLine {
  source: Source | null;
  ops: string;
  instruction: string | null;
  error: string;
}

export interface Place {
  name: string;
  count: number;
}

export interface PlacedFinding {
  finding: FindingView;
  index: number;
  related: string[];
}

export interface PointView {
  title: string;
  bytes: number;
  seconds: number | null;
  estimated_slowdown: number | null;
  peak: string;
  time: string;
  is_taken: boolean;
}

export interface Query {
  computation: string | null;
  around: string | null;
  radius: number;
  opened: string[];
  closed: string[];
}

export interface RangeRow {
  source: Source | null;
  cells: string[];
  is_outside: boolean;
}

export interface Reply {
  job: string | null;
  step: string;
  fraction: number | null;
  is_cancelled: boolean;
  error: string | null;
}

export interface Roof {
  element_type: string;
  rate: number;
  ridge: number;
  label: string;
}

export interface Roofline {
  bandwidth: number | null;
  roofs: Roof[];
  points: RooflinePoint[];
  note: string;
}

export interface RooflinePoint {
  instruction: string;
  kind: "input" | "elementwise" | "matmul" | "reduce" | "movement" | "fusion" | "control" | "collective" | "other";
  intensity: number;
  rate: number;
  share: number;
  label: string;
}

export interface Row {
  cells: Cell[];
  instruction: string | null;
  kind: "input" | "elementwise" | "matmul" | "reduce" | "movement" | "fusion" | "control" | "collective" | "other" | null;
  source: Source | null;
  share: number | null;
  snapshot: number | null;
  is_source_inferred: boolean;
  children: Row[];
  is_heading: boolean;
}

export interface RunningAction {
  job: string;
  method: string;
  elsewhere: string;
}

export interface SavedOutput {
  html: string;
  text: string;
}

export interface Section {
  title: string;
  facts: Fact[];
}

export interface SlowdownTables {
  headline: string;
  tables: Table[];
  notes: string[];
}

export interface Source {
  file: string;
  line: number;
  function: string;
  column: number | null;
  end_line: number | null;
  end_column: number | null;
}

export interface SourceFile {
  lines: SourceLine[];
  is_readable: boolean;
}

export interface SourceLine {
  number: number;
  text: string;
  is_traced: boolean;
}

export interface Spot {
  index: number;
  name: string;
  row: number | null;
  fusion: string | null;
}

export interface Status {
  revision: string;
  trials: number;
  drafts: string;
  action: RunningAction | null;
}

export interface Step {
  index: number;
  pass_name: string;
  name: string;
  change: "input" | "lowered" | "created" | "duplicated" | "changed" | "rewired" | "moved" | "renamed" | "replaced" | "removed";
  detail: string;
  is_inferred: boolean;
}

export interface Summary {
  headline: string;
  counts: Counts;
  groups: Group[];
  scopes: Place[];
  lines: Place[];
  notes: string[];
}

export interface Table {
  title: string;
  columns: Column[];
  rows: Row[];
  note: string;
  row_count: number;
}

export interface TextLine {
  text: string;
  number: number | null;
  instruction: string | null;
  opcode: string;
  kind: "input" | "elementwise" | "matmul" | "reduce" | "movement" | "fusion" | "control" | "collective" | "other";
  status: "added" | "removed" | "changed" | "rewired" | "moved" | "same" | "reordered";
  marks: [number, number][];
  fold: number | null;
}

export interface TextOutline {
  rows: number;
  entry_row: number;
  problems: string[];
}

export interface Total {
  name: string;
  before: number | null;
  after: number | null;
  before_text: string;
  after_text: string;
  change: string;
  basis: string;
}

export interface TrialView {
  index: number;
  title: string;
  verdict: "faster" | "slower" | "no difference" | "wrong" | "failed" | "not timed";
  headline: string;
  speedup: string;
  time: string;
  peak_memory: string;
  details: Detail[];
  before: number[];
  after: number[];
  failure: string;
  failure_line: number | null;
  has_diff: boolean;
  python: string;
  curve: PointView[];
  memory_limit: number | null;
  is_patchable: boolean;
  patch: PatchView | null;
}

export interface TwoDumps {
  parting: Parting | null;
  other_modules: ModulePair[];
  slowdown: SlowdownTables | null;
}
