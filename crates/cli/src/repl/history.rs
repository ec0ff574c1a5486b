//! What was typed, kept in a file that several shells may share.

use std::env;
use std::path::PathBuf;

use rustyline::history::FileHistory;

use super::helper::Helper;

pub type Editor = rustyline::Editor<Helper, FileHistory>;

pub const MAX_ENTRIES: usize = 5000;

pub struct History {
    file: Option<PathBuf>,
}

impl History {
    /// From `HEADWATER_HISTORY`, or else `~/.headwater_history`. An empty name keeps no file.
    pub fn load(editor: &mut Editor) -> Self {
        let usual = || Some(env::home_dir()?.join(".headwater_history"));
        let file = env::var_os("HEADWATER_HISTORY").map(PathBuf::from).or_else(usual);
        let mut history = Self { file: file.filter(|file| !file.as_os_str().is_empty()) };
        history.with_file(|file| if file.exists() { editor.load_history(file) } else { Ok(()) });
        history
    }

    /// Saves at once, so that nothing is lost however the shell ends.
    pub fn add(&mut self, editor: &mut Editor, input: &str) {
        if editor.add_history_entry(input.trim()).unwrap_or(false) {
            self.with_file(|file| editor.append_history(file));
        }
    }

    /// A file that fails is reported once, and then left alone.
    fn with_file(&mut self, action: impl FnOnce(&PathBuf) -> rustyline::Result<()>) {
        if let Some(file) = &self.file
            && let Err(cause) = action(file)
        {
            eprintln!("The history is not kept: {}: {cause}", file.display());
            self.file = None;
        }
    }
}
