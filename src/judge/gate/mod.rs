//! CI gates: a user's requirements, judged against a report. Whatever is in doubt does not pass.

mod corruption;
mod experiments;
mod facts;
mod faults;
pub mod file;
mod grammar;
mod limits;
mod needs;
mod rates;
mod reading;
mod requirement;
mod saved;
mod summary;
mod value;

pub use self::grammar::parse;
pub use self::needs::Needs;
use self::reading::{Reading, exact, exact_rate};
use self::requirement::Demand;
pub use self::requirement::Requirement;
pub use self::saved::Saved;
use self::summary::gravity;
use crate::adapter::vendor_name;
use crate::bytes::Bytes;
use crate::report::{Check, CheckLine, Device, Report, Target, Verdict};
use crate::terms::{Api, Kind};

pub struct Gate {
    pub requirements: Vec<Requirement>,
    /// The APIs that count; empty for each device's own.
    pub apis: Vec<Api>,
    /// Whether each of `apis` must reach a device, rather than one of them.
    pub every_api: bool,
    /// Whether one device that meets the gate is enough.
    pub any: bool,
    pub allow_cpu: bool,
    /// Whether a sparse proof will do.
    pub quick: bool,
}

/// A target with the report around it.
#[derive(Clone, Copy)]
struct Subject<'a> {
    report: &'a Report,
    target: &'a Target,
}

impl<'a> Subject<'a> {
    fn device(self) -> Option<&'a Device> {
        self.report.device_of(self.target)
    }

    fn kind(self) -> Kind {
        match self.device() {
            _ if self.target.api == Api::Host => Kind::Cpu,
            device => device.map_or(Kind::Unknown, |device| device.kind),
        }
    }

    fn vendor(self) -> Option<&'a str> {
        let device = self.device()?;
        device.vendor.as_deref().or(device.vendor_id.and_then(vendor_name))
    }

    fn memory(self) -> Option<Bytes> {
        self.target.claims.memory_total.or(self.device()?.memory_total)
    }

    /// Some APIs cannot tell a GPU's kind, so there the vendor must be a maker of hardware.
    fn is_surely_a_gpu(self) -> bool {
        match self.kind() {
            Kind::Cpu => false,
            Kind::Unknown => self.vendor().is_some_and(|name| !["mesa", "pocl", "microsoft"].contains(&name)),
            _ => true,
        }
    }
}

/// How a target's id begins, such as `wgpu-gl`.
fn backend(target: &Target) -> &str {
    target.id.split(':').next().unwrap_or_default()
}

impl Gate {
    /// Judges every target of a report that was measured for this gate. `no_device` is why it has none.
    pub fn judge_live(&self, report: &Report, no_device: Option<&str>) -> Check {
        let targets = no_device.map_or(Ok(report.targets.iter().collect()), |why| Err(why.to_owned()));
        self.judge(report, targets, Vec::new(), Bytes::MAX)
    }

    pub fn judge_saved(&self, report: &Report, saved: &Saved) -> Check {
        let mut lines: Vec<_> = saved.age(report).into_iter().collect();
        if lines.iter().any(|line| line.verdict != Verdict::Pass) {
            return summary::conclude(lines, &[], report, self.any);
        }
        let targets = saved.select(self, report).map(|(targets, gaps)| {
            lines.extend(gaps);
            targets
        });
        // A fault beyond every size that the gate names is one that a live check would not meet.
        self.judge(report, targets, lines, Needs::of(&self.requirements).largest())
    }

    /// `lines` are those that the report itself has given rise to. Faults count up to `horizon`.
    fn judge(
        &self,
        report: &Report,
        targets: Result<Vec<&Target>, String>,
        mut lines: Vec<CheckLine>,
        horizon: Bytes,
    ) -> Check {
        let (mut targets, mut absence) =
            targets.map_or_else(|why| (Vec::new(), Some(why)), |all| (all, None));
        let selected = targets.len();
        targets.retain(|target| self.allow_cpu || Subject { report, target }.kind() != Kind::Cpu);
        if targets.is_empty() && !report.partial && lines.iter().all(|line| line.verdict == Verdict::Pass) {
            absence.get_or_insert(match selected {
                0 => "the report has no such device".to_owned(),
                _ => "no GPU is in the report; software drivers and host memory count only with --allow-cpu"
                    .to_owned(),
            });
        }
        lines.extend(
            absence.map(|why| Reading::because(Verdict::NoDevice, why).line("device", None, "present")),
        );
        if report.partial {
            lines.push(Reading::unmeasured("the run was interrupted").line("report", None, "complete"));
        }

        for requirement in &self.requirements {
            if let Demand::Machine(demand) = &requirement.demand {
                let (required, reading) = facts::of_machine(demand, &report.system, &targets);
                lines.push(reading.line(&requirement.text, None, required));
            }
        }
        for target in &targets {
            lines.extend(self.judge_target(Subject { report, target }, &targets, horizon));
        }
        if !(self.any && summary::one_device_passes(&lines, &targets, report)) {
            lines.extend(self.unreached(report, &targets));
        }
        summary::conclude(lines, &targets, report, self.any)
    }

    /// The APIs behind which a GPU may have gone unseen.
    fn unreached(&self, report: &Report, targets: &[&Target]) -> Vec<CheckLine> {
        let broken = report.unavailable.iter().filter(|absent| {
            absent.fault.is_some() && (self.apis.is_empty() || self.apis.contains(&absent.api))
        });
        let broken = broken.map(|absent| {
            let detail = format!("{}; with --api, other APIs do not count", absent.absence.reason);
            Reading::because(Verdict::Faulty, detail).line(absent.api.name(), None, "lists its devices")
        });
        let missing = self.apis.iter().filter(|api| {
            self.every_api && !targets.is_empty() && targets.iter().all(|target| target.api != **api)
        });
        let missing =
            missing.map(|api| {
                Reading::because(Verdict::NoDevice, format!("{api} reaches none of the selected devices"))
                    .line(&format!("--api {api}"), None, "reaches a device")
            });
        broken.chain(missing).collect()
    }

    fn judge_target(&self, subject: Subject<'_>, judged: &[&Target], horizon: Bytes) -> Vec<CheckLine> {
        let target = subject.target;
        let least = |size| format!("≥ {}", exact(size));
        let one = |requirement: &Requirement| {
            let (required, reading) = match requirement.demand {
                Demand::Machine(_) => return None,
                Demand::Claim(ref demand) => facts::of_claims(demand, subject),
                Demand::Limit(op, size) => (least(size), limits::judge(subject, op, size, self.quick)),
                Demand::Refused(size) => (least(size), limits::explain_refusal(subject, size, self.quick)),
                Demand::Rate { direction, rate, size } => (
                    format!("≥ {} at {size}", exact_rate(rate)),
                    rates::judge(subject, direction, rate, size),
                ),
                Demand::NoCorruption(size) => {
                    (format!("none up to {size}"), corruption::judge(subject, size, self.quick))
                }
                Demand::Interference(demand) => experiments::interference(demand, target),
                Demand::Overhead(cost, most) => experiments::overhead(cost, most, target),
                Demand::Peers(demand) => experiments::peers(demand, target, judged),
            };
            Some(reading.line(&requirement.text, Some(target), required))
        };
        let mut lines: Vec<_> = self.requirements.iter().filter_map(one).collect();

        if lines.iter().all(|line| line.verdict != Verdict::Faulty)
            && let Some(fault) = faults::on(target).first().filter(|fault| fault.size <= horizon)
        {
            let reading = Reading::because(Verdict::Faulty, faults::account(fault));
            let reading = Reading { measured: Some(fault.outcome.to_string()), ..reading };
            lines.push(reading.line("faults", Some(target), "none"));
        }
        if !self.allow_cpu && !subject.is_surely_a_gpu() {
            let why = "nothing shows that this is not a software driver; --allow-cpu accepts it";
            lines.push(Reading::unmeasured(why).line("device", Some(target), "a GPU"));
        }
        lines
    }
}
