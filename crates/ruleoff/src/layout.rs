use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use ruleoff_api::Charset;
use ruleoff_schema::{DecimalMark, Layout};

use crate::context::Context;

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

    /// The text's encoding, if not UTF-8, such as windows-1252 or, for EBCDIC, 037
    #[arg(long, value_name = "NAME")]
    encoding: Option<Charset>,

    /// The COBOL copybook that describes its records
    #[arg(long, value_name = "FILE")]
    copybook: Option<PathBuf>,
    /// Which sheet of a workbook, or `*` for all that have the columns
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,

    /// Which of several tables with the same header, counted from 1
    #[arg(long, value_name = "N")]
    section: Option<NonZeroUsize>,
}

impl LayoutArgs {
    pub fn found_in(self, context: &Context) -> Layout {
        let LayoutArgs { date_format, decimal, delimiter, encoding, copybook, sheet, section } = self;
        let copybook = copybook.map(|path| context.find(path));

        Layout { date_format, decimal, delimiter, encoding, copybook, sheet, section, ..Layout::default() }
    }
}
