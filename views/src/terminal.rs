//! Sets a document as text for a terminal.

use console::{Alignment, Style, Term, measure_text_width, pad_str};
use textwrap::{Options, WordSeparator, WordSplitter, WrapAlgorithm};

use crate::{
    document::{Block, Document},
    model::{Cell, Table, Tone},
};

/// The width of tables where there is no terminal.
const PAGE: usize = 100;
const NARROWEST: usize = 20;
const GAP: &str = "  ";

/// Where text will be shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terminal {
    /// Without one, as in a pipe, lines are left whole for `grep`.
    pub width: Option<usize>,
    pub colour: bool,
}

impl Terminal {
    pub fn stdout() -> Self {
        Self::detect(&Term::stdout(), console::colors_enabled())
    }

    pub fn stderr() -> Self {
        Self::detect(&Term::stderr(), console::colors_enabled_stderr())
    }

    fn detect(term: &Term, colour: bool) -> Self {
        let columns =
            std::env::var("COLUMNS").ok().and_then(|columns| columns.parse::<usize>().ok());
        let width = columns.or(term.size_checked().map(|(_, columns)| columns.into()));
        Self { width: width.map(|width| width.max(NARROWEST)), colour }
    }

    pub fn render(self, document: &Document) -> String {
        let paragraph = |blocks: &Vec<Block>| -> String {
            blocks.iter().flat_map(|block| self.block(block)).map(|line| line + "\n").collect()
        };
        document.0.iter().map(paragraph).collect::<Vec<_>>().join("\n")
    }

    fn block(self, block: &Block) -> Vec<String> {
        match block {
            Block::Lead(lead, rest) => {
                let lead = self.style(lead.tone).bold().apply_to(lead.text());
                self.wrap(&format!("{lead}{GAP}{}", self.paint(rest)), "")
            }
            Block::Line(line) => self.wrap(&self.paint(line), ""),
            Block::Item(item) => self.wrap(&format!("{GAP}{}", self.paint(item)), "    "),
            Block::Table(table) => self.table(table),
            // The bar keeps a text from passing for the view's own lines.
            Block::Verbatim(text) => {
                text.lines().flat_map(|line| self.wrap(&format!("  | {line}"), "  | ")).collect()
            }
        }
    }

    /// Columns that don't fit go on in another table below, beside the first column again.
    fn table(self, table: &Table) -> Vec<String> {
        let headings: Vec<_> = table.headings.iter().map(|h| Tone::Muted.cell(h.text())).collect();
        let rows = || [&headings].into_iter().chain(&table.rows);
        let width = |column: usize| rows().map(|row| measure_text_width(row[column].text())).max();
        let widths: Vec<usize> = (0..headings.len()).filter_map(width).collect();

        let mut parts = vec![vec![0]];
        let mut used = widths[0];
        for (column, width) in widths.iter().enumerate().skip(1) {
            if used + GAP.len() + width > self.width.unwrap_or(PAGE) && column > 1 {
                parts.push(vec![0]);
                used = widths[0];
            }
            used += GAP.len() + width;
            parts.last_mut().expect("there is a first part").push(column);
        }

        let line = |row: &[Cell], columns: &[usize]| {
            let cell = |&column: &usize| {
                let side =
                    if table.aligns_right(column) { Alignment::Right } else { Alignment::Left };
                pad_str(&self.paint(&row[column]), widths[column], side, None).into_owned()
            };
            self.wrap(&columns.iter().map(cell).collect::<Vec<_>>().join(GAP), GAP)
        };
        let part = |columns: &Vec<usize>| {
            let says_something =
                |row: &&Vec<Cell>| columns[1..].iter().any(|&c| !row[c].text().is_empty());
            rows().filter(says_something).flat_map(|row| line(row, columns)).collect::<Vec<_>>()
        };
        parts.iter().map(part).collect::<Vec<_>>().join(&String::new())
    }

    fn wrap(self, line: &str, indent: &str) -> Vec<String> {
        let line = line.trim_end();
        let Some(width) = self.width else { return vec![line.to_owned()] };
        let options = Options::new(width)
            .subsequent_indent(indent)
            .word_separator(WordSeparator::AsciiSpace)
            .word_splitter(WordSplitter::NoHyphenation)
            .wrap_algorithm(WrapAlgorithm::FirstFit);
        textwrap::wrap(line, options).into_iter().map(String::from).collect()
    }

    fn paint(self, cell: &Cell) -> String {
        if cell.text().is_empty() {
            return String::new();
        }
        self.style(cell.tone).apply_to(cell.text()).to_string()
    }

    fn style(self, tone: Tone) -> Style {
        let style = Style::new().force_styling(self.colour);
        match tone {
            Tone::Plain => style,
            Tone::Good => style.green(),
            Tone::Bad => style.red(),
            Tone::Warn => style.yellow(),
            Tone::Muted => style.dim(),
        }
    }
}
