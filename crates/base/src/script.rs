//! Finds where statements end, in text that arrives piece by piece. It looks at each byte once.

use std::io;

/// Longer than any statement that is typed or generated in earnest.
const MAX_STATEMENT_BYTES: usize = 256 << 20;

#[derive(Debug, Default, Clone, PartialEq)]
enum State {
    #[default]
    Code,
    /// Until this delimiter. With `escapes`, as in `E'…'`, a backslash hides the next byte.
    Quoted {
        until: Vec<u8>,
        escapes: bool,
    },
    LineComment,
    BlockComment {
        depth: usize,
    },
}

/// Takes text, and gives its statements.
#[derive(Debug, Default)]
pub struct Splitter {
    text: Vec<u8>,
    /// Where the present statement starts, and how far it has been scanned.
    start: usize,
    scanned: usize,
    state: State,
    /// Whether it has anything but white space and comments, and how many bytes come before that.
    has_code: bool,
    before_code: usize,
    /// How many lines have ended before it.
    lines_ended: usize,
    last: Lines,
    /// Where in `text` the code of the last statement starts.
    last_code: usize,
}

/// Where in the input a statement's text starts, and where its code does, after any comments.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
#[expect(missing_docs, reason = "both are named above")]
pub struct Lines {
    pub text: usize,
    pub code: usize,
}

/// One statement of a script.
#[derive(Debug)]
pub struct Statement {
    /// With the comments before it, and its semicolon.
    pub text: String,
    /// In upper case.
    pub first_word: String,
}

/// The statements of a whole script.
pub fn split_script(script: &str) -> io::Result<Vec<Statement>> {
    let (mut splitter, mut statements) = (Splitter::default(), Vec::new());
    splitter.push(script.as_bytes());
    loop {
        let Some(text) = splitter.next_statement(true)? else { return Ok(statements) };
        let code = script.as_bytes().get(splitter.last_code..).unwrap_or_default();
        let word = code.iter().take_while(|byte| byte.is_ascii_alphabetic());
        let first_word = word.map(|byte| char::from(byte.to_ascii_uppercase())).collect();
        statements.push(Statement { text, first_word });
    }
}

impl Splitter {
    /// Adds the next piece of text.
    pub fn push(&mut self, bytes: &[u8]) {
        self.text.drain(..self.start);
        self.scanned -= std::mem::take(&mut self.start);
        self.text.extend_from_slice(bytes);
    }

    /// Those of the last statement that it gave.
    pub fn lines(&self) -> Lines {
        self.last
    }

    /// Whether a statement has begun but not ended.
    pub fn is_unfinished(&self) -> bool {
        self.has_code || matches!(self.state, State::BlockComment { .. })
    }

    /// The next whole statement. Once the input `has_ended`, the last one needs no semicolon.
    pub fn next_statement(&mut self, has_ended: bool) -> io::Result<Option<String>> {
        while self.scanned < self.text.len() {
            if self.state == State::Code && self.text[self.scanned] == b';' {
                self.scanned += 1;
                match self.take()? {
                    Some(statement) => return Ok(Some(statement)),
                    None => continue,
                }
            }
            let Some(length) = self.step(has_ended) else { break };
            self.scanned = self.text.len().min(self.scanned + length);
        }
        if self.text.len() - self.start > MAX_STATEMENT_BYTES {
            return Err(io::Error::other(
                "a statement is longer than 256 MiB: load its rows from a file",
            ));
        }
        self.has_code |= has_ended && self.start < self.scanned && self.is_unfinished();
        if has_ended { self.take() } else { Ok(None) }
    }

    fn take(&mut self) -> io::Result<Option<String>> {
        self.last_code = self.start + self.before_code;
        let text = &self.text[std::mem::replace(&mut self.start, self.scanned)..self.scanned];
        let text = str::from_utf8(text)
            .map_err(|_| io::Error::other("it is not Unicode: save it as UTF-8"))?;
        let line_at = |at: usize| {
            1 + self.lines_ended + text.bytes().take(at).filter(|byte| *byte == b'\n').count()
        };
        self.last = Lines {
            text: line_at(text.len() - text.trim_start().len()),
            code: line_at(self.before_code),
        };
        self.lines_ended = line_at(text.len()) - 1;
        Ok(std::mem::take(&mut self.has_code).then(|| text.trim().to_owned()))
    }

    /// Moves past one piece of text and returns its length, or `None` if that depends on what is
    /// still to come.
    fn step(&mut self, has_ended: bool) -> Option<usize> {
        let (before, rest) = self.text[self.start..].split_at(self.scanned - self.start);
        let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
        let quoted = |until: &[u8], escapes| State::Quoted { until: until.to_vec(), escapes };
        let (state, length) = match (&self.state, rest) {
            (_, [b'-' | b'/' | b'*' | b'\\']) if !has_ended => return None,
            (State::Code, [b'-', b'-', ..]) => (State::LineComment, 2),
            (State::Code, [b'/', b'*', ..]) => (State::BlockComment { depth: 1 }, 2),
            (State::Code, [first, after @ ..]) => {
                if !self.has_code {
                    (self.has_code, self.before_code) =
                        (!first.is_ascii_whitespace(), before.len());
                }
                let after_e = matches!(before, [earlier @ .., b'e' | b'E'] if !earlier.last().is_some_and(is_word));
                match first {
                    b'\'' | b'"' | b'`' => (quoted(&[*first], *first == b'\'' && after_e), 1),
                    b'$' if !before.last().is_some_and(is_word) => {
                        match after.iter().take(64).position(|b| !is_word(b)) {
                            Some(tag) if after[tag] == b'$' => {
                                (quoted(&rest[..tag + 2], false), tag + 2)
                            }
                            None if !has_ended && after.len() < 64 => return None,
                            _ => return Some(1),
                        }
                    }
                    _ => return Some(1),
                }
            }
            (State::Quoted { escapes: true, .. }, [b'\\', ..] | [b'\'', b'\'', ..]) => {
                return Some(2);
            }
            (State::Quoted { until, .. }, _) if rest.starts_with(until) => {
                (State::Code, until.len())
            }
            (State::Quoted { until, .. }, _) if until.starts_with(rest) && !has_ended => {
                return None;
            }
            (State::LineComment, [b'\n', ..]) => (State::Code, 1),
            (State::BlockComment { depth }, [b'/', b'*', ..]) => {
                (State::BlockComment { depth: depth + 1 }, 2)
            }
            (State::BlockComment { depth: 1 }, [b'*', b'/', ..]) => (State::Code, 2),
            (State::BlockComment { depth }, [b'*', b'/', ..]) => {
                (State::BlockComment { depth: depth - 1 }, 2)
            }
            _ => return Some(1),
        };
        self.state = state;
        Some(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_end_at_the_same_places_however_the_text_is_cut() {
        let script = "SELECT ';', \"a;b\" -- no; end\n FROM t$files;; /* a; /* b; */ c; */\n\
                      SELECT E'\\';', $x$ ; $x$, 'é''; ', 1-2;\n-- last;\nSELECT $1";
        let expected = [
            "SELECT ';', \"a;b\" -- no; end\n FROM t$files;",
            "/* a; /* b; */ c; */\nSELECT E'\\';', $x$ ; $x$, 'é''; ', 1-2;",
            "-- last;\nSELECT $1",
        ];
        for size in 1..script.len() {
            let (mut splitter, mut found) = (Splitter::default(), Vec::new());
            for piece in script.as_bytes().chunks(size).chain([&[][..]]) {
                splitter.push(piece);
                found.extend(std::iter::from_fn(|| {
                    splitter.next_statement(piece.is_empty()).unwrap()
                }));
            }
            assert_eq!(found, expected, "in pieces of {size}");
        }
    }
}
