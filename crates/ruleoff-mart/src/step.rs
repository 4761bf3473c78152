//! What an explanation is made of.

use ruleoff_schema::CommitId;
use serde::Serialize;
use utoipa::ToSchema;

/// A value, and where it came from.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Step {
    pub name: String,
    pub value: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expression: Option<String>,
    /// The table and row that it was read from, or a remark.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Of the reference version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_effect: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// That the row was sent with, such as an override's.
    #[serde(skip_serializing_if = "Option::is_none", rename = "row_reason")]
    pub reason: Option<String>,
    /// That was given for the load.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_reason: Option<String>,
    /// That loaded or computed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit_id: Option<CommitId>,
    /// Of a row behind a total, where the explanation was asked to unfold those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row_id: Option<String>,
    /// How many more rows a total has, where the explanation was asked to unfold those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unlisted_rows: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(no_recursion)]
    pub inputs: Vec<Step>,
}
