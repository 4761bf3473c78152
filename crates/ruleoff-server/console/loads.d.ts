// What the API answers of loads, jobs, timelines and charts, as far as the console reads it.

interface LoadReport {
  changed: boolean; commit_id: number | null; unknown_securities: number; without_bucket: number; mended: number;
  skipped_files: string[]; rejects: LoadReject[]; tables: TableReport[];
  files: { file: string; rows: number; unused_columns: string[]; unused_sheets: string[]; unused_lines: number[] }[];
}
interface LoadReject {
  file: string; line: number | null; column: Value; value: Value; message: string; hint: string; rejected: string;
  rows: number;
}
interface TableReport {
  table: string; inserted: number; updated: number; removed: number; unchanged: number; rejected: number;
  rounded: number; ended: number; repointed: number; signed: number; rolled_up: number; batches: number;
  batches_replaced: number; dates: string[]; changed_entities: string[]; changed_dates: string[];
}

interface Logged {
  commit_id: number; committed_at: string; author: string; command: string; message: string;
  files: string[]; file_count: number; entities: string[]; entity_count: number; dates: DateRange | null;
  undone_by: number | null; is_undoable: boolean; rejects: { open: number; waived: number; mended: number };
}
interface LogPage { commits: Logged[]; has_older: boolean; unsearched: number }
interface LeftOut { is_batch: boolean; table: Value; entity: Value; date: Value; source: Value }
interface LoggedReject {
  reject_id: string; file: string; line: number | null; column: Value; value: Value; message: string; state: Value;
  rows: number | null; left_out: LeftOut[]; left_out_count: number;
}

interface JobRun {
  run_id: number; job: string; cause: string; started_at: string; finished_at: Value; state: string; message: Value;
}
interface Job {
  name: string; trigger: string; schedule: Value; steps: string[]; next_due: Value; last_run: JobRun | null;
}

/** Null is open. */
interface Days { from: Value; through: Value }
interface Winner { value: Value; source: Value; why: string; is_disputed: boolean; file: Value; commit_id: number | null }
interface Correction {
  source: string; from: Value; commit_id: number; file: Value; is_removal: boolean;
  changes: { field: string; old: Value; new: Value }[];
}
interface KeyTimeline {
  from: Value; to: Value; fields: string[]; max_age_days: number | null; ranks: (Days & { source: string })[];
  periods: (Days & { values: Winner[] })[]; versions: (Days & { source: string; values: Value[] })[];
  corrections: Correction[];
}
