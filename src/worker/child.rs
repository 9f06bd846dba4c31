//! The worker's loop: read a request, call the driver, reply.

use std::io::{BufRead, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, OnceLock, mpsc};

use super::message::{Holding, PREFIX, Reply, Request};
use super::process;
use crate::backend::Backend;
use crate::machine;
use crate::trial::Rig;

static PARENT: OnceLock<Mutex<Box<dyn Write + Send>>> = OnceLock::new();

fn send(reply: &Reply) {
    let json = serde_json::to_string(reply).unwrap_or_default();
    // The leading newline ends any line that a driver left open.
    let line = format!("\n{PREFIX}{json}\n");
    let parent = PARENT.get().and_then(|parent| parent.lock().ok());
    if parent.is_none_or(|mut pipe| pipe.write_all(line.as_bytes()).and_then(|()| pipe.flush()).is_err()) {
        process::exit_now();
    }
}

/// Serves requests until the parent closes the pipe or dies.
pub fn serve() -> ! {
    process::become_expendable();
    PARENT.get_or_init(|| Mutex::new(process::private_stdout()));
    panic::set_hook(Box::new(|info| {
        eprintln!("internal error: {}", info.payload_as_str().unwrap_or("unknown"))
    }));

    // A thread of its own reads, so that the parent's death is noticed while a driver hangs.
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        let _ = std::io::stdin().lock().lines().map_while(Result::ok).try_for_each(|line| sender.send(line));
        process::exit_now();
    });
    let mut rig = None;
    for line in requests {
        let request = serde_json::from_str(&line).map_err(|error| format!("unreadable request: {error}"));
        let answer = panic::catch_unwind(AssertUnwindSafe(|| answer(&mut rig, request?)));
        send(&answer.unwrap_or_else(|_| Err("internal error".to_owned())).unwrap_or_else(Reply::Broken));
    }
    process::exit_now()
}

fn answer(rig: &mut Option<Rig>, request: Request) -> Result<Reply, String> {
    let named = |name: &str| Backend::named(name).ok_or_else(|| format!("no backend is named {name}"));
    Ok(match (request, rig) {
        (Request::Enumerate { backend }, _) => Reply::Adapters((named(&backend)?.enumerate)()),
        (Request::Open { backend, choice, adapter }, rig) => {
            Reply::Opened((named(&backend)?.open)(choice).map(|device| {
                *rig = Some(Rig::new(device, *adapter, |phase| send(&Reply::Entering(phase))));
            }))
        }
        (_, None) => return Err("no device is open".to_owned()),
        (Request::Keep(needs), Some(rig)) => Reply::Holding(Holding {
            missing: rig.keep(&needs),
            free: rig.free_memory(),
            resident: machine::resident(),
        }),
        (Request::Aside(trial), Some(rig)) => Reply::Finished(rig.run_aside(&trial)),
        (Request::Trial(trial), Some(rig)) => Reply::Finished(rig.run(&trial)),
    })
}
