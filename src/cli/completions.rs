//! `gpumem completions`

#[derive(clap::Args)]
pub struct Completions {}

impl Completions {
    pub fn run(self) -> super::exit::Ended {
        Err(super::exit::Stopped::usage("not in this build"))
    }
}
