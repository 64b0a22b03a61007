//! Text with a tone, alone or in a table.

use crate::words;

/// How some text should stand out. Its words always say as much.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Good,
    Bad,
    Warn,
    Muted,
}

/// One line of text, free of control characters.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cell {
    text: String,
    pub tone: Tone,
}

impl Cell {
    pub fn text(&self) -> &str {
        &self.text
    }
}

impl Tone {
    /// The tone of a gain, a loss or a tie.
    pub fn of_delta(delta: f64) -> Self {
        match delta {
            0.0 => Self::Plain,
            ..0.0 => Self::Bad,
            _ => Self::Good,
        }
    }

    pub fn cell(self, text: impl AsRef<str>) -> Cell {
        Cell { text: words::line(text.as_ref()), tone: self }
    }
}

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Self {
        Tone::Plain.cell(text)
    }
}

/// A table whose first column names its rows.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub headings: Vec<Cell>,
    pub rows: Vec<Vec<Cell>>,
    /// Whether the other columns hold figures, which align right.
    pub figures: bool,
    /// What the columns mean.
    pub note: Option<Cell>,
}

impl Table {
    /// From rows of headings and cells. The first row's headings stand.
    pub fn of<'a>(rows: impl IntoIterator<Item = Vec<(&'a str, Cell)>>) -> Self {
        let mut table = Self::default();
        for row in rows {
            let (headings, cells): (Vec<_>, _) = row.into_iter().unzip();
            if table.rows.is_empty() {
                table.headings = headings.into_iter().map(Cell::from).collect();
            }
            table.rows.push(cells);
        }
        table
    }

    pub fn with_figures(self) -> Self {
        Self { figures: true, ..self }
    }

    pub fn with_note(self, note: impl AsRef<str>) -> Self {
        Self { note: Some(Tone::Muted.cell(note)), ..self }
    }

    pub fn aligns_right(&self, column: usize) -> bool {
        self.figures && column > 0
    }
}
