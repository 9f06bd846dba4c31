//! Which way of copying to use. A winner is named only if it beats the noise.

use crate::report::{BenchRow, InterferenceRow, Recommendation};
use crate::terms::Direction;

/// A handful of repetitions understates the noise, so a lead must also be at least this.
const LEAST_LEAD: f64 = 0.03;

pub fn for_rows(rows: &[BenchRow]) -> Vec<Recommendation> {
    Direction::ALL.iter().filter_map(|direction| for_direction(rows, *direction)).collect()
}

/// The kernel row with the fewest units that reaches 90% of the best kernel's rate beside compute.
pub fn share(rows: &[InterferenceRow]) -> Option<usize> {
    let kernels = || {
        rows.iter().enumerate().filter_map(|(index, row)| Some((row.units?, index, row.bytes_per_second?)))
    };
    let best = kernels().map(|(.., rate)| rate).max()?;
    kernels().filter(|(.., rate)| *rate >= best / 10 * 9).min().map(|(_, index, _)| index)
}

fn for_direction(rows: &[BenchRow], direction: Direction) -> Option<Recommendation> {
    let own = || rows.iter().enumerate().filter(|(_, row)| row.direction == direction);
    let rate = |row: &BenchRow| row.bytes_per_second.unwrap_or(0) as f64;
    let mut rated: Vec<_> = own().filter(|(_, row)| row.bytes_per_second.is_some()).collect();
    rated.sort_by_key(|(_, row)| std::cmp::Reverse(row.bytes_per_second));
    let (index, best) = *rated.first()?;
    let noise = |row: &BenchRow| row.spread.filter(|_| row.repetitions >= 3).unwrap_or(f64::INFINITY);
    let ties = |other: &BenchRow| {
        rate(best) / rate(other) - 1.0 <= LEAST_LEAD.max(2.0 * (noise(best) + noise(other)))
    };
    let tied: Vec<_> = rated[1..].iter().filter(|(_, row)| ties(row)).map(|(_, row)| row.label()).collect();

    let mut message = match (rated.get(1), tied.is_empty()) {
        (None, _) if own().count() == 1 => return None,
        (None, _) => format!("Use {}: nothing else worked.", best.label()),
        (Some((_, next)), true) => format!(
            "Use {}: {:.2} times as fast as the next best, beyond the noise.",
            best.label(),
            rate(best) / rate(next)
        ),
        (Some(_), false) => {
            format!("No winner: {}, {} are within the noise of each other.", best.label(), tied.join(", "))
        }
    };
    let faulty: Vec<_> =
        own().filter(|(_, row)| row.outcome.is_fault()).map(|(_, row)| row.label()).collect();
    if !faulty.is_empty() {
        message += &format!(" Avoid {}.", faulty.join(" and "));
    }
    Some(Recommendation { direction, winner: (tied.is_empty() && rated.len() > 1).then_some(index), message })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn winner(rows: &[(u64, f64, usize)]) -> Option<usize> {
        let row = |(rate, spread, repetitions): &(u64, f64, usize)| {
            serde_json::from_value(serde_json::json!({
                "direction": "d2d", "strategy": "engine", "size": 8192, "chunk": rate, "allocations": 1, "outcome": "ok",
                "bytes_per_second": rate, "spread": spread, "repetitions": repetitions,
            }))
            .unwrap()
        };
        for_rows(&rows.iter().map(row).collect::<Vec<_>>())[0].winner
    }

    #[test]
    fn the_recommended_share_is_the_smallest_near_the_best_kernel() {
        let row = |(units, rate): (Option<u32>, Option<u64>)| {
            serde_json::from_value(serde_json::json!({"strategy": "kernel", "outcome": "ok", "units": units, "bytes_per_second": rate})).unwrap()
        };
        let rows = [
            (Some(2), None),
            (Some(4), Some(89)),
            (Some(8), Some(91)),
            (Some(16), Some(100)),
            (None, Some(500)),
        ];
        assert_eq!(share(&rows.map(row)), Some(2));
    }

    #[test]
    fn a_winner_must_beat_every_other_row_by_more_than_the_noise() {
        assert_eq!(winner(&[(1000, 0.01, 5), (1200, 0.01, 5)]), Some(1));
        assert_eq!(winner(&[(1000, 0.0, 5), (1020, 0.0, 5)]), None);
        assert_eq!(winner(&[(1000, 0.01, 5), (1200, 0.01, 5), (900, 0.3, 5)]), None);
        assert_eq!(winner(&[(1000, 0.0, 2), (2000, 0.0, 2)]), None);
    }
}
