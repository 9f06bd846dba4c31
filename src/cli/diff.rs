//! `gpumem diff`

#[derive(clap::Args)]
pub struct Diff {}

impl Diff {
    pub fn run(self) -> super::exit::Ended {
        Err(super::exit::Stopped::usage("not in this build"))
    }
}
