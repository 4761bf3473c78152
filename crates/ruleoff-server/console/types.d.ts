// What the API answers, as far as the console reads it. /openapi.json has all of it.

type Value = string | null;
type Child = Node | string | null | undefined | false | Child[];
type State = "fresh" | "stale" | "missing" | "failed";

interface Page {
  title: string;
  node: HTMLElement;
  /** Reads its data: at the start, and after each commit. */
  refresh(): Promise<unknown>;
  /** Whether what it shows can change without a commit. */
  isRestless?: boolean;
}

interface Outline { name: string; key: string[]; fields: string[] }
interface Session {
  user: string; role: string; commands: string[]; entities: string[] | null; commit_id: number; definition: string;
  models: Outline[]; reference_tables: Outline[]; tables: string[]; feeds: string[];
}

interface Column { name: string; kind: string }
interface Rows { columns: Column[]; rows: Value[][]; is_cut_short?: boolean }
interface Result extends Rows { warnings: string[] }

interface Grid { dates: string[]; earlier: Value; later: Value; entities: string[]; states: string[] }
interface DateRange { first: string; last: string }
interface Attention {
  model: string; state: State; closed: boolean; cells: number; entities: string[]; dates: DateRange;
  reason: Value; is_awaited: boolean; is_knock_on: boolean;
}
interface CheckStatus {
  model: string; check_name: string; failed_rows: number; entities: string[]; dates: DateRange; blocks_close: boolean;
}
interface Status {
  attention: Attention[]; unlisted: number; checks: CheckStatus[];
  closed_through: Value; entities_closed_through: Record<string, string>;
}

interface Cell { model: string; entity: string; date: string }
interface RowDiff { key: string; change: string; fields: { field: string; old: Value; new: Value }[] }
interface CellDiff { commits: number[]; failure: Value; rows: RowDiff[]; unlisted_rows: number }
interface Diff { cells: CellDiff[]; unchanged: number }
interface Step {
  name: string; value?: Value; expression?: Value; detail?: Value; source?: Value; in_effect?: Value; file?: Value;
  commit_id?: number | null; inputs?: Step[];
}

interface BuildReport {
  commits: number[];
  estimate?: { cells: number; cells_by_model: Record<string, number>; date_range: DateRange | null } | null;
  failures: { model: string; entity_id: string; effective_date: string; reason: string; is_knock_on: boolean }[];
  models: {
    model: string; built: number; unchanged: number; removed: number; failed: number; awaited: number;
    closed_stale: number; misses: { lookup: string; rows: number }[];
  }[];
}
interface CloseReport { cells: number; not_fresh: number; through: string; commit_id: number | null }
interface WaiveReport { cells: number; commit_id: number | null }
interface LoadReport {
  changed: boolean; commit_id: number | null; unknown_securities: number; without_bucket: number;
  files: { file: string; unused_columns: string[]; unused_sheets: string[] }[];
  rejects: {
    file: string; line: number | null; column: Value; value: Value; message: string; hint: string; rejected: string;
  }[];
  tables: {
    table: string; inserted: number; updated: number; removed: number; unchanged: number; rejected: number;
    rounded: number; ended: number;
  }[];
}
interface Job { name: string; trigger: string; steps: string[]; next_due: Value }

/** What a dialog offers to cover. The first of `funds` is chosen, and no entities means all. */
interface Offer { funds: { label: string; entities: string[] }[]; model: string; from: string; to: string }
interface Scope { entities: string[]; model: string; from: string; to: string }
