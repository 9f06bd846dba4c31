//! `gpumem report`

#[derive(clap::Args)]
pub struct Report {}

impl Report {
    pub fn run(self) -> super::exit::Ended {
        Err(super::exit::Stopped::usage("not in this build"))
    }
}
