//! An agent's transcript, read as a conversation.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
};

use flate2::read::GzDecoder;
use maud::{Markup, html};
use serde_json::Value;
use trial::Digest;

use super::page::{Page, TEXT_ROOM};
use crate::model::{Cell, Run, transcripts_of};

/// The most that a transcript holds.
const LIMIT: u64 = 64 << 20;

/// The bytes that a transcript is given on its own page, and in a file.
const PAGE_ROOM: usize = 600_000;
const ROOM_IN_FILE: usize = 140_000;

impl Run {
    pub(super) fn transcript(&self, digest: Digest) -> io::Result<impl BufRead + use<>> {
        let file = File::open(transcripts_of(&self.path).join(format!("{digest}.gz")))?;
        Ok(BufReader::new(GzDecoder::new(file).take(LIMIT)))
    }
}

/// The entries from the line that the query names, for as long as the page has room.
pub(super) fn entries(page: &Page, digest: Digest) -> Markup {
    let whole = page.served().map(|run| format!("{run}/transcripts/{digest}/text"));
    page.allot(if whole.is_some() { PAGE_ROOM } else { ROOM_IN_FILE });
    let mut shown = Vec::new();
    let read = page.run.transcript(digest).and_then(|transcript| {
        for (number, line) in transcript.split(b'\n').enumerate().skip(page.query.from) {
            if page.room() < 2 * TEXT_ROOM {
                return Ok(Some(number));
            }
            for (speaker, text) in read_line(&String::from_utf8_lossy(&line?)) {
                let text = page.text(&text, false, whole.as_deref());
                shown.push((page.spend(html! { dt { (Cell::from(speaker)) } }), text));
            }
        }
        Ok(None)
    });
    html! {
        dl.transcript { @for (speaker, text) in shown { (speaker) dd { (text) } } }
        @match read {
            Ok(None) => {}
            Ok(Some(next)) if whole.is_some() => a.more href={ "?from=" (next) } { "Read on" },
            Ok(Some(_)) => p.note { "The rest is left out." },
            Err(error) => p.note.warn {
                "The transcript can't be read from " (page.run.name()) ".transcripts: " (error)
            },
        }
        @if let Some(whole) = &whole { a.more href=(whole) { "Every event, as it was recorded" } }
    }
}

/// Who says what in one line of codex's or Claude Code's output. Any other line stands as it is.
fn read_line(line: &str) -> Vec<(String, String)> {
    let event: Value = serde_json::from_str(line).unwrap_or_default();
    let said = match event["type"].as_str().unwrap_or("output") {
        _ if is_bookkeeping(&event) => Vec::new(),
        "item.completed" => codex_item(&event["item"]),
        role @ ("assistant" | "user") => match &event["message"]["content"] {
            Value::Array(parts) => parts.iter().map(|part| claude_part(role, part)).collect(),
            content => vec![(role.into(), words(content))],
        },
        other => vec![(other.into(), line.into())],
    };
    said.into_iter().filter(|(_, text)| !text.trim().is_empty()).collect()
}

/// Whether an event only repeats another, or marks a step. Those would bury the conversation.
fn is_bookkeeping(event: &Value) -> bool {
    match event["type"].as_str().unwrap_or_default() {
        "item.started" | "item.updated" | "thread.started" | "turn.started" | "turn.completed" => {
            true
        }
        "system" => matches!(event["subtype"].as_str(), Some("init" | "status" | "ui_invalidate")),
        "result" => event["is_error"] == false,
        _ => false,
    }
}

fn codex_item(item: &Value) -> Vec<(String, String)> {
    match item["type"].as_str().unwrap_or("item") {
        "agent_message" => vec![("assistant".into(), words(&item["text"]))],
        "reasoning" => vec![("reasoning".into(), words(&item["text"]))],
        "command_execution" => vec![
            ("command".into(), words(&item["command"])),
            (format!("exit {}", item["exit_code"]), words(&item["aggregated_output"])),
        ],
        other => vec![(other.into(), words(item))],
    }
}

fn claude_part(role: &str, part: &Value) -> (String, String) {
    match part["type"].as_str().unwrap_or(role) {
        "text" => (role.into(), words(&part["text"])),
        "thinking" => ("reasoning".into(), words(&part["thinking"])),
        "tool_use" => (words(&part["name"]), words(&part["input"])),
        "tool_result" => ("result".into(), words(&part["content"])),
        other => (other.into(), words(part)),
    }
}

fn words(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => format!("{other:#}"),
    }
}
