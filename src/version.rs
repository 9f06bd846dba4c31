//! Dotted version numbers, as systems and drivers report them.

use std::cmp::Ordering;
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version(Vec<u64>);

impl Version {
    /// The first dotted number in `text`, or failing that its first number: 22.3.6 in
    /// `Mesa 22.3.6 (LLVM 15.0.6)`.
    pub fn find(text: &str) -> Option<Self> {
        let mut numbers = text
            .split(|c: char| !c.is_ascii_digit() && c != '.')
            .map(|run| {
                run.trim_matches('.').split('.').map_while(|part| part.parse().ok()).collect::<Vec<u64>>()
            })
            .filter(|parts| !parts.is_empty());
        numbers.clone().find(|parts| parts.len() > 1).or_else(|| numbers.next()).map(Self)
    }

    /// Compares as many parts as `bound` has, so that 14.4.1 equals 14 and is above 14.3.
    pub fn against(&self, bound: &Self) -> Ordering {
        self.0.iter().copied().chain(std::iter::repeat(0)).take(bound.0.len()).cmp(bound.0.iter().copied())
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&self.0.iter().map(u64::to_string).collect::<Vec<_>>().join("."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_by_number_to_the_depth_of_the_bound() {
        for (text, bound, order) in [
            ("14.4.1", "14", Ordering::Equal),
            ("14.10", "14.9", Ordering::Greater),
            ("15", "15.1", Ordering::Less),
            ("i915 Mesa 22.3.6 (LLVM 15.0.6)", "22.3.6", Ordering::Equal),
            ("3.1+debian", "4", Ordering::Less),
        ] {
            assert_eq!(Version::find(text).unwrap().against(&Version::find(bound).unwrap()), order, "{text}");
        }
        assert_eq!(Version::find("unknown"), None);
    }
}
