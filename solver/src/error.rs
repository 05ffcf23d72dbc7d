//! Faults in the input, and warren's own.

/// Why there is no answer. A job that does not fit is an answer, not an error.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Input(#[from] warren_model::InputError),
    /// warren caught a fault of its own, as when the checker refuses its plan.
    #[error(
        "warren made an invalid answer and withheld it ({0})\n  help: this is a fault in warren; report it with these inputs"
    )]
    Unsound(String),
}

impl Error {
    /// Something that warren wrote itself could not be read back.
    pub(crate) fn unsound(error: warren_model::InputError) -> Self {
        Self::Unsound(error.problem)
    }
}
