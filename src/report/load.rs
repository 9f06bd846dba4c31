//! Reads saved reports.
