//! Cuts the YAML of a large Kubernetes List at its items, so that they can be parsed side by side.

/// Shorter texts are parsed before the threads have started.
const PIECE_BYTES: usize = 1 << 16;

/// A List as `kubectl` prints it.
pub(super) struct List<'a> {
    /// The document with no items.
    pub frame: String,
    /// Each is a sequence of some of them.
    pub pieces: Vec<&'a str>,
}

impl<'a> List<'a> {
    pub fn of(text: &'a str) -> Option<Self> {
        (text.len() > 2 * PIECE_BYTES).then_some(())?;
        let (mut lines, mut at) = (text.split_inclusive('\n'), 0);
        let key = lines.by_ref().find(|line| {
            at += line.len();
            line.trim_end() == "items:"
        })?;
        let (before, mut first, mut pieces) = (&text[..at - key.len()], at, Vec::new());
        for line in
            lines.take_while(|line| line.starts_with([' ', '\r', '\n']) || line.starts_with("- "))
        {
            if line.starts_with('-') && at - first >= PIECE_BYTES {
                pieces.push(&text[first..at]);
                first = at;
            }
            at += line.len();
        }
        pieces.push(&text[first..at]);
        Some(Self {
            frame: format!("{before}items: []\n{}", &text[at..]),
            pieces,
        })
    }
}
