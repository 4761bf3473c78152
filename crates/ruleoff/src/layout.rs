use std::num::NonZeroUsize;

use clap::Args;
use ruleoff_schema::{DecimalMark, Layout};

#[derive(Args)]
#[command(next_help_heading = "How the file is written")]
pub struct LayoutArgs {
    /// How dates are written, such as %m/%d/%Y
    #[arg(long, value_name = "FORMAT", value_parser = Layout::parse_date_format)]
    date_format: Option<String>,

    /// The decimal mark: `point` or `comma`
    #[arg(long, value_name = "MARK")]
    decimal: Option<DecimalMark>,

    /// What parts the fields, if not a comma, semicolon, tab or pipe
    #[arg(long, value_name = "CHARACTER", value_parser = Layout::parse_delimiter)]
    delimiter: Option<u8>,

    /// The text's encoding, if not UTF-8, such as windows-1252
    #[arg(long, value_name = "NAME", value_parser = |name: &str| Layout::parse_encoding(name).map(|_| name.to_string()))]
    encoding: Option<String>,

    /// Which sheet of a workbook
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,

    /// Which of several tables with the same header, counted from 1
    #[arg(long, value_name = "N")]
    section: Option<NonZeroUsize>,
}

impl From<LayoutArgs> for Layout {
    fn from(LayoutArgs { date_format, decimal, delimiter, encoding, sheet, section }: LayoutArgs) -> Layout {
        let encoding = encoding.and_then(|name| Layout::parse_encoding(&name).ok());
        Layout { date_format, decimal, delimiter, encoding, sheet, section, ..Layout::default() }
    }
}
