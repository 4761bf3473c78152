use ruleoff_api::{Error, Known, Medium, PackOrder, Result};
use ruleoff_schema::{Date, counted, listed};

use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    /// A file in packs/, or `factsheet`, which is built in. Without it, the packs are listed
    name: Option<String>,
    /// Only these entities; by default all that have cells on the date
    #[arg(long = "entity", value_name = "ENTITY", value_delimiter = ',')]
    entities: Vec<String>,
    /// By default the latest that is closed
    #[arg(long)]
    date: Option<Date>,
    /// A .html or .xlsx file for each entity
    #[arg(long, short, value_name = "FILE", default_value = "out/{pack}-{entity}-{date}.html")]
    output: String,
    /// Make it although cells are missing, failed or stale, and mark every page
    #[arg(long)]
    draft: bool,
    /// Read the store as it was at a commit or time, to make a pack again
    #[arg(long, value_name = "COMMIT|TIME")]
    as_known: Option<Known>,
    /// Print the pack's definition, to start your own from
    #[arg(long, requires = "name")]
    show: bool,
}

pub fn run(context: &Context, Args { name, entities, date, output, draft, as_known, show }: Args) -> Result<()> {
    let project = context.project()?.as_known(as_known);
    let Some(name) = name else {
        let packs = project.packs()?;
        return context.show(&packs, || packs.iter().map(|pack| pack.name.clone()).collect());
    };
    if show {
        return context.print(&[project.pack_definition(&name)?.trim_end().into()]);
    }
    let medium = match output.to_lowercase().rsplit_once('.') {
        Some((_, "html" | "htm")) => Medium::Html,
        Some((_, "xlsx")) => Medium::Xlsx,
        _ => {
            return Err(Error::wrong(format!("a pack cannot be written as {output}"))
                .hint("name a .html or .xlsx file; a browser prints the first to PDF"));
        }
    };
    let packed = project.pack(PackOrder {
        name,
        date,
        entities: entities.into_iter().collect(),
        medium,
        draft,
        output: Some(output),
    })?;
    context.show(&packed, || {
        let files = counted(packed.files.len(), if draft { "draft" } else { "file" });
        let paths = listed(packed.files.iter().filter_map(|file| Some(file.path.as_ref()?.display())));
        let open = packed.files.iter().filter(|file| !file.closed).map(|file| &file.entity_id);
        let open = Some(listed(open))
            .filter(|open| !open.is_empty())
            .map(|open| format!("The date is still open for {open}."));
        [format!(
            "Made {files} of {} on {}, from commit {}: {paths}",
            packed.pack, packed.effective_date, packed.commit_id
        )]
        .into_iter()
        .chain(open)
        .collect()
    })
}
