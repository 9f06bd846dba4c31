//! `gpumem check`

#[derive(clap::Args)]
pub struct Check {}

impl Check {
    pub fn run(self) -> super::exit::Ended {
        Err(super::exit::Stopped::usage("not in this build"))
    }
}
