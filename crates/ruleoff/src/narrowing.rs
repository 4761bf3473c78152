use clap::Args;
use ruleoff_api::Selection;
use ruleoff_schema::{Date, DateRange};

#[derive(Args, Default)]
#[command(next_help_heading = "Narrowing")]
pub struct Narrowing {
    /// Only these models, and those that they are built from
    #[arg(long = "model", value_name = "MODEL", value_delimiter = ',')]
    models: Vec<String>,

    /// Only these entities
    #[arg(long = "entity", value_name = "ENTITY", value_delimiter = ',')]
    entities: Vec<String>,

    /// Only this date
    #[arg(long, conflicts_with_all = ["from", "to"])]
    date: Option<Date>,

    /// Only this date and later ones
    #[arg(long, value_name = "DATE")]
    from: Option<Date>,

    /// Only this date and earlier ones
    #[arg(long, value_name = "DATE")]
    to: Option<Date>,
}

impl Narrowing {
    pub fn selection(self) -> Selection {
        let (first, last) =
            (self.date.or(self.from).unwrap_or(Date::ALWAYS), self.date.or(self.to).unwrap_or(Date::FOREVER));
        Selection {
            models: self.models,
            entities: self.entities.into_iter().collect(),
            dates: DateRange { first, last },
            ..Selection::all()
        }
    }
}
