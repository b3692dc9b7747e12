//! The checks of ROCm's libraries: which HSA runtime is tested, and the aqlprofile and amd-smi that go with it.

use std::ffi::OsString;

use anyhow::Result;
use hsa_sys::aqlprofile::Aqlprofile;
use hsa_sys::device::{Quantity, Smi, SmiError};
use hsa_sys::kfd::Node;
use hsa_sys::library;

use super::report::Report;
use crate::rocm::{self, Origin, Prediction, Runtime};

const INSTALL_FIX: &str = "install ROCm 6.2 or later. If it is a wheel, activate its Python environment; if it is elsewhere, \
    set ROCM_PATH to its folder, or add its libraries to LD_LIBRARY_PATH";

/// Which runtime is to be tested, and why.
pub struct Choice {
    prediction: Prediction,
    program: Option<String>,
    all: Vec<Runtime>,
}

/// A runtime that loads.
pub struct Tested {
    pub runtime: Runtime,
    pub can_count: bool,
}

impl Choice {
    pub fn new(named: Option<Runtime>, program: Option<&OsString>) -> Result<Self> {
        let all = rocm::find_all();
        let prediction = match (named, program) {
            (Some(runtime), _) => Prediction::Loads(runtime),
            (None, Some(program)) => rocm::predict(program)?,
            (None, None) => Prediction::Guess(all.first().cloned()),
        };
        Ok(Self { prediction, program: program.map(|program| program.display().to_string()), all })
    }
}

pub fn check(Choice { prediction, program, all }: Choice, gpus: &[Node], report: &mut Report) -> Option<Tested> {
    let is_guess = matches!(prediction, Prediction::Guess(_));
    let chosen = match prediction {
        Prediction::Loads(runtime) | Prediction::Guess(Some(runtime)) => Some(runtime),
        Prediction::Guess(None) if gpus.is_empty() => {
            report.note("HSA runtime", format_args!("{}; only recording needs it", rocm::NOT_FOUND));
            None
        }
        Prediction::Guess(None) => {
            report.fail("HSA runtime", rocm::NOT_FOUND, INSTALL_FIX);
            None
        }
        Prediction::Missing(libraries) => {
            let (program, libraries) = (program.as_deref().unwrap_or_default(), libraries.join(", "));
            let fix = "add the folder with those libraries to LD_LIBRARY_PATH";
            report.fail("program", format_args!("{program} cannot start: the loader does not find {libraries}"), fix);
            None
        }
    };
    let loads = chosen.as_ref().is_some_and(|runtime| check_loading(runtime, report));

    let is_chosen = |other: &Runtime| chosen.as_ref().is_some_and(|runtime| runtime.file == other.file);
    let others: Vec<_> = all.iter().filter(|other| !is_chosen(other)).collect();
    for other in &others {
        report.note("other runtime", format_args!("{}; not tested", describe(other)));
    }
    if is_guess && !others.is_empty() {
        let advice = match program {
            Some(program) => format!("nothing shows which of them {program} loads; `--runtime PATH` tests another"),
            None => "`rcap doctor PROGRAM` tests the one that a program loads, and `--runtime PATH` any other".into(),
        };
        report.note("other runtime", advice);
    }

    let runtime = chosen.filter(|_| loads)?;
    let can_count = check_aqlprofile(&runtime, report);
    if !gpus.is_empty() {
        check_sensors(&runtime, gpus, report);
    }
    Some(Tested { runtime, can_count })
}

fn describe(runtime: &Runtime) -> String {
    format!("{}, {}: {}", runtime.version(), runtime.origin, runtime.file.display())
}

fn check_loading(runtime: &Runtime, report: &mut Report) -> bool {
    // SAFETY: the runtime's initialisers start nothing, and the function is not called.
    let has_init =
        unsafe { library::open_file(&runtime.file).map(|library| library.get::<*const ()>("hsa_init").is_ok()) };
    match &has_init {
        Ok(true) => report.pass("HSA runtime", describe(runtime)),
        Ok(false) => {
            let detail = format!("{} lacks hsa_init, so it is not an HSA runtime", runtime.file.display());
            report.fail("HSA runtime", detail, "name libhsa-runtime64.so or its folder with `--runtime PATH`");
        }
        Err(error) => {
            let fix = format!("install what it lacks, or reinstall that ROCm ({})", runtime.origin);
            report.fail("HSA runtime", error, fix);
        }
    }
    has_init == Ok(true)
}

fn check_aqlprofile(runtime: &Runtime, report: &mut Report) -> bool {
    let error = match Aqlprofile::open(Some(&runtime.file)) {
        Ok(library) => {
            report.pass("aqlprofile", library.path.display());
            return true;
        }
        Err(error) => error,
    };
    let fix = match runtime.origin {
        Origin::Wheel => {
            "reinstall the wheel rocm-sdk-core, or set ROCM_PATH to a ROCm of the same release that has aqlprofile"
        }
        Origin::PyTorch | Origin::Conda => {
            "install a ROCm of the same release that has aqlprofile, and set ROCM_PATH to it"
        }
        _ => {
            "install this ROCm's aqlprofile: up to 7.2 the package is hsa-amd-aqlprofile, or libhsa-amd-aqlprofile64-1 in Debian"
        }
    };
    let version = runtime.version();
    report.warn(
        "aqlprofile",
        format_args!("{error}, so with HSA runtime {version} kernels can be timed but not counted"),
        fix,
    );
    false
}

fn check_sensors(runtime: &Runtime, gpus: &[Node], report: &mut Report) {
    const LOSS: &str = "engine clock, power and temperature are not recorded";
    let smi = match Smi::open(&runtime.file) {
        Ok(smi) => smi,
        Err(SmiError::NotInstalled) => return report.note("amd-smi", format_args!("not found, so {LOSS}")),
        Err(cause) => {
            let fix = "install the amd-smi that belongs to this ROCm, or a later rcap; `--no-sensors` goes without";
            return report.warn("amd-smi", format_args!("{cause}, so {LOSS}"), fix);
        }
    };
    report.pass("amd-smi", format_args!("{}, version {}", smi.path.display(), smi.version));
    for node in gpus {
        let number = node.gpu.unwrap_or_default();
        let Some(gpu) = smi.gpu(node) else {
            report.warn("sensors", format_args!("amd-smi does not list GPU {number}"), "compare with `amd-smi list`");
            continue;
        };
        let readings = [(Quantity::EngineClock, "MHz"), (Quantity::Power, "W"), (Quantity::Temperature, "°C")].map(
            |(quantity, unit)| smi.read(gpu, quantity).map_or(format!("no {unit}"), |value| format!("{value} {unit}")),
        );
        report.pass("sensors", format_args!("GPU {number}: {}", readings.join(", ")));
    }
}
