//! Wayside on a real Flink cluster: a JobManager and two TaskManagers on loopback, as `scripts/flink` starts them.
//!
//! A JVM is slow to start, so the cases share the cluster and run in turn. The last one kills a TaskManager.

#[cfg(unix)]
mod cases;
#[cfg(unix)]
mod cluster;
#[cfg(unix)]
mod server;

#[cfg(unix)]
fn main() -> std::process::ExitCode {
    use std::sync::{Arc, OnceLock};

    let shared = Arc::new(OnceLock::new());
    let trials = cases::ALL.map(|(name, case)| {
        let shared = shared.clone();
        libtest_mimic::Trial::test(name, move || {
            case(shared.get_or_init(cluster::Cluster::start));
            Ok(())
        })
    });
    let mut arguments = libtest_mimic::Arguments::from_args();
    arguments.test_threads = Some(1);
    let conclusion = libtest_mimic::run(&arguments, trials.into());
    shared.get().filter(|_| conclusion.has_failed()).inspect(|cluster| cluster.show_problems());
    conclusion.exit_code()
}

#[cfg(not(unix))]
fn main() {}
