//! Where results go, and in which format.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::Args;

use super::exit::{Exit, Stopped};
use crate::render::{self, Format};
use crate::report::Report;
use crate::report::save::Destination;

const WIDEST: u16 = 100;

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// The format of the result [default: table; with --output, what the extension says, or json]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Short for --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Write the result to this file, whole or not at all
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub struct Output {
    format: Format,
    file: Option<(PathBuf, Destination)>,
}

/// Checks now that `path` can be written later.
pub fn destination(path: &Path) -> Result<Destination, Stopped> {
    Destination::check(path)
        .map_err(|error| Stopped::usage(format!("cannot write {}: {error}", path.display())))
}

impl OutputFlags {
    /// Fails before any measuring if the result could not be saved.
    pub fn prepare(self) -> Result<Output, Stopped> {
        let path = self.output.filter(|path| path != Path::new("-"));
        let implied = path
            .as_ref()
            .map(|path| Format::for_extension(&path.extension().unwrap_or_default().to_string_lossy()));
        let format = self.format.or(self.json.then_some(Format::Json)).or(implied).unwrap_or(Format::Table);
        let file = path.map(|path| destination(&path).map(|checked| (path, checked))).transpose()?;
        Ok(Output { format, file })
    }
}

impl Output {
    pub fn emit(&self, report: &Report) -> Result<(), Stopped> {
        self.emit_with(|format, width| render::render(report, format, width))
    }

    /// `render` gives the result in a format, for a width.
    pub fn emit_with(&self, render: impl Fn(Format, u16) -> String) -> Result<(), Stopped> {
        let width = terminal_size::terminal_size_of(io::stdout())
            .map_or(WIDEST, |(width, _)| width.0.clamp(60, WIDEST));
        let Some((path, destination)) = &self.file else { return print(&render(self.format, width)) };
        let text = render(self.format, WIDEST);
        if let Err(error) = destination.write(anstream::adapter::strip_str(&text).to_string().as_bytes()) {
            print(&text)?;
            let message =
                format!("cannot write {}: {error}; the result went to stdout instead", path.display());
            return Err(Stopped::new(Exit::INCONCLUSIVE, message));
        }
        if io::stdout().is_terminal() { print(&render(Format::Table, width)) } else { Ok(()) }
    }
}

/// Prints to stdout, with colour only where it is wanted. A reader that has left is no error.
pub fn print(text: &str) -> Result<(), Stopped> {
    let mut stdout = anstream::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Stopped::new(Exit::INCONCLUSIVE, format!("cannot write the result: {error}")))
        }
        _ => Ok(()),
    }
}
