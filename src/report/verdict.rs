//! The verdict of a CI gate.

/// The verdict of `check`.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Check {}
