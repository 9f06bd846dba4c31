//! `gpumem report`

use std::path::{Path, PathBuf};
use std::{fs, io, thread};

use clap::Args;

use super::exit::{Ended, Exit, Stopped, tell};
use super::output::{self, OutputFlags};
use crate::judge::fleet::{Digest, Fleet};
use crate::render::Subject;
use crate::render::json::{self, Shape};
use crate::render::text::printable;
use crate::report::load;

/// Show a saved report in any format, or many as a fleet table
///
/// Several files, or a folder, give a table for each model of device, with the outliers marked.
/// A file that cannot be read is named, the others are still shown, and the exit code is 2.
#[derive(Args)]
#[command(after_help = "\
Examples:
  gpumem report report.json --format markdown
  gpumem report report.json --output report.html
  gpumem report reports/")]
pub struct Report {
    /// Reports saved as JSON, folders to search for *.json, or - for stdin; 16 MiB each at most
    #[arg(value_name = "FILE", required_unless_present = "schema")]
    files: Vec<PathBuf>,
    /// List every device of a fleet [default: only the outliers of a group of more than 50]
    #[arg(long)]
    all: bool,
    /// Print the JSON Schema of a report, a fleet or a diff
    #[arg(long, value_name = "OF", num_args = 0..=1, default_missing_value = "report", exclusive = true)]
    schema: Option<Shape>,
    #[command(flatten)]
    output: OutputFlags,
}

impl Report {
    pub fn run(self) -> Ended {
        if let Some(shape) = self.schema {
            return output::print(&json::schema(shape)).map(|()| Exit::DONE);
        }
        if let [file] = &self.files[..]
            && !is_folder(file)
        {
            let output = self.output.prepare()?;
            let (report, text) = load::report_and_text(file).map_err(Stopped::usage)?;
            return output.show(Subject::Report(&report, Some(&text))).map(|()| Exit::DONE);
        }
        let output = self.output.prepare_for_several()?;
        let fleet = Fleet::of(digests(&self.files.into_iter().flat_map(expand).collect::<Vec<_>>()));
        let shown = if fleet.reports > 0 { output.show(Subject::Fleet(&fleet, self.all)) } else { Ok(()) };
        fleet.unreadable.iter().for_each(|why| tell(&format!("error: {}", printable(why))));
        shown.map(|()| if fleet.unreadable.is_empty() { Exit::DONE } else { Exit::USAGE })
    }
}

fn is_folder(path: &Path) -> bool {
    path != Path::new("-") && path.is_dir()
}

/// A file to read, or why there is none.
type Input = Result<PathBuf, String>;

fn expand(path: PathBuf) -> Vec<Input> {
    if !is_folder(&path) {
        return vec![Ok(path)];
    }
    Some(search(&path))
        .filter(|found| !found.is_empty())
        .unwrap_or_else(|| vec![Err(format!("there is no .json file in {}", path.display()))])
}

/// Leaves out dot files, which may be half written, and links to folders, which may form a loop.
fn search(folder: &Path) -> Vec<Input> {
    let mut entries = match fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
        Ok(entries) => entries,
        Err(error) => return vec![Err(format!("cannot read {}: {error}", folder.display()))],
    };
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    let visit = |entry: fs::DirEntry| match entry.path() {
        path if entry.file_type().is_ok_and(|kind| kind.is_dir()) => search(&path),
        path if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) => {
            Vec::new()
        }
        path if path.is_file() => vec![Ok(path)],
        path => vec![Err(format!("cannot read {}: it is not a plain file", path.display()))],
    };
    entries.into_iter().flat_map(visit).collect()
}

fn digests(inputs: &[Input]) -> Vec<Result<Digest, String>> {
    let digest = |(index, input): (usize, &Input)| {
        let path = input.as_ref().map_err(String::clone)?;
        load::report(path).map(|report| Digest::of(&report, index + 1, &load::name(path)))
    };
    let readers = thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
    let numbered: Vec<_> = inputs.iter().enumerate().collect();
    thread::scope(|scope| {
        let shares = numbered.chunks(inputs.len().div_ceil(readers).max(1));
        let running: Vec<_> = shares
            .map(|share| scope.spawn(move || share.iter().copied().map(digest).collect::<Vec<_>>()))
            .collect();
        running
            .into_iter()
            .flat_map(|reader| reader.join().unwrap_or_else(|cause| std::panic::resume_unwind(cause)))
            .collect()
    })
}
