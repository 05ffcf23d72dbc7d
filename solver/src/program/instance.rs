//! Instances of HiGHS. Making one takes longer than most solves, so they are reused.
#![allow(unsafe_code)]

use super::Terms;
use highs_sys as sys;
use std::ffi::{CStr, c_int, c_void};
use std::sync::{Mutex, PoisonError};

/// Stands in for `highs::parallel::available_core_count` in a program linked with `--wrap`.
///
/// HiGHS calls it on every run, and it reads two files under /sys for each core. On a large login
/// node that takes longer than the solve, and warren gives HiGHS one thread anyway.
#[unsafe(export_name = "__wrap__ZN5highs8parallel20available_core_countEv")]
extern "C" fn available_core_count() -> std::ffi::c_uint {
    1
}

struct Handle(*mut c_void);

// SAFETY: between runs an instance refers to no thread, and it has one owner.
unsafe impl Send for Handle {}

static SPARE: Mutex<Vec<Handle>> = Mutex::new(Vec::new());

pub(super) struct Instance(*mut c_void);

/// Rows of the form `terms <= most`.
pub(super) struct Matrix {
    starts: Vec<c_int>,
    columns: Vec<c_int>,
    values: Vec<f64>,
    most: Vec<f64>,
    /// Where each column last had an entry, since HiGHS refuses a row that names one twice.
    last: Vec<Option<usize>>,
}

impl Matrix {
    pub fn new(columns: usize) -> Self {
        Self {
            starts: Vec::new(),
            columns: Vec::new(),
            values: Vec::new(),
            most: Vec::new(),
            last: vec![None; columns],
        }
    }

    pub fn add_row(&mut self, terms: &Terms, unit: f64, most: f64) {
        let start = self.values.len();
        self.starts.push(start as c_int);
        self.most.push(most);
        for &(var, coefficient) in terms {
            let value = coefficient as f64 / unit;
            match &mut self.last[var.index()] {
                Some(at) if *at >= start => self.values[*at] += value,
                last => {
                    *last = Some(self.values.len());
                    self.columns.push(var.index() as c_int);
                    self.values.push(value);
                }
            }
        }
    }
}

impl Instance {
    pub fn new() -> Self {
        let spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner).pop();
        spare.map_or_else(Self::create, |handle| Self(handle.0))
    }

    fn create() -> Self {
        // SAFETY: it takes no arguments.
        let mut instance = Self(unsafe { sys::Highs_create() });
        instance.set_text(c"output_flag", c"false");
        // A thread's first solve fixes the size of its pool, and rayon owns the cores.
        instance.set_int(c"threads", 1);
        instance.set_text(c"presolve", c"off");
        instance.set_text(c"mip_rel_gap", c"0");
        // It has a fixed cost that dwarfs a small model.
        instance.set_text(c"mip_heuristic_run_feasibility_jump", c"false");
        instance
    }

    pub fn as_mut_ptr(&mut self) -> *mut c_void {
        self.0
    }

    pub fn set_int(&mut self, option: &CStr, value: c_int) {
        // SAFETY: the instance is live, and the name is a C string.
        let status = unsafe { sys::Highs_setIntOptionValue(self.0, option.as_ptr(), value) };
        assert_eq!(status, sys::STATUS_OK, "{option:?}");
    }

    /// HiGHS parses the text as the option's own type.
    pub fn set_text(&mut self, option: &CStr, value: &CStr) {
        // SAFETY: the instance is live, and both are C strings.
        let status =
            unsafe { sys::Highs_setStringOptionValue(self.0, option.as_ptr(), value.as_ptr()) };
        assert_eq!(status, sys::STATUS_OK, "{option:?}");
    }

    /// Loads these rows over columns from zero to `uppers`, without costs.
    pub fn load(&mut self, matrix: &Matrix, uppers: &[f64]) -> Option<()> {
        let (zeros, least) = (
            vec![0.0; uppers.len()],
            vec![f64::NEG_INFINITY; matrix.most.len()],
        );
        // SAFETY: each array has the length that is given for it, and HiGHS copies them.
        let status = unsafe {
            sys::Highs_passLp(
                self.0,
                uppers.len() as c_int,
                least.len() as c_int,
                matrix.values.len() as c_int,
                sys::MATRIX_FORMAT_ROW_WISE,
                sys::OBJECTIVE_SENSE_MINIMIZE,
                0.0,
                zeros.as_ptr(),
                zeros.as_ptr(),
                uppers.as_ptr(),
                least.as_ptr(),
                matrix.most.as_ptr(),
                matrix.starts.as_ptr(),
                matrix.columns.as_ptr(),
                matrix.values.as_ptr(),
            )
        };
        (status != sys::STATUS_ERROR).then_some(())
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: the instance is live. It keeps only its options, and no pointer of ours.
        unsafe {
            sys::Highs_stopCallback(self.0, sys::kHighsCallbackSimplexInterrupt);
            sys::Highs_stopCallback(self.0, sys::kHighsCallbackMipInterrupt);
            sys::Highs_clearModel(self.0);
            sys::Highs_zeroAllClocks(self.0);
        }
        let mut spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner);
        spare.push(Handle(self.0));
    }
}
