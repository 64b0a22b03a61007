//! A run and its changes as one file that needs nothing else.

use maud::html;

use super::{
    change_page,
    layout::frame,
    page::{Page, Place, Query},
    run_page,
};
use crate::model::Run;

/// The bytes after which no further change gets a page, so that the file can still be sent.
const ROOM: usize = 20_000_000;

/// The console's pages for one run.
pub fn html_file(run: &Run) -> String {
    let total = run.header().changes.len();
    let mut page = Page::new(run, Place::File(total), Query::default());
    let (mut changes, mut bytes) = (Vec::new(), 0);
    while changes.len() < total && bytes < ROOM {
        let body = change_page::body(&page, changes.len());
        bytes += body.0.len();
        changes.push(body);
    }
    page.place = Place::File(changes.len());

    let body = html! {
        div #run {
            (run_page::body(&page))
            @if changes.len() < total {
                p.note { "This file has pages for the first " (changes.len()) " changes only." }
            }
        }
        @for (place, change) in changes.iter().enumerate() {
            div.change id={ "change-" (place) } { (change) }
        }
    };
    frame(run.overview.title.text(), &[("#run".into(), &run.name())], &body)
}
