// The shapes of the answers that the routes in web/ give.

interface Pulse {
  project: string;
  home: string;
  latest: number | null;
  running: number[];
}

interface RunRow {
  id: number;
  started: string;
  state: string;
  what: string;
  before: number | null;
  verdict?: Verdict;
  word?: string;
  commit?: string;
  cases?: string;
  counts?: number[];
  cost?: string;
  progress?: [number, number] | null;
}

interface Runs extends Answer {
  total: number;
  size: number;
  rows: RunRow[];
  runs: number[];
  trends: Trend[];
}

interface Sides extends Answer {
  runs: { id: number; title: string; variants: string[] }[];
}

interface Review {
  case: string;
  label: string;
  scale: string;
  comment: string;
  origin: string;
  time: string;
  reply?: string;
}

interface Suggestion {
  score: number;
  label: string;
  comment: string;
  judge: string | null;
  raw: string;
  note: string;
  examples: Review[];
}

interface Scale {
  min: number;
  max: number;
  binary: boolean;
  name: string;
}

/** What a reviewer has chosen and typed. `suggested` is the suggestion that they have seen. */
interface Form {
  score: string;
  comment: string;
  scale: string;
  suggested: number | null;
}

interface Item {
  key: string;
  case: string;
  prompt: Passage[];
  reply: string;
  expected: string | null;
  images: { file: string; url: string | null }[];
  authors: string[] | null;
  sampled: boolean;
  latest: number;
  own: Review | null;
  entries: Review[];
  source: string;
  suggestible: boolean;
  ready: boolean;
  suggestion: Suggestion | null;
  failure: string | null;
  unsaved: Form | null;
}

interface QueueView extends Answer {
  reviewer: string;
  run: number;
  rubrics: string[];
  scale: Scale;
  done: number;
  total: number;
  sample: [number, number];
  reviewed: boolean;
  place: number;
  start: number;
  size: number;
  list: { key: string; case: string; start: string; mark: string | null }[];
  item: Item | null;
  drafting: { key: string; calls: number } | null;
  refused?: string;
}

/** Each route's answer. */
interface Routes {
  pulse: Pulse;
  runs: Runs;
  run: Run;
  sides: Sides;
  cases: Found<Row>;
  case: Row;
  "case/history": Answer & { rows: PastCell[] };
  comparison: Answer & { title: string; blocks: Block[] };
  changes: Found<Change>;
  agreement: Answer & { blocks: Block[]; advice?: string };
  "review/view": QueueView;
  "review/save": QueueView;
  "review/withdraw": QueueView;
  "review/suggest": QueueView;
  "review/cancel": QueueView;
  "review/keep": Answer & { kept?: boolean };
  "review/find": { key: string };
}
