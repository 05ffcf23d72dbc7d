//! The frame that every report shares. maud escapes all text that goes into it.

use crate::text::{Parts, Table, printable};
use maud::{DOCTYPE, Markup, PreEscaped, html};

const STYLE: &str = include_str!("style.css");
const MOST_ROWS: usize = 2000;
/// A table this long comes after the main picture, which would otherwise be off the screen.
const LONG_TABLE: usize = 8;

pub struct Page {
    parts: Parts,
    name: Option<String>,
    /// The first is the main picture.
    sections: Vec<(&'static str, Markup)>,
}

/// A drawing, `scale` pixels to a unit.
pub fn svg(width: usize, height: usize, scale: f64, label: &str, content: Markup) -> Markup {
    html! {
        svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label=(label) viewBox={ "0 0 " (width) " " (height) }
            width=((width as f64 * scale).round()) height=((height as f64 * scale).round()) { (content) }
    }
}

/// XML has no way to write control characters or these two, not even escaped.
fn well_formed(markup: &str) -> String {
    printable(markup).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn table(table: &Table) -> Markup {
    html! {
        h2 { (table.title) }
        div.rows { table {
            @if !table.headings.is_empty() { tr { @for heading in &table.headings { th { (heading) } } } }
            @for row in table.rows.iter().take(MOST_ROWS) { tr { @for cell in row { td { (cell) } } } }
        } }
        @if table.rows.len() > MOST_ROWS { p { "The first " (MOST_ROWS) " of " (table.rows.len()) "; -o json lists all." } }
    }
}

impl Page {
    pub fn new(parts: Parts, title: &'static str, picture: Markup) -> Self {
        Self {
            parts,
            name: None,
            sections: vec![(title, picture)],
        }
    }

    pub fn named(self, name: &str) -> Self {
        Self {
            name: Some(name.to_owned()),
            ..self
        }
    }

    pub fn and(mut self, title: &'static str, section: Option<Markup>) -> Self {
        self.sections
            .extend(section.map(|section| (title, section)));
        self
    }

    pub fn html(self) -> String {
        let (short, long): (Vec<_>, Vec<_>) = self
            .parts
            .tables
            .iter()
            .partition(|table| table.rows.len() <= LONG_TABLE);
        let section = |(title, content): &(&str, Markup)| html! { h2 { (title) } (content) };
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { "warren: " (self.parts.headline) }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    h1 { (self.parts.headline) }
                    @if let Some(name) = self.name.as_ref().filter(|name| *name != "job") { p { "Job " strong { (name) } } }
                    @for each in short { (table(each)) }
                    (section(&self.sections[0]))
                    @for each in long { (table(each)) }
                    @for each in &self.sections[1..] { (section(each)) }
                }
            }
        };
        well_formed(&page.into_string())
    }

    /// The main picture, with the page's style inside it.
    pub fn picture(mut self) -> String {
        well_formed(&self.sections.swap_remove(0).1.into_string().replacen(
            '>',
            &format!("><style>{STYLE}</style>"),
            1,
        ))
    }
}
