// What Python sends and takes: page/shapes.py, turns/turn.py and control/status.py.

type Texts = Record<string, string>;
type Mode = "conversation" | "merged" | "unmerged";

interface Filter {
  text: string;
  prompts: boolean;
  agent: string;
  status: string;
  finding: string;
  since: number;
  until: number;
  mode: Mode;
}

/** The journal behind a server, a dropped file, or the data inside an exported page. */
interface Source {
  news(query: {
    filter: Filter;
    stamp: string;
    held: [number, string][];
    agents: number;
  }): Promise<News>;
  page(query: { filter: Filter; before?: number; after?: number }): Promise<Page>;
  turn(query: { id: string }): Promise<Detail>;
  plot(query: { filter: Filter }): Promise<Plot>;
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

interface Line {
  kind: "answer" | "call" | "pause" | "error";
  text: string;
  name?: string;
  result?: string;
  problem?: string;
}

interface Badge {
  kind: string;
  title: string;
  text: string;
}

interface Card {
  id: string;
  status: string;
  open: boolean;
  input: string | null;
  lines: Line[];
  findings: Badge[];
  duration_ms: number;
  ttft_ms: number | null;
  tokens_per_s: number | null;
  score: number | null;
  note: string;
}

interface Note {
  kind: "bookmark" | "gap" | "connection" | "agent" | "error";
  text: string;
}

interface Match {
  where: string;
  excerpt: string;
}

interface Entry {
  seq: number;
  version?: string;
  at?: number;
  agent?: string;
  label?: string;
  card?: Card;
  note?: Note;
  events?: Raw[];
  more_events?: number;
  match?: Match;
  evicted_before?: number;
}

interface Page {
  entries: Entry[];
  reached: number;
  done: boolean;
  last_seq: number;
}

interface Connection {
  epoch: number;
  game: string;
  at: number;
  ended: boolean;
}

interface Agent {
  key: string;
  label: string;
  turns: number;
  diagnostics: boolean;
  destroyed: boolean;
}

interface Overview {
  file: string;
  project: string;
  exported_at: string;
  era: string;
  connections: Connection[];
  agents: Agent[];
  more: boolean;
  turns: number;
  events: number;
  closings: number;
  evicted: { turns: number; observations: number };
  coalesced: boolean;
  redacted: boolean;
  warnings: string[];
  statuses: string[];
  findings: Texts;
  formats: string[];
}

interface News {
  stamp: string;
  overview?: Overview;
  changed?: Entry[];
  gone?: number[];
}

interface Detail {
  turn: Turn;
  entry: Entry;
  previous: string;
}

interface Point {
  id: string;
  at: number;
  ttft_ms: number | null;
  tokens_per_s: number | null;
}

interface Plot {
  points: Point[];
  turns: number;
  partial: boolean;
}

interface Item {
  entry?: Entry;
  turn?: Turn;
  previous?: string;
  chunks?: Raw[];
  overview?: Overview;
}

interface Message {
  role: string;
  content: string;
}

interface Retrieval {
  source: string;
  query: string;
  hits: { id: string; text: string; distance: number | null; bm25_score: number | null }[];
  top_k: number | null;
  threshold: number | null;
  candidates: number | null;
  removed: number | null;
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

/** A `Node` in Python: one run of one node of the graph. */
interface Step {
  name: string;
  type: string;
  exit: string;
  start_ms: number;
  duration_ms: number;
  model: string;
  parameters: Texts;
  prompt: Message[];
  text: string;
  answer: string;
  reasoning: string;
  output: Texts;
  prompt_tokens: number | null;
  cached_tokens: number | null;
  output_tokens: number | null;
  prefill_ms: number | null;
  retrieval: Retrieval | null;
  intent: Intent | null;
  fold: { summary: string; folded_turns: number | null } | null;
  parse_failure: string;
  replacements: Texts[];
  removals: Texts[];
}

interface ToolCall {
  id: string;
  name: string;
  arguments: Texts;
  node: string;
  step: number | null;
  duration_ms: number | null;
  outcome: string;
  result: string | null;
  reason: string;
}

interface Turn {
  id: string;
  status: string;
  complete: boolean;
  started_at: number;
  input: string | null;
  answer: string;
  variables: Texts;
  model: string;
  nodes: Step[];
  tool_calls: ToolCall[];
  pauses: { node: string; start_ms: number; duration_ms: number; ending: string }[];
  errors: { code: number | null; name: string; message: string; node: string }[];
  duration_ms: number;
  ttft_ms: number | null;
  timing_source: string;
  prompt_tokens: number | null;
  cached_tokens: number | null;
  output_tokens: number | null;
  has_diagnostics: boolean;
}

interface Status {
  running: boolean;
  state: "idle" | "capturing" | "paused" | "discarded";
  listen: string | null;
  upstream: string | null;
  connect: string | null;
  packets: string | null;
  journal: string;
  journal_bytes: number;
  events: number;
  missed: number;
  warnings: string[];
  hint: string;
}

/** What the URL says. Every value is text, and empty by default. */
type Place = Record<
  "turn" | "diff" | "q" | "prompts" | "agent" | "show" | "time" | "from" | "to" | "mode",
  string
>;

type Child = Node | string | null | undefined | false | 0 | Child[];
