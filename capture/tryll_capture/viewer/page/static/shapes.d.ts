// Generated from page/shapes.py by `python -m tests.support.typescript`. Do not edit.

interface AskNews {
  view: View;
  stamp: string;
  held: [number, string][];
  agents: number;
}

interface AskPage {
  view: View;
  before: number;
  after: number | null;
}

interface AskSurvey {
  view: View;
  sort: "" | "duration_ms" | "ttft_ms";
}

interface AskTurn {
  id: string;
}

interface AskWhy {
  id: string;
  phrase: string;
}

interface Badge {
  kind: string;
  title: string;
  text: string;
}

interface Card {
  id: string;
  kind: string;
  status: string;
  open: boolean;
  failed: boolean;
  input: string | null;
  addresser: string;
  spoken: boolean;
  lines: CardLine[];
  findings: Badge[];
  duration_ms: number;
  ttft_ms: number | null;
  tokens_per_s: number | null;
  cost_usd: number | null;
  score: number | null;
  note: string;
  tags: Record<string, string>;
  bookmarks: string[];
}

interface CardLine {
  kind: "answer" | "call" | "error" | "output" | "pause" | "speech";
  text: string;
  name?: string;
  result?: string;
  problem?: string;
  speaker?: string;
}

interface Clue {
  text: string;
  where: string;
  origin: string;
  writer: string;
  depth: number;
  message: number | null;
  span: [number, number];
}

interface EmbeddedItem {
  turn?: TurnDetail;
  searchable?: Searchable;
  whys?: PreparedWhy[];
  event?: FeedEntry;
  chunks?: Raw[];
  overview?: Overview;
}

interface Evicted {
  turns: number;
  observations: number;
}

interface Exchange {
  dialect: string;
  path: string;
  upstream: string;
  request: Record<string, string> | null;
  status: number | null;
  headers: Record<string, string>;
  response: Record<string, string> | null;
  is_cut: boolean;
}

interface ExperimentNews {
  progress?: string;
  proof?: Proof;
  error?: string;
}

interface FeedEntry {
  seq: number;
  version?: string;
  at?: number;
  agent?: string;
  character?: string;
  recording?: string;
  card?: Card;
  note?: Note;
  events?: Raw[];
  more_events?: number;
  match?: Match;
  evicted_before?: number;
}

interface Filter {
  agent: string;
  turn: string;
  epoch: number;
  last: number;
  since: string;
  until: string;
  character: string;
  tag: string[];
  where: string[];
  search: string;
  prompts: boolean;
  status: string;
  tool: string;
  node: string;
  finding: string;
  kind: string;
}

interface Fold {
  summary: string;
  covered_through: number | null;
  folded_turns: number | null;
  tokens_before: number | null;
  tokens_after: number | null;
}

interface Hit {
  id: string;
  text: string;
  distance: number | null;
  bm25_score: number | null;
}

interface Intent {
  query: string;
  label: string;
  rejected: string;
  reason: string;
  distance: number | null;
  runner_up: string;
  margin: number | null;
  probabilities: Record<string, number>;
}

interface ListedAgent {
  key: string;
  label: string;
  character: string;
  is_read: boolean;
  is_side_call: boolean;
  turns: number;
  diagnostics: boolean;
  destroyed: boolean;
}

interface ListedConnection {
  epoch: number;
  game: string;
  at: number;
  ended: boolean;
}

interface Match {
  where: string;
  excerpt: string;
}

interface News {
  stamp: string;
  overview?: Overview;
  changed?: FeedEntry[];
  gone?: number[];
}

interface Note {
  kind: "agent" | "bookmark" | "connection" | "error" | "gap";
  text: string;
  turn: string;
}

interface OtherCall {
  turn: string;
  kind: string;
  start_ms: number;
  end_ms: number | null;
}

interface Overview {
  file: string;
  recordings: string[];
  project: string;
  exported_at: string;
  era: string;
  connections: ListedConnection[];
  agents: ListedAgent[];
  more: boolean;
  turns: number;
  events: number;
  evicted: Evicted;
  coalesced: boolean;
  redacted: boolean;
  warnings: string[];
  upstream: string;
  least_redaction: "" | "secrets" | "text";
  vocabulary: Vocabulary;
}

interface Page {
  entries: FeedEntry[];
  reached: number;
  done: boolean;
  last_seq: number;
  behind: number;
}

interface Point {
  id: string;
  at: number;
  ttft_ms: number | null;
  tokens_per_s: number | null;
}

interface PreparedWhy {
  words: string[];
  why: Why;
}

interface Price {
  input: number;
  output: number;
  cached: number | null;
  cache_write: number | null;
}

interface PromptMessage {
  role: string;
  content: string;
  tool_calls: Record<string, string>[];
  call_id: string;
}

interface Proof {
  conclusion: string;
  causes: Clue[];
  notes: string[];
}

interface Raw {
  seq: number;
  at: number;
  dir: string;
  kind: string;
  type: string;
  chunks: number;
  envelope: string;
  payload: string;
}

interface RawCall {
  about: string;
  request: string;
  response: string;
}

interface RecorderStatus {
  pid: number | null;
  restarts: number;
  fault: string;
  queued_bytes: number;
}

interface Retrial {
  answers: string[];
  command: string;
}

interface Retrieval {
  source: string;
  query: string;
  hits: Hit[];
  top_k: number | null;
  threshold: number | null;
  candidates: number | null;
  removed: number | null;
}

interface Searchable {
  texts: [string, string][];
  prompt_texts?: [string, string][];
  fields?: Record<string, (string | number)[]>;
  passes?: string[];
}

interface Speech {
  heard: string | null;
  heard_ms: number | null;
  first_audio_ms: number | null;
  audio_ms: number | null;
  interrupted_ms: number | null;
}

interface SpokenLine {
  speaker: string;
  text: string;
}

interface Status {
  running: boolean;
  state: "capturing" | "discarded" | "idle" | "paused";
  stopping: boolean;
  pid: number | null;
  listen: string | null;
  upstream: string | null;
  routes: Record<string, string>;
  connect: string | null;
  packets: string | null;
  control: string | null;
  project: string | null;
  schema: string | null;
  schema_protocol: number;
  diagnostics: boolean;
  journal: string;
  journal_bytes: number;
  connections: number;
  probes: number;
  events: number;
  turns: number;
  evicted: Evicted;
  missed: number;
  undecoded: number;
  other_requests: Record<string, number>;
  tags: Record<string, string>;
  upgrading: boolean;
  recorder: RecorderStatus | null;
  otlp: Record<string, string> | null;
  warnings: string[];
  hint: string;
}

interface Step {
  name: string;
  type: string;
  exit: string;
  start_ms: number;
  duration_ms: number;
  model: string;
  parameters: Record<string, string>;
  prompt: PromptMessage[];
  text: string;
  answer: string;
  reasoning: string;
  output: Record<string, string>;
  prompt_tokens: number | null;
  cached_tokens: number | null;
  cache_write_tokens: number | null;
  output_tokens: number | null;
  reasoning_tokens: number | null;
  prompt_truncated: boolean;
  finish_reason: string;
  queue_ms: number | null;
  load_ms: number | null;
  prefill_ms: number | null;
  decode_ms: number | null;
  first_token_ms: number | null;
  first_audio_ms: number | null;
  retrieval: Retrieval | null;
  intent: Intent | null;
  fold: Fold | null;
  parse_failure: string;
  replacements: Record<string, string>[];
  removals: Record<string, string>[];
  engine: Record<string, string>;
  voice: Record<string, string>;
  skipped: string;
  exchange: Exchange | null;
}

interface Survey {
  partial: boolean;
  turns: number;
  side_calls: [string, number][];
  cost_usd: number | null;
  priced: number;
  cost_per_hour_usd: number | null;
  points: Point[];
  plotted: number;
  slowest: number[];
  characters: [string, number][];
  tags: [string, string, number][];
  recordings: [string, number][];
}

interface Timeline {
  steps: TimelineStep[];
  wait_ms: number;
  slowest: string;
  sentence: string;
}

interface TimelineStep {
  turn: string;
  kind: string;
  model: string;
  start_ms: number;
  duration_ms: number;
  is_awaited: boolean;
}

interface Tool {
  name: string;
  description: string;
  parameters: ToolParameter[];
  node: string;
  schema: Record<string, string> | null;
}

interface ToolCall {
  id: string;
  name: string;
  arguments: string;
  node: string;
  step: number | null;
  disposition: string;
  start_ms: number;
  duration_ms: number | null;
  outcome:
    | "cancelled"
    | "disconnected"
    | "made"
    | "resumed"
    | "skipped"
    | "timed_out"
    | "unknown"
    | "waiting";
  result: string | null;
  reason: string;
}

interface ToolParameter {
  name: string;
  type: string;
  description: string;
}

interface Turn {
  id: string;
  epoch: number;
  agent_id: number;
  label: string;
  character: string;
  tags: Record<string, string>;
  recording: string;
  translated_from: string;
  upstream: string;
  kind: string;
  conversation: string;
  speaker: string;
  definition: string;
  follows: string;
  how_read: Record<string, string>;
  overlapping: OtherCall[];
  price: Price | null;
  game: string;
  run_id: string;
  first_seq: number;
  last_seq: number;
  started_at: number;
  status: string;
  complete: boolean;
  input: string | null;
  addresser: string;
  answer: string;
  lines: SpokenLine[] | null;
  answer_gaps: number[];
  speech: Speech | null;
  variables: Record<string, string>;
  model: string;
  nodes: Step[];
  tools: Tool[];
  tool_calls: ToolCall[];
  pauses: TurnPause[];
  errors: TurnError[];
  duration_ms: number;
  paused_ms: number;
  ttft_ms: number | null;
  timing_source: string;
  prompt_tokens: number | null;
  cached_tokens: number | null;
  output_tokens: number | null;
  score: number | null;
  note: string;
  gaps: string[];
  preceded_by: string[];
  keeps_history: boolean;
  has_diagnostics: boolean;
  diagnostics: string;
}

interface TurnDetail {
  turn: Turn;
  entry: FeedEntry;
  previous: string;
  setups: PromptMessage[][];
  advice: string[];
  wait: [string, number | null][];
  timeline: Timeline | null;
  calls: RawCall[];
}

interface TurnError {
  code: number | null;
  name: string;
  message: string;
  node: string;
  at_ms: number | null;
}

interface TurnPause {
  node: string;
  cause: string;
  timeout_ms: number;
  start_ms: number;
  duration_ms: number;
  ending: "cancelled" | "disconnected" | "resumed" | "timed_out" | "unknown" | "waiting";
  resume_node: string;
}

interface View {
  filter: Filter;
  recording: string;
  mode: "conversation" | "merged" | "unmerged";
}

interface Vocabulary {
  statuses: string[];
  findings: Record<string, string>;
  kinds: string[];
  number_fields: string[];
  text_fields: string[];
  formats: Record<string, string>;
}

interface Why {
  phrase: string;
  step: number;
  clues: Clue[];
  refusal: string;
}
