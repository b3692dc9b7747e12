//! A process's place in a parallel job, from the variables that its launcher set.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launcher {
    Torchrun,
    Mpi,
    Slurm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rank {
    pub launcher: Launcher,
    pub number: u32,
    /// The number of ranks, if the launcher says.
    pub count: Option<u32>,
}

impl Rank {
    pub fn of_this_process() -> Option<Self> {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    /// The innermost launcher wins: torchrun or mpirun may run within a Slurm step.
    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let number = |name: &str| variable(name)?.trim().parse::<u32>().ok();
        let rank = |launcher, name, count| Some(Self { launcher, number: number(name)?, count });
        // A batch script is task 0 of its job too, but it is alone.
        let is_batch_script =
            variable("ENVIRONMENT").as_deref() == Some("BATCH") && variable("SLURM_STEP_ID").is_none();
        let tasks = number("SLURM_STEP_NUM_TASKS").or(number("SLURM_NTASKS"));
        // `RANK` is too common a name to be believed by itself.
        (number("WORLD_SIZE").and_then(|count| rank(Launcher::Torchrun, "RANK", Some(count))))
            .or_else(|| rank(Launcher::Mpi, "OMPI_COMM_WORLD_RANK", number("OMPI_COMM_WORLD_SIZE")))
            .or_else(|| rank(Launcher::Mpi, "PMI_RANK", number("PMI_SIZE")))
            .or_else(|| rank(Launcher::Mpi, "PMIX_RANK", tasks))
            .or_else(|| rank(Launcher::Slurm, "SLURM_PROCID", tasks).filter(|_| !is_batch_script))
    }

    pub fn is_one_of_several(&self) -> bool {
        self.count != Some(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank(variables: &str) -> Option<(Launcher, u32, Option<u32>)> {
        let pairs: Vec<_> = variables.split(' ').filter_map(|pair| pair.split_once('=')).collect();
        let rank = Rank::from_variables(|name| pairs.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into()))?;
        Some((rank.launcher, rank.number, rank.count))
    }

    #[test]
    fn the_innermost_launcher_wins() {
        assert_eq!(rank("SLURM_PROCID=1 SLURM_NTASKS=2"), Some((Launcher::Slurm, 1, Some(2))));
        assert_eq!(
            rank("SLURM_PROCID=1 SLURM_NTASKS=2 RANK=11 WORLD_SIZE=16"),
            Some((Launcher::Torchrun, 11, Some(16)))
        );
        assert_eq!(
            rank("SLURM_PROCID=0 OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4"),
            Some((Launcher::Mpi, 3, Some(4)))
        );
    }

    #[test]
    fn a_batch_script_and_a_stray_variable_are_no_ranks() {
        assert_eq!(rank("SLURM_PROCID=0 SLURM_NTASKS=8 ENVIRONMENT=BATCH"), None);
        assert_eq!(rank("RANK=3"), None);
    }
}
