//! Bad input, told as file, place, problem and remedy.

use std::fmt;

/// The result of reading something that a user wrote.
pub type Result<T> = std::result::Result<T, InputError>;

/// Input that warren cannot use.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct InputError {
    /// The file or flag that held it.
    pub file: String,
    /// A line, or a path of keys such as `resources[0].count`.
    pub place: String,
    pub problem: String,
    pub remedy: String,
}

impl InputError {
    pub fn new(problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            file: String::new(),
            place: String::new(),
            problem: problem.into(),
            remedy: remedy.into(),
        }
    }

    /// Names the file, unless one is named already.
    pub fn in_file(mut self, file: impl fmt::Display) -> Self {
        if self.file.is_empty() {
            self.file = file.to_string();
        }
        self
    }

    /// Puts `outer` in front of the place, unless the error belongs to another file.
    pub fn at(mut self, outer: impl fmt::Display) -> Self {
        if self.file.is_empty() {
            let outer = outer.to_string();
            let joined = outer.is_empty() || self.place.is_empty() || self.place.starts_with('[');
            self.place = format!("{outer}{}{}", if joined { "" } else { "." }, self.place);
        }
        self
    }

    /// Carries the remedy through serde, which keeps only a message.
    pub(crate) fn into_serde<E: serde::de::Error>(self) -> E {
        E::custom(format_args!("{}{REMEDY}{}", self.problem, self.remedy))
    }

    /// The reverse of [`Self::into_serde`], with `remedy` for serde's own messages.
    pub(crate) fn from_serde(message: &str, remedy: &str) -> Self {
        let (problem, remedy) = message.split_once(REMEDY).unwrap_or((message, remedy));
        Self::new(excerpt_of(problem, 300), remedy)
    }
}

const REMEDY: &str = "\n  help: ";

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for part in [&self.file, &self.place]
            .into_iter()
            .filter(|part| !part.is_empty())
        {
            write!(f, "{part}: ")?;
        }
        write!(f, "{}{REMEDY}{}", self.problem, self.remedy)
    }
}

/// The start of a user's text, short enough to quote.
pub(crate) fn excerpt(text: &str) -> String {
    excerpt_of(text, 60)
}

fn excerpt_of(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// Fails with a problem, given as for `format!`, and after a semicolon its remedy.
macro_rules! refuse {
    ($($problem:expr),+; $($remedy:expr),+) => {
        return Err($crate::InputError::new(format!($($problem),+), format!($($remedy),+)))
    };
}
pub(crate) use refuse;
