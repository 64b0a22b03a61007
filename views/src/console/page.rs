//! What a page knows as it is made: its run, where its links lead, and the room left on it.

use std::{cell::Cell, ops::Range};

use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use crate::{
    model::{Excerpt, Run},
    words::{inert, line},
};

/// The most bytes of a page that one text takes.
pub(super) const TEXT_ROOM: usize = 40_000;

pub(super) struct Page<'a> {
    pub run: &'a Run,
    pub place: Place,
    pub query: Query,
    room: Cell<usize>,
}

/// Where a page will be read.
pub(super) enum Place {
    /// Under this address of the run.
    Served(String),
    /// In one file that holds the pages of this many changes.
    File(usize),
}

/// What a served page's address asks for.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Query {
    /// Text that a change's id or subject must hold.
    pub q: String,
    /// A tag that a change must have.
    pub only: String,
    /// The column to sort changes by.
    pub sort: usize,
    pub descending: bool,
    /// The first change, repeat or transcript entry shown, from 0.
    pub from: usize,
    pub evidence_from: usize,
    /// Whether pair evidence without a finding is left out.
    pub findings: bool,
}

impl<'a> Page<'a> {
    pub fn new(run: &'a Run, place: Place, query: Query) -> Self {
        Self { run, place, query, room: Cell::new(0) }
    }

    /// The run's address, unless the page is in a file.
    pub fn served(&self) -> Option<&str> {
        match &self.place {
            Place::Served(address) => Some(address),
            Place::File(_) => None,
        }
    }

    pub fn change_link(&self, change: usize) -> Option<String> {
        match &self.place {
            Place::Served(run) => Some(format!("{run}/changes/{change}")),
            Place::File(held) => (change < *held).then(|| format!("#change-{change}")),
        }
    }

    /// This page's address with another query, scrolled to `anchor`.
    pub fn link(&self, anchor: &str, edit: impl FnOnce(&mut Query)) -> String {
        let mut query = self.query.clone();
        edit(&mut query);
        format!("?{}#{anchor}", serde_urlencoded::to_string(query).unwrap_or_default())
    }

    /// Which of `total` items are shown, and the links to the others. A file shows them all.
    pub fn window(
        &self,
        anchor: &str,
        (total, size): (usize, usize),
        from: fn(&mut Query) -> &mut usize,
    ) -> (Range<usize>, Markup) {
        if self.served().is_none() || total <= size {
            return (0..total, Markup::default());
        }
        let start = (*from(&mut self.query.clone())).min(total - 1) / size * size;
        let end = (start + size).min(total);
        let link = |start| self.link(anchor, |query| *from(query) = start);
        let pager = html! {
            nav.pager aria-label={ "Pages of " (anchor) } {
                @if start > 0 { a href=(link(start - size)) { "Previous" } }
                span { (start + 1) " to " (end) " of " (total) }
                @if end < total { a href=(link(end)) { "Next" } }
            }
        };
        (start..end, pager)
    }

    /// Sets the bytes that the next part of the page may spend on recorded text.
    pub fn allot(&self, bytes: usize) {
        self.room.set(bytes);
    }

    pub fn room(&self) -> usize {
        self.room.get()
    }

    /// Counts markup against the room left.
    pub fn spend(&self, markup: Markup) -> Markup {
        self.room.set(self.room.get().saturating_sub(markup.0.len()));
        markup
    }

    /// A text that folds away. `whole` leads to all of it, should it be cut.
    pub fn excerpt(&self, excerpt: &Excerpt, whole: Option<&str>) -> Markup {
        html! {
            details open[excerpt.open] {
                summary { (excerpt.title) }
                (self.text(excerpt.text, excerpt.diff, whole))
            }
        }
    }

    /// As much of a text as there is room for: the start of a diff, or the end of anything else.
    pub fn text(&self, text: &str, diff: bool, whole: Option<&str>) -> Markup {
        // No text takes all that is left, so that the next gets some too.
        let room = (self.room() / 2).min(TEXT_ROOM);
        let mut length = room.min(text.len());
        // Escaping makes some texts several times longer.
        let (shown, markup) = loop {
            let shown = if diff {
                &text[..text.floor_char_boundary(length)]
            } else {
                &text[text.ceil_char_boundary(text.len() - length)..]
            };
            let markup = if diff {
                diff_lines(&inert(shown))
            } else {
                html! { (inert(shown)) }
            };
            if markup.0.len() <= room {
                break (shown, markup);
            }
            length = length * 2 / 3;
        };
        self.spend(html! {
            @if !shown.is_empty() { pre.diff[diff] tabindex="0" { (markup) } }
            @if shown.len() < text.len() {
                p.note {
                    (text.len() - shown.len()) " bytes at its "
                    (if diff { "end" } else { "start" }) " are left out. "
                    @if let Some(whole) = whole { a href=(whole) { "Read it all" } }
                }
            }
        })
    }
}

impl Run {
    /// The report's file name.
    pub(super) fn name(&self) -> String {
        line(&self.path.file_name().unwrap_or_default().to_string_lossy())
    }
}

fn diff_lines(diff: &str) -> Markup {
    let mut in_hunk = false;
    let mut class = |line: &str| {
        in_hunk = line.starts_with("@@") || (in_hunk && !line.starts_with("diff "));
        match line.as_bytes().first() {
            _ if line.starts_with("diff ") => Some("file"),
            _ if line.starts_with("index ") => Some("index"),
            _ if !in_hunk => Some("muted"),
            Some(b'@') => Some("hunk"),
            Some(b'+') => Some("added"),
            Some(b'-') => Some("removed"),
            _ => None,
        }
    };
    html! { @for line in diff.split_inclusive('\n') { span class=[class(line)] { (line) } } }
}
