//! A program in HiGHS, through its C API.
#![allow(unsafe_code)]

use super::Program;
use super::instance::{Instance, Matrix};
use crate::deadline::{Deadline, TimeLimit};

use highs_sys as sys;
use std::ffi::{CString, c_char, c_int, c_void};
use std::path::Path;
use warren_model::Bytes;

pub(super) enum Answer {
    Optimal(Vec<f64>),
    Infeasible,
    /// Stopped early, perhaps with a solution.
    Stopped(Option<Vec<f64>>),
}

/// A program loaded into HiGHS. Its goals are the last rows, and are free until they are capped.
pub(super) struct Session<'a> {
    model: Instance,
    program: &'a Program,
    deadline: Deadline<'a>,
}

impl<'a> Session<'a> {
    pub fn new(program: &'a Program, deadline: Deadline<'a>) -> Option<Self> {
        let rows = program.rows.iter().map(|row| {
            let unit = if row.in_bytes {
                Bytes::GIB.0 as f64
            } else {
                1.0
            };
            (&row.terms, unit, row.most as f64 / unit)
        });
        let goals = program
            .goals
            .iter()
            .map(|goal| (&goal.terms, 1.0, f64::INFINITY));
        let mut matrix = Matrix::new(program.columns());
        for (terms, unit, most) in rows.chain(goals) {
            matrix.add_row(terms, unit, most);
        }
        let uppers: Vec<f64> = program.uppers.iter().map(|&upper| upper as f64).collect();
        let mut model = Instance::new();
        model.load(&matrix, &uppers)?;
        Some(Self {
            model,
            program,
            deadline,
        })
    }

    /// Bounds a goal from both sides.
    pub fn cap(&mut self, goal: usize, least: Option<i64>, most: Option<i64>) {
        let row = (self.program.rows.len() + goal) as c_int;
        let (lower, upper) = (
            least.map_or(f64::NEG_INFINITY, |least| least as f64),
            most.map_or(f64::INFINITY, |most| most as f64),
        );
        // SAFETY: the model is live, and HiGHS checks the index.
        unsafe { sys::Highs_changeRowBounds(self.model.as_mut_ptr(), row, lower, upper) };
    }

    pub fn bound(&mut self, column: usize, lower: i64, upper: i64) {
        // SAFETY: the model is live, and HiGHS checks the index.
        unsafe {
            sys::Highs_changeColBounds(
                self.model.as_mut_ptr(),
                column as c_int,
                lower as f64,
                upper as f64,
            )
        };
    }

    pub fn set_costs(&mut self, costs: &[i64]) {
        let costs: Vec<f64> = (0..self.program.columns())
            .map(|column| costs[column] as f64)
            .collect();
        // SAFETY: `costs` has an entry for each column of the range.
        unsafe {
            sys::Highs_changeColsCostByRange(
                self.model.as_mut_ptr(),
                0,
                costs.len() as c_int - 1,
                costs.as_ptr(),
            )
        };
    }

    fn set_integral(&mut self) {
        let kinds = vec![sys::VAR_TYPE_INTEGER; self.program.columns()];
        // SAFETY: `kinds` has an entry for each column of the range.
        unsafe {
            sys::Highs_changeColsIntegralityByRange(
                self.model.as_mut_ptr(),
                0,
                kinds.len() as c_int - 1,
                kinds.as_ptr(),
            )
        };
    }

    /// Solves the relaxation, starting from the last basis.
    pub fn relax(&mut self) -> Answer {
        self.run(sys::kHighsCallbackSimplexInterrupt)
    }

    /// Branches to a proof, or for so many nodes. Also returns the bound that was proven.
    pub fn branch(&mut self, nodes: Option<i32>) -> (Answer, f64) {
        self.set_integral();

        self.model
            .set_int(c"mip_max_nodes", nodes.unwrap_or(i32::MAX));
        self.model.set_text(c"presolve", c"on");
        let mut answer = self.run(sys::kHighsCallbackMipInterrupt);
        self.model.set_text(c"presolve", c"off");
        // Presolve has a record of calling feasible models infeasible.
        if matches!(answer, Answer::Infeasible | Answer::Stopped(None)) {
            answer = self.run(sys::kHighsCallbackMipInterrupt);
        }
        let mut bound = f64::NEG_INFINITY;
        // SAFETY: the model is live, the name is a C string, and `bound` outlives the call.
        unsafe {
            sys::Highs_getDoubleInfoValue(
                self.model.as_mut_ptr(),
                c"mip_dual_bound".as_ptr(),
                &raw mut bound,
            );
            sys::Highs_clearIntegrality(self.model.as_mut_ptr());
        }
        (answer, bound)
    }

    fn run(&mut self, interrupt: c_int) -> Answer {
        unsafe extern "C" fn poll(
            _: c_int,
            _: *const c_char,
            _: *const sys::HighsCallbackDataOut,
            reply: *mut sys::HighsCallbackDataIn,
            deadline: *mut c_void,
        ) {
            // SAFETY: HiGHS hands back the deadline that `run` keeps alive, and a reply or null.
            if let (Some(reply), Some(deadline)) =
                unsafe { (reply.as_mut(), deadline.cast::<Deadline<'_>>().as_ref()) }
            {
                reply.user_interrupt = deadline.has_passed().into();
            }
        }
        if self.deadline.has_passed() {
            return Answer::Stopped(None);
        }
        let highs = self.model.as_mut_ptr();
        let (mut values, mut found) = (vec![0.0; self.program.columns()], 0);
        let none = std::ptr::null_mut();
        // SAFETY: the model is live, `self.deadline` outlives the run, and `values` has a slot per column.
        let status = unsafe {
            // The callback is not polled during presolve or inside a heuristic.
            let spent = if interrupt == sys::kHighsCallbackMipInterrupt {
                0.0
            } else {
                sys::Highs_getRunTime(highs)
            };
            let left = self
                .deadline
                .left()
                .map_or(f64::INFINITY, |left| left.as_secs_f64());
            sys::Highs_setDoubleOptionValue(highs, c"time_limit".as_ptr(), spent + left);
            sys::Highs_setCallback(highs, Some(poll), (&raw mut self.deadline).cast());
            sys::Highs_startCallback(highs, interrupt);
            sys::Highs_run(highs);
            sys::Highs_getIntInfoValue(highs, c"primal_solution_status".as_ptr(), &raw mut found);
            if found == sys::SOLUTION_STATUS_FEASIBLE {
                sys::Highs_getSolution(highs, values.as_mut_ptr(), none, none, none);
            }
            sys::Highs_getModelStatus(highs)
        };
        let values = (found == sys::SOLUTION_STATUS_FEASIBLE).then_some(values);
        match (status, values) {
            (sys::MODEL_STATUS_OPTIMAL, Some(values)) => Answer::Optimal(values),
            // Every column is bounded.
            (sys::MODEL_STATUS_INFEASIBLE | sys::MODEL_STATUS_UNBOUNDED_OR_INFEASIBLE, _) => {
                Answer::Infeasible
            }
            (_, values) => Answer::Stopped(values),
        }
    }
}

/// Writes a named program as LP or MPS, by the path's extension. `weights` join its goals into one.
pub fn write_model(program: &Program, weights: &[i64], path: &Path) -> Option<()> {
    let mut costs = vec![0; program.columns()];
    for (goal, &weight) in program.goals.iter().zip(weights) {
        super::scaled(&goal.terms, weight).for_each(|(var, cost)| costs[var.index()] += cost);
    }
    let single = Program {
        goals: Vec::new(),
        ..program.clone()
    };
    let clock = TimeLimit::NONE.start();
    let mut session = Session::new(&single, clock.deadline())?;
    session.set_costs(&costs);
    session.set_integral();
    let highs = session.model.as_mut_ptr();
    for (names, pass) in single
        .names
        .as_ref()?
        .iter()
        .zip([sys::Highs_passColName, sys::Highs_passRowName])
    {
        for (index, name) in names.iter().enumerate() {
            // The index keeps names unique, and LP files allow few symbols.
            let plain: String = name
                .chars()
                .take(200)
                .map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })
                .collect();
            let name = CString::new(format!("{plain}.{index}")).ok()?;
            // SAFETY: the model is live, and HiGHS copies the name.
            unsafe { pass(highs, index as c_int, name.as_ptr()) };
        }
    }
    let path = CString::new(path.as_os_str().as_encoded_bytes()).ok()?;
    // SAFETY: the model is live, and the path is a C string.
    (unsafe { sys::Highs_writeModel(highs, path.as_ptr()) } != sys::STATUS_ERROR).then_some(())
}
