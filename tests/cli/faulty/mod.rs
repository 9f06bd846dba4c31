//! Faulty drivers, and what gpumem makes of them. `tests/drivers/README.md` describes the stand-ins.
#![cfg(target_os = "linux")]

mod stand_in;
pub mod table;

pub use self::stand_in::{StandIn, compile};
