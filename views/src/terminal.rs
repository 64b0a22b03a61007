//! Sets a document as text for a terminal.

use console::{Alignment, Style, Term, measure_text_width, pad_str};
use textwrap::{Options, WordSeparator, WordSplitter, WrapAlgorithm};

use crate::{
    document::{Block, Document},
    model::{Cell, Table, Tone},
};

const NARROWEST: usize = 20;
const GAP: &str = "  ";

/// Where text will be shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terminal {
    /// Without one, as in a pipe, lines are left whole for `grep`.
    pub(crate) width: Option<usize>,
    pub(crate) colour: bool,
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

    /// A table too wide for the terminal becomes a paragraph for each row.
    fn table(self, table: &Table) -> Vec<String> {
        let headings: Vec<_> = table.headings.iter().map(|h| Tone::Muted.cell(h.text())).collect();
        let rows = || [&headings].into_iter().chain(&table.rows);
        let width = |column: usize| rows().map(|row| measure_text_width(row[column].text())).max();
        let widths: Vec<usize> = (0..headings.len()).filter_map(width).collect();
        let needed = widths.iter().sum::<usize>() + GAP.len() * (widths.len() - 1);

        if self.width.is_some_and(|width| needed > width) {
            let record = |row: &Vec<Cell>| {
                let fields = headings.iter().zip(row).skip(1).filter(|(_, c)| !c.text().is_empty());
                let fields =
                    fields.map(|(name, c)| format!("{} {}", self.paint(name), self.paint(c)));
                let fields = fields.collect::<Vec<_>>().join(", ");
                [self.wrap(&self.paint(&row[0]), ""), self.wrap(&format!("{GAP}{fields}"), GAP)]
            };
            return table.rows.iter().flat_map(record).flatten().collect();
        }
        let line = |row: &Vec<Cell>| {
            let cell = |(column, cell)| {
                let side =
                    if table.aligns_right(column) { Alignment::Right } else { Alignment::Left };
                pad_str(&self.paint(cell), widths[column], side, None).into_owned()
            };
            row.iter().enumerate().map(cell).collect::<Vec<_>>().join(GAP).trim_end().to_owned()
        };
        rows().map(line).collect()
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
