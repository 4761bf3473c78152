//! `frtb.delta_details` and its kin: each vector beside its trade, its desk on that date, and its descriptions.
//! Every join is a left one, so that a vector which lacks any of those still counts.

pub(super) const NAMES: [&str; 3] = ["delta_details", "vega_details", "curvature_details"];

pub(super) fn query(name: &str) -> String {
    format!(
        "select v.*, t.book, b.desk, b.path as book_path, t.legal_entity, t.present_value, t.pv_currency,
            f.risk_factor_type, f.underlying, u.bucket
        from frtb.{} v
        left join frtb.risk_factors f on f.effective_date = v.effective_date and f.risk_class = v.risk_class
            and f.risk_factor = v.risk_factor and f.measure = v.measure
        left join frtb.underlyings u on u.effective_date = f.effective_date and u.risk_class = f.risk_class
            and u.underlying = f.underlying
        left join frtb.trades t on t.entity_id = v.entity_id and t.effective_date = v.effective_date
            and t.source = v.source and t.trade_id = v.trade_id
        left join frtb.books b on b.book = t.book and v.effective_date
            between coalesce(b.effective_date, v.effective_date) and coalesce(b.end_date, v.effective_date)",
        name.trim_end_matches("_details")
    )
}
