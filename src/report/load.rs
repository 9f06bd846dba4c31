//! Reads files as people save them, and saved reports from those. Errors name the file.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::Deserialize;

use super::{Report, Run, SCHEMA};
use crate::bytes::Bytes;

/// The largest file that is read. A report on eight GPUs through every API is under 1 MiB.
pub const LARGEST: Bytes = Bytes::mib(16);

/// What messages call the file.
pub fn name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() }
}

/// The text of a UTF-8 or UTF-16 file, or of stdin for `-`, with LF line ends.
pub fn read_text(path: &Path) -> Result<String, String> {
    let failed = |why: String| format!("cannot read {}: {why}", name(path));
    // Pipes and devices have no length to ask for, so the limit is on what is read.
    let read = |source: &mut dyn Read| {
        let mut bytes = Vec::with_capacity(Bytes::kib(64).usize());
        source.take(LARGEST.0 + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = match path {
        _ if path == Path::new("-") => read(&mut io::stdin().lock()),
        _ if path.is_dir() => Err(io::Error::other("it is a folder")),
        _ => File::open(path).and_then(|mut file| read(&mut file)),
    };
    let bytes = bytes.map_err(|error| failed(error.to_string()))?;
    if Bytes::from_usize(bytes.len()) > LARGEST {
        return Err(failed(format!("it is larger than the limit of {LARGEST}")));
    }
    let text = decode(&bytes).map_err(|why| failed(why.to_owned()))?;
    Ok(if text.contains('\r') { text.replace("\r\n", "\n") } else { text })
}

/// Bytes that are not text become U+FFFD, so that one stray byte in a name loses no report.
fn decode(bytes: &[u8]) -> Result<String, &'static str> {
    let wide = |bytes: &[u8], unit: fn([u8; 2]) -> u16| match bytes.as_chunks() {
        (pairs, []) => Ok(String::from_utf16_lossy(&pairs.iter().copied().map(unit).collect::<Vec<_>>())),
        _ => Err("it is truncated: it ends in the middle of a UTF-16 character"),
    };
    match bytes {
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => Err("it is UTF-32; save it as UTF-8"),
        [0xFF, 0xFE, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => wide(rest, u16::from_be_bytes),
        [1..0x80, 0, ..] => wide(bytes, u16::from_le_bytes),
        [0, 1..0x80, ..] => wide(bytes, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => Ok(String::from_utf8_lossy(rest).into_owned()),
    }
}

pub fn report(path: &Path) -> Result<Report, String> {
    report_and_text(path).map(|(report, _)| report)
}

/// A report with the JSON that it was read from, which may hold more than this release knows.
pub fn report_and_text(path: &Path) -> Result<(Report, String), String> {
    let text = read_text(path)?;
    parse(&text).map(|report| (report, text)).map_err(|why| format!("{} {why}", name(path)))
}

/// An error reads on from the file's name.
fn parse(text: &str) -> Result<Report, String> {
    #[derive(Deserialize)]
    struct Head {
        schema: Option<u64>,
    }
    const MAKE: &str = "make one with `gpumem probe --output report.json`";
    match text.trim_start().chars().next() {
        None => return Err(format!("is empty, so it is not a report; {MAKE}")),
        Some('{') => {}
        Some(first) => {
            return Err(format!("is not a gpumem report: it begins with {first:?}, not '{{'; {MAKE}"));
        }
    }
    let problem = match serde_json::from_str::<Report>(text) {
        Ok(report) if report.schema == SCHEMA => {
            return consistent(&report)
                .map(|()| report)
                .map_err(|why| format!("is not a valid report: {why}"));
        }
        other => other.err(),
    };
    // A later schema may have any shape, so its number is looked at before its other faults.
    Err(match (serde_json::from_str::<Head>(text), problem) {
        (Err(error), _) if error.is_eof() => format!("is truncated: it ends early, at line {}", error.line()),
        (Err(error), _) if error.is_syntax() => format!("is not valid JSON: {error}"),
        (Ok(Head { schema: Some(schema) }), _) if schema > SCHEMA.into() => {
            format!("has schema {schema}, which is newer than this gpumem reads ({SCHEMA}); update gpumem")
        }
        (Err(error), _) => format!("is not a gpumem report: `schema` is not a whole number: {error}"),
        (Ok(Head { schema: Some(1..) }), Some(error)) => format!("is not a valid report: {error}"),
        _ => format!("is not a gpumem report: it has no `schema` number from 1 up; {MAKE}"),
    })
}

fn consistent(report: &Report) -> Result<(), String> {
    let (mut devices, mut targets) = (HashSet::new(), HashSet::new());
    if let Some(twin) = report.devices.iter().find(|device| !devices.insert(device.id)) {
        return Err(format!("two devices have the id {}", twin.id));
    }
    if let Some(twin) = report.targets.iter().find(|target| !targets.insert(&target.id)) {
        return Err(format!("two targets have the id {}", twin.id));
    }
    match report.targets.iter().find(|target| !devices.contains(&target.device)) {
        Some(lost) => Err(format!("target {} is on device {}, which is not listed", lost.id, lost.device)),
        None => Ok(()),
    }
}

impl Run {
    /// `started` as a time. gpumem writes UTC, but PowerShell rewrites dates with an offset.
    pub fn start_time(&self) -> Option<SystemTime> {
        let text = self.started.as_deref()?.trim();
        let Some(at) = text.rfind(['+', '-']).filter(|at| *at > "2000-01-01".len()) else {
            return humantime::parse_rfc3339_weak(text).ok();
        };
        let local = humantime::parse_rfc3339_weak(&text[..at]).ok()?;
        let digits = Some(text[at + 1..].replace(':', "")).filter(|digits| digits.len() == 4)?;
        let offset = digits
            .parse::<u64>()
            .map(|both| Duration::from_secs(both / 100 * 3600 + both % 100 * 60))
            .ok()?;
        if text[at..].starts_with('+') { local.checked_sub(offset) } else { local.checked_add(offset) }
    }
}
