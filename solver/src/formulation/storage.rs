//! The rows that ask for allocations.

use super::Formulation;
use crate::program::{Terms, scaled, signed};
use warren_model::demand::{Access, Strategy};

impl Formulation<'_> {
    /// Count and equal size: `allocations of s >= k(s)`, each of size `ceil(capacity / k)`.
    ///
    /// Under mandatory physical location each of the job's chassis holds one, so also `chassis <= k(s)`.
    pub(super) fn allocation_counts(&mut self, job: usize) {
        let task = &self.tasks[job];
        for (index, (set, allot)) in task
            .demand
            .sets
            .iter()
            .zip(&task.allots)
            .enumerate()
            .filter(|(_, (_, allot))| allot.count > 0)
        {
            self.require(
                job,
                &self.supplies[job].allocations[index].clone(),
                allot.count,
                || format!("count_of_{}{index}", set.label),
            );
            if allot.physical {
                let hosts = self.supplies[job].all_hosts();
                self.program.at_most(hosts, signed(allot.count), || {
                    format!("physical_{}{index}", set.label)
                });
            }
        }
    }

    /// Best-effort location: `remote(s) >= k(s) - allocations of s on the job's rabbits`, and their sum is the last goal.
    pub(super) fn best_effort_location(&mut self) {
        let task = &self.tasks[0];
        let (mut remote, mut least) = (Terms::new(), vec![0; task.allots.len()]);
        for (index, (set, allot)) in task.demand.sets.iter().zip(&task.allots).enumerate() {
            if set.access == Access::PreferLocal && allot.count > 0 {
                let column = self
                    .program
                    .var(allot.count, 0, || format!("remote_{}{index}", set.label));
                let covered = [&self.supplies[0].local[index][..], &[(column, 1)]].concat();
                self.program.at_least(&covered, signed(allot.count), || {
                    format!("location_of_{}{index}", set.label)
                });
                remote.push((column, 1));
                least[index] = allot.count;
            } else if set.access == Access::PreferLocal
                && matches!(set.strategy, Strategy::PerChassis { .. })
            {
                // Only a chassis without nodes of its own can lie off the job's rabbits, and those are never pooled.
                remote.extend(&self.supplies[0].allocations[index]);
                remote.extend(scaled(&self.supplies[0].local[index], -1));
            }
        }
        if !remote.is_empty() {
            let chassis = task.outlook.least_chassis;
            let alone = least
                .iter()
                .zip(&task.allots)
                .map(|(count, allot)| count.saturating_sub(chassis.saturating_mul(allot.limit)))
                .sum();
            let together = task.exclusions.iter().map(|rule| {
                rule.sets
                    .iter()
                    .map(|&set| least[set])
                    .sum::<u64>()
                    .saturating_sub(chassis * rule.most)
            });
            self.program
                .minimise_given_least(remote, signed(together.fold(alone, u64::max)));
        }
    }
}
