//! The frame of every page, and the pieces that pages share.

use std::sync::LazyLock;

use base64::{Engine, engine::general_purpose::STANDARD};
use maud::{DOCTYPE, Markup, PreEscaped, Render, html};
use trial::Digest;

use crate::model::{Cell, Mark, Table, Tone};

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("script.js");

/// Allows our one script, and nothing from anywhere else.
pub(super) static POLICY: LazyLock<String> = LazyLock::new(|| {
    format!(
        "default-src 'none'; script-src 'sha256-{}'; style-src 'unsafe-inline'; img-src data:; \
         connect-src 'self'; form-action 'self'; base-uri 'none'",
        STANDARD.encode(Digest::of(SCRIPT).0)
    )
});

/// A whole page. `trail` holds the address and name of each page above it.
pub(super) fn frame(title: &str, trail: &[(String, &str)], body: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(*POLICY);
                title { (title) " · cem-trial" }
                link rel="icon" href="data:,";
                style { (PreEscaped(STYLE)) }
            }
            body {
                nav.bar aria-label="Breadcrumb" {
                    strong { "cem-trial" }
                    @for (address, name) in trail { a href=(address) { (name) } }
                }
                main { (body) }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string()
}

impl Tone {
    pub(super) fn class(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Good => "good",
            Self::Bad => "bad",
            Self::Warn => "warn",
            Self::Muted => "muted",
        }
    }
}

impl Render for Cell {
    fn render(&self) -> Markup {
        html! {
            @if self.tone == Tone::Plain { (self.text()) }
            @else { span class=(self.tone.class()) { (self.text()) } }
        }
    }
}

pub(super) fn badge(cell: &Cell) -> Markup {
    html! { span.badge.(cell.tone.class()) { (cell.text()) } }
}

pub(super) fn marks(marks: &[Mark]) -> Markup {
    html! {
        @for mark in marks {
            p.mark.(mark.label.tone.class()) { strong { (mark.label.text()) } span { (mark.text) } }
        }
    }
}

/// Lets what is too wide scroll by itself, by keyboard too, so that the page never does.
pub(super) fn scroller(name: &str, wide: &Markup) -> Markup {
    html! { div.scroll role="region" aria-label=(name) tabindex="0" { (wide) } }
}

pub(super) fn table(name: &str, table: &Table) -> Markup {
    let grid = html! {
        table.figures[table.figures] {
            thead { tr { @for heading in &table.headings { th scope="col" { (heading) } } } }
            tbody {
                @for row in &table.rows {
                    tr { th scope="row" { (row[0]) } @for cell in &row[1..] { td { (cell) } } }
                }
            }
        }
    };
    html! {
        @if !table.rows.is_empty() { (scroller(name, &grid)) }
        @if let Some(note) = &table.note { p.note { (note.text()) } }
    }
}

pub(super) fn card(title: &str, body: &Markup) -> Markup {
    html! { section.card { h2 { (title) } (body) } }
}

pub(super) fn table_card(title: &str, rows: &Table) -> Markup {
    card(title, &table(title, rows))
}

/// Large figures, each over its name.
pub(super) fn tiles<'a>(figures: impl IntoIterator<Item = (&'a str, &'a str)>) -> Markup {
    html! { dl.tiles { @for (name, figure) in figures { div { dt { (name) } dd { (figure) } } } } }
}
