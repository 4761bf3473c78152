/// What a long job tells whoever watches it. The units are the job's own: bytes for a load, rows for a build.
#[derive(Clone, Copy, Debug)]
pub enum Progress {
    Begun { total: u64 },
    Advanced { by: u64 },
}

pub type Watcher<'a> = &'a (dyn Fn(Progress) + Sync);
