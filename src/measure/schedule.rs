//! Which targets are measured when: each under its device's lock, discrete GPUs side by side.

use std::cell::Cell;

use super::inventory::Inventory;
use super::lock::{self, Lock};
use super::select::Selected;
use super::session::{RESETS_ALLOWED, Session};
use super::{Context, Extent, Work, bench, in_parallel, interference, overhead, peers, probe};
use crate::adapter::Identity;
use crate::backend::Place;
use crate::bytes::Bytes;
use crate::report::{Device, Peers, Report, Stop, StopKind, Target};
use crate::terms::{Kind, Op};

pub struct Schedule<'a> {
    pub context: &'a Context<'a>,
    pub inventory: &'a Inventory,
    /// In the order of the report's targets.
    pub selected: &'a [Selected<'a>],
}

impl Schedule<'_> {
    pub fn run(&self, work: &Work, report: &mut Report) {
        let mut jobs: Vec<_> = report
            .devices
            .iter()
            .map(|device| Job { device, targets: Vec::new(), resets: Cell::new(0) })
            .collect();
        for (target, selected) in report.targets.iter_mut().zip(self.selected) {
            jobs[target.device].targets.push((target, *selected));
        }
        if work.has_work_for_one_target() {
            // A device without an identity may be another of these again, and tiles share their card.
            let apart = |device: &Device| {
                device.identity != Identity::default()
                    && report.devices.iter().filter(|other| lock::key(other) == lock::key(device)).count()
                        == 1
            };
            let (together, alone): (Vec<_>, Vec<_>) = jobs
                .iter_mut()
                .partition(|job| work.parallel && job.device.kind == Kind::Discrete && apart(job.device));
            in_parallel(together, |job| self.measure_device(job, work));
            alone.into_iter().for_each(|job| self.measure_device(job, work));
        }
        if let Some(extent) = work.peers {
            self.measure_peers(&mut jobs, extent);
        }
    }

    /// Runs `work` on an open target, and adds what it found to the target.
    fn with_session<T>(
        &self,
        (target, selected): &mut Entry<'_>,
        resets: &Cell<u32>,
        work: impl FnOnce(&mut Session<'_>) -> T,
    ) -> T {
        let earlier = std::mem::take(&mut target.results);
        let mut session =
            Session::open(self.context, self.inventory, *selected, &target.version_gates, resets, earlier);
        let value = work(&mut session);
        session.dismiss_worker();
        self.context.observer.target_ends(&session.id);
        target.claims.memory_free = session.guard.free_reported.or(target.claims.memory_free);
        target.results = session.results;
        target.results.notes.dedup();
        value
    }

    fn measure_device(&self, job: &mut Job<'_>, work: &Work) {
        let lock = Lock::devices(self.context, [job.device]);
        for entry in &mut job.targets {
            if let Err(why) = &lock {
                entry.0.results.not_measured = Some(Stop::new(StopKind::Skipped, None, why));
            }
            self.with_session(entry, &job.resets, |session| {
                if session.results.not_measured.is_none() {
                    session.results.budget =
                        Some(session.budget().largest(&[Place::Device], work.bench.is_none()).size);
                }
                if let Some(request) = &work.probe {
                    probe::probe(session, request);
                }
                if let Some(request) = &work.bench {
                    bench::bench(session, request);
                }
                session.results.interference =
                    work.interference.map(|extent| interference::interference(session, extent));
                session.results.overhead = work.overhead.then(|| overhead::overhead(session));
            });
        }
    }

    /// Links are measured one at a time, with every device that has one locked.
    fn measure_peers(&self, jobs: &mut [Job<'_>], extent: Extent) {
        let linked = |job: &&Job<'_>| {
            job.targets.iter().any(|(_, selected)| peers::partners(selected, self.selected).is_ok())
        };
        let locks = Lock::devices(self.context, jobs.iter().filter(linked).map(|job| job.device));
        let partners = |selected: &Selected<'_>| {
            let partners = peers::partners(selected, self.selected)?;
            locks.as_ref().map(|_| partners).map_err(|why| Stop::new(StopKind::Skipped, None, why))
        };
        let mut sizes = std::collections::HashMap::new();
        for job in &mut *jobs {
            for entry in job.targets.iter_mut().filter(|(_, selected)| partners(selected).is_ok()) {
                let fits = self.with_session(entry, &job.resets, |session| {
                    // As for two buffers, since both may turn out to be in host RAM.
                    let fits = session
                        .budget()
                        .largest(&[Place::Device; 2], false)
                        .min(session.bound(Op::Alloc))
                        .min(session.guard.unpaced_bound())
                        .size;
                    let cap =
                        session.adapter().claims.advertised.get(&Op::Alloc).filter(|_| extent.size.is_none());
                    session.may_go_on().map_or(Bytes::ZERO, |()| cap.map_or(fits, |cap| fits.min(*cap)))
                });
                sizes.insert(entry.1.id(), fits.min(extent.size.unwrap_or(peers::USUAL_SIZE)));
            }
        }
        let mut resets_into = std::collections::HashMap::new();
        for job in jobs {
            for entry in &mut job.targets {
                let peers = match partners(&entry.1) {
                    Err(stop) => Peers { not_measured: Some(stop), links: Vec::new() },
                    Ok(partners) => {
                        let size_of =
                            |selected: &Selected<'_>| sizes.get(&selected.id()).copied().unwrap_or_default();
                        // One bad card must not be hung by each of the others in turn.
                        let size_into = |to: &Selected<'_>| {
                            if resets_into.get(&to.id()) >= Some(&RESETS_ALLOWED) {
                                Bytes::ZERO
                            } else {
                                size_of(to)
                            }
                        };
                        let sized: Vec<_> =
                            partners.iter().map(|to| (*to, size_into(to).min(size_of(&entry.1)))).collect();
                        self.with_session(entry, &job.resets, |session| peers::links(session, &sized))
                    }
                };
                for link in peers.links.iter().filter(|link| link.outcome.is_reset()) {
                    *resets_into.entry(link.to.clone()).or_default() += 1;
                }
                entry.0.results.peers = Some(peers);
            }
        }
    }
}

type Entry<'a> = (&'a mut Target, Selected<'a>);

/// One device with its targets.
struct Job<'a> {
    device: &'a Device,
    targets: Vec<Entry<'a>>,
    /// How often it hung or was lost.
    resets: Cell<u32>,
}
