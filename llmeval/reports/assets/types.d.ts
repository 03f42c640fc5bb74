// The shapes of the data that reports/cells.py, overview.py and html.py give the scripts.

type Child = Node | string | number | boolean | null | undefined | Child[];
// biome-ignore lint/suspicious/noExplicitAny: each listener knows its own kind of event
type Listener = (event: any) => unknown;
type Attributes = Record<string, string | number | boolean | null | undefined | Listener | object>;
type Passage = [speaker: string, text: string];
type Verdict = "pass" | "fail" | "inconclusive";
type Status = "pass" | "fail" | "error" | "ungraded" | "missing";

type Block =
  | { type: "Banner"; word: string; text: string; tone: string }
  | { type: "Heading"; text: string }
  | { type: "Note"; text: string; tone: string }
  | { type: "Table"; columns: string[]; rows: string[][]; names: number }
  | { type: "Detail"; word: string; title: string; tone: string; rows: string[][] }
  | { type: "Diff"; lines: string[] };

/** With `again`, there is more to come. With `waiting`, there is nothing yet. */
interface Answer {
  again?: boolean;
  waiting?: string;
}

interface Score {
  name: string;
  status: Status;
  value?: string;
  reason?: string;
  skip?: boolean;
  parts?: Score[];
}

interface Try {
  number: number;
  status: Status;
  scores: Score[];
  reply?: string;
  facts?: string;
  reasoning?: string;
  steps?: Passage[];
  state?: string;
  error?: string;
  reviewable?: boolean;
  /** It failed a check that wants the reply to equal the expectation. */
  unequal?: boolean;
}

interface Cell {
  position: number;
  verdict: Verdict;
  skip: boolean;
  marks: string;
  preview: string;
  prompt?: Passage[];
  tries?: Try[];
}

interface Case {
  name: string;
  input: [name: string, value: string][];
  expected: string | null;
  tags: string[];
}

interface Row extends Case, Answer {
  /** By the variant's number. */
  cells: Record<number, Cell>;
  /** How many cells were left out. */
  more?: number;
  rerun?: string;
}

interface Change extends Case {
  kind: "broken" | "fixed";
  variants: string[];
  sides: Cell[];
}

interface Trend {
  name: string;
  history: ({ rate: number; text: string; whole: boolean } | null)[];
}

interface Variant extends Trend {
  number: number;
  tone: string;
  cells: Record<string, string>;
  badges: string[];
  rate: number | null;
  interval: [number, number] | null;
  cost: number | null;
  rerun: string | null;
}

interface Run extends Answer {
  id: number;
  title: string;
  progress: [done: number, total: number] | null;
  verdict: Block[];
  ranking: string[];
  errors: Block[];
  variants: Variant[];
  runs: number[];
  blocks: Block[];
}

interface Query {
  show: string;
  words: string;
  page: number;
  tag?: string;
  variant?: number;
}

interface Found<T> extends Answer {
  rows: T[];
  total: number;
  page: number;
  size: number;
  counts: Record<string, number>;
  tags?: string[];
  /** The share of the rows that a search has been through. */
  searched?: number;
}

interface Place {
  variant: number;
  position: number;
}

interface PastCell extends Cell, Place {
  run: number;
  note: string;
}

/** Where a run's cases come from. A file has no other runs, and cannot store a review. */
interface Source {
  cases(query: Query): Promise<Found<Row>>;
  case(place: Place): Promise<Row>;
  history?(place: Place): Promise<Answer & { rows: PastCell[] }>;
  reviewLink?(place: Place, attempt: Try): string;
}

/** Part of a page. `update` follows the address, and the store. */
interface View {
  node: HTMLElement;
  update(): void;
}

interface RunFile {
  kind: "run";
  run: Run;
  rows: Row[];
  filters: Record<number, Record<string, number[]>>;
  tags: [string, number[]][];
  texts: Record<string, string>;
}

interface ComparisonFile {
  kind: "comparison";
  title: string;
  blocks: Block[];
  rows: Change[];
  texts: Record<string, string>;
}

type FileData = RunFile | ComparisonFile | { kind: "blocks"; title: string; blocks: Block[] };
