//! The web console: pages made on the server, served or written to one file.

mod change_page;
mod changes;
mod file;
mod layout;
mod live;
mod page;
mod plots;
mod run_page;
mod server;
mod transcript;

pub use file::html_file;
pub use server::{Console, ProgressSource};
