use ruleoff_api::{Mart, Result, Ruleoff};
use ruleoff_schema::counted;

use crate::context::Context;

pub fn run(context: &Context) -> Result<()> {
    let mart = Ruleoff::open_checked(&context.folder, super::run::check_steps)?.check()?;
    let Mart { project, models, .. } = &*mart;
    let described = models.iter().map(|model| {
        let columns: serde_json::Map<_, _> =
            model.columns().into_iter().map(|column| (column.name, column.ty.to_string().into())).collect();
        serde_json::json!({ "model": model.name, "from": model.from, "columns": columns })
    });
    let (tables, feeds): (Vec<_>, Vec<_>) = (
        project.tables.keys().collect(),
        project.feeds.values().filter(|feed| !feed.is_built_in).map(|feed| &feed.name).collect(),
    );
    context.show(
        &serde_json::json!({ "tables": tables, "feeds": feeds, "models": described.collect::<Vec<_>>() }),
        || {
            let (tables, feeds, models) =
                (counted(tables.len(), "table"), counted(feeds.len(), "feed"), counted(models.len(), "model"));
            vec![format!("The project is valid: {tables}, {feeds} and {models}.")]
        },
    )
}
