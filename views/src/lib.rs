//! Shows a report as text, rows or web pages.
