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
  models: { dates: DateRange | null }[]; attention: Attention[]; unlisted: number; checks: CheckStatus[];
  closed_through: Value; entities_closed_through: Record<string, string>;
}

interface Cell { model: string; entity: string; date: string }
interface RowDiff { key: string; change: string; fields: { field: string; old: Value; new: Value }[] }
interface CellDiff { commits: number[]; failure: Value; rows: RowDiff[]; unlisted_rows: number }
interface Diff { cells: CellDiff[]; unchanged: number }
interface Step {
  name: string; value?: Value; expression?: Value; detail?: Value; source?: Value; in_effect?: Value; file?: Value;
  commit_id?: number | null; inputs?: Step[]; row_reason?: Value; load_reason?: Value; row_id?: string; unlisted_rows?: number;
}
interface Signature {
  commit_id: number; committed_at: string; command: string; author: Value; approver: Value; reason: Value;
}
interface Version extends Signature { what: string; caused_by: number[]; rows: RowDiff[] }

interface Hitch {
  kind: "awaited" | "unbuilt" | "failed" | "break" | "warning" | "new_model" | "differs"; count: number; dates: DateRange;
  model: string; why: Value;
}
interface Standing {
  entity_id: string; closed_through: Value; has_cells: boolean; hitches: Hitch[];
  deliveries: { table: string; source: string; rows: number }[];
}
interface HoldingReject { reject_id: string; error: Value; entities: string[] }
interface Proposal { proposal_id: number; command: string; summary: string; entities: string[]; made: Signature }
interface MonthEnd {
  date: Value; month_ends: string[]; entities: Standing[]; rejects: HoldingReject[]; proposals: Proposal[];
}

interface BuildReport {
  estimate?: { cells: number; cells_by_model: Record<string, number>; date_range: DateRange | null } | null;
  failures: { model: string; entity_id: string; effective_date: string; reason: string; is_knock_on: boolean }[];
  models: {
    model: string; built: number; unchanged: number; removed: number; failed: number; awaited: number;
    closed_stale: number; misses: { lookup: string; rows: number }[];
    failing_checks: { check_name: string; blocks_close: boolean; rows: number }[];
  }[];
}
interface Touched { model: string; entity_id: string; effective_date: string; what: string; involvement: string }
interface Preview {
  entities: string[]; dates: DateRange | null; cells: Touched[]; unlisted: number; rejects: string[];
  models: { model: string; in_the_way: number; named: number; following: number; unchanged: number }[];
}
interface Differences { cells: (Touched & { rows: RowDiff[]; unlisted_rows: number })[]; unlisted: number }
/** The optional fields are those of the command that ran. */
interface Ruled extends Partial<BuildReport> {
  summary: string; looked_at: number; changes_anything: boolean; needs_approval: boolean; proposal_id: number | null;
  preview: Preview | null; differences?: Differences; refusal: Value; hint: Value;
  outdated_packs: { pack: string; entity_id: string; effective_date: string }[];
  commit_id?: number | null; cells?: number; not_fresh?: number; open_rejects?: number; rejects?: number;
  through?: string; from?: string;
}

/** What a dialog starts from. Null for `entities` is all funds, and `date` is the one in view. */
interface Offer {
  entities: string[] | null; model: string; from: string; to: string; date: string; check?: string; key?: string;
}
/** Some cells, as the API takes them. What is empty means all. */
interface Cells { entities: string[]; models: string[]; from: Value; to: Value }
