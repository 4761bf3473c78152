//! The kinds of file, and what each calls its columns.

use ruleoff_load::Reject;
use ruleoff_load::extension::{Header, Refusal, squashed};

use crate::classes::Measure;
use crate::derived::{AMOUNTS, TENORS, UNDERLYING_TENORS};

#[derive(Clone, Copy)]
pub(super) enum FileKind {
    Vectors(Measure),
    Vertices,
    /// It goes through the feed of this name.
    Fed(&'static str),
}

/// The first kind whose columns a file all has is its own.
const KINDS: [(&[&str], FileKind); 19] = [
    (&["DeltaSensitivities"], FileKind::Vectors(Measure::Delta)),
    (&["VegaSensitivities"], FileKind::Vectors(Measure::Vega)),
    (&["Shift_Up_PV"], FileKind::Vectors(Measure::Curvature)),
    (&["ObligorId"], FileKind::Fed("frtb-drc")),
    (&["TradeId", "RRAO Category"], FileKind::Fed("frtb-rrao")),
    (&["TradeId", "Book"], FileKind::Fed("frtb-trades")),
    (&["TradeId", "Legal Entity"], FileKind::Fed("frtb-trades")),
    (&["TradeId", "PresentValue"], FileKind::Fed("frtb-trades")),
    (&["TradeId", "ResidualRisk"], FileKind::Fed("frtb-trades")),
    (&["TradeId", "ExoticUnderlying"], FileKind::Fed("frtb-rrao")),
    (&["BaseCurrency", "Rate"], FileKind::Fed("frtb-fx")),
    (&["Name", "Parent", "FRTBDesk"], FileKind::Fed("frtb-books")),
    (&["Name", "Parent", "FRTBApproach"], FileKind::Fed("frtb-books")),
    (&["Name", "Parent", "Category"], FileKind::Fed("frtb-books")),
    (&["Name", "Parent"], FileKind::Fed(LEGAL_ENTITIES)),
    (&["Book", "Desk"], FileKind::Fed("frtb-book-desks")),
    (&["Bucket", "MarketCap"], FileKind::Fed("frtb-equity-buckets")),
    (&["Bucket", "CreditQuality"], FileKind::Fed("frtb-csr-buckets")),
    (&["Vertex"], FileKind::Vertices),
];

const LEGAL_ENTITIES: &str = "frtb-legal-entities";
pub(super) const AS_OF_DATE: &str = "AsOfDate";

impl FileKind {
    /// The names that a header is known by.
    pub fn telling_names() -> Vec<&'static str> {
        KINDS.iter().flat_map(|(names, _)| names.iter().copied()).chain([AS_OF_DATE, "RiskClass"]).collect()
    }

    pub fn of(header: &Header, file_name: &str) -> Result<FileKind, Refusal> {
        let name = squashed(file_name);
        let mut fitting = KINDS.iter().filter(|(names, _)| names.iter().all(|name| header.has(name)));
        let refusal = match (fitting.next(), fitting.next()) {
            (Some(([first], FileKind::Vectors(_))), Some(([second], FileKind::Vectors(_)))) => {
                Reject::new(format!("it has both {first} and {second}"), "send each measure in a file of its own")
            }
            // BookParentChild.v2.csv has the header of LegalEntityParentChild.csv.
            (Some((_, FileKind::Fed(LEGAL_ENTITIES))), _) if name.contains("book") && !name.contains("entit") => {
                return Ok(FileKind::Fed("frtb-books"));
            }
            (Some(&(_, kind)), _) => return Ok(kind),
            (None, _) => Reject::new(
                "its header is not that of any FRTB file",
                "sensitivities need DeltaSensitivities, VegaSensitivities or Shift_Up_PV; docs/frtb.md has the other kinds",
            ),
        };
        Err(refusal.on_line(header.line.max(1)).into())
    }
}

/// A stored column, and what files call it.
pub(super) type Field = (&'static str, &'static [&'static str]);

pub(super) const OF_FACTOR: [Field; 4] = [
    ("underlying", &["Underlying"]),
    ("risk_factor_type", &["Type", "RiskFactorType"]),
    ("commodity_location", &["CommodityLocation"]),
    ("fx_counter_currency", &["FxCounterCcy", "FXCounterCurrency"]),
];

pub(super) const OF_UNDERLYING: [Field; 8] = [
    ("sent_bucket", &["Bucket"]),
    ("girr_currency", &["GIRRCcy", "RiskFactorCcy"]),
    ("csr_quality", &["CSRQuality"]),
    ("csr_sector", &["CSRSector"]),
    ("csr_rating", &["CSRRating"]),
    ("equity_economy", &["EquityEconomy"]),
    ("equity_market_cap", &["EquityMarketCap"]),
    ("equity_sector", &["EquitySector"]),
];

/// Each is read where the measure's table has it.
pub(super) const OF_VECTOR: [Field; 6] = [
    (CURRENCY, &["DeltaCcy", "VegaCcy", "CurvatureCcy"]),
    ("optionality", &["Optionality"]),
    ("fx_complex_delta", &["FxComplexDelta"]),
    ("fx_other_currency", &["FxOtherCcy"]),
    ("fx_divider_eligibility", &["FxDividerEligibility", "FXDivisorEligibility"]),
    (PV_APPLIED, &["PV Applied"]),
];

pub(super) const CURRENCY: &str = "currency";
pub(super) const PV_APPLIED: &str = "pv_applied";

/// The columns that say where a measure's values lie, and those that hold them.
pub(super) fn axes_and_values(measure: Measure) -> [&'static [(&'static str, &'static str)]; 2] {
    match measure {
        Measure::Delta => [&[(TENORS, "SensitivityDates")], &[(AMOUNTS, "DeltaSensitivities")]],
        Measure::Vega => [
            &[(TENORS, "OptionMaturity"), (UNDERLYING_TENORS, "UnderlyingMaturity")],
            &[(AMOUNTS, "VegaSensitivities")],
        ],
        Measure::Curvature => {
            [&[("risk_weights", "RiskWeight")], &[("shift_up_pv", "Shift_Up_PV"), ("shift_down_pv", "Shift_Down_PV")]]
        }
    }
}
