//! A run's trials in Chrome's trace event format, one track for each target.

use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use serde_json::{Value, json};

use crate::measure::TrialEvent;

pub struct Trace {
    start: Instant,
    /// The targets in order of appearance, and the events.
    seen: Mutex<(Vec<String>, Vec<Value>)>,
}

impl Trace {
    pub fn new() -> Self {
        Self { start: Instant::now(), seen: Mutex::default() }
    }

    pub fn add(&self, event: &TrialEvent<'_>) {
        let (targets, events) = &mut *self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        let track = 1 + targets.iter().position(|target| target == event.target).unwrap_or(targets.len());
        if track > targets.len() {
            targets.push(event.target.to_owned());
            events.push(json!({"ph": "M", "name": "thread_name", "pid": 1, "tid": track, "args": {"name": event.target}}));
        }
        events.push(json!({
            "ph": "X", "name": format!("{} {}", event.what, event.size), "cat": event.outcome, "pid": 1, "tid": track,
            "ts": (event.started - self.start).as_micros(), "dur": event.started.elapsed().as_micros(),
            "args": {"size": event.size, "chunk": event.chunk, "proof": event.proof, "outcome": event.outcome, "detail": event.detail},
        }));
    }

    pub fn to_json(&self) -> String {
        json!({"traceEvents": self.seen.lock().unwrap_or_else(PoisonError::into_inner).1}).to_string() + "\n"
    }
}
