//! Sets a document as Markdown, for a pull request.

use crate::{
    document::{Block, Document},
    model::{Cell, Table},
};

impl Document {
    pub fn markdown(&self) -> String {
        let mut text = String::new();
        let mut in_list = false;
        for (place, block) in self.0.iter().flatten().enumerate() {
            let is_item = matches!(block, Block::Item(_));
            if place > 0 && !(in_list && is_item) {
                text.push('\n');
            }
            in_list = is_item;
            let lines = match block {
                Block::Lead(title, rest) if place == 0 => {
                    format!("### {}\n\n{}", escape(title), escape(rest))
                }
                Block::Lead(lead, rest) => format!("**{}** {}", escape(lead), escape(rest)),
                Block::Line(line) => escape(line),
                Block::Item(item) => format!("- {}", escape(item)),
                Block::Table(rows) => table(rows),
                Block::Verbatim(code) => {
                    let longest = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
                    let fence = "`".repeat(longest.max(2) + 1);
                    format!("{fence}text\n{code}\n{fence}")
                }
            };
            text.extend([lines.trim_end(), "\n"]);
        }
        text
    }
}

fn table(table: &Table) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let row = |cells: &Vec<Cell>| line(cells.iter().map(escape).collect());
    let rule = |column| String::from(if table.aligns_right(column) { "--:" } else { ":--" });
    let head = [row(&table.headings), line((0..table.headings.len()).map(rule).collect())];
    head.into_iter().chain(table.rows.iter().map(row)).collect()
}

/// Keeps text from becoming markup, a link or a mention.
fn escape(cell: &Cell) -> String {
    let mut text = String::new();
    for c in cell.text().trim().chars() {
        if "\\`*_~[]<>|&$".contains(c) {
            text.push('\\');
        }
        text.push(c);
        // A backslash doesn't stop a forge from notifying `@name` or linking `#1`.
        if c == '@' || c == '#' {
            text.push_str("&#8288;");
        }
    }
    text.replace("://", ":&#8288;//").replace("www.", "www&#8288;.")
}
