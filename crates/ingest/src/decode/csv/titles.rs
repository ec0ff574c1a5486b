//! Tells the titles above a header from lines that could be data, which must not be skipped.
//!
//! The less shows that the header is one, the plainer its titles have to be.

use itertools::Itertools;

use super::candidate::{Candidate, is_value, looks_like_data};
use super::records::Quoting;
use crate::count_lines;
use crate::schema::Target;

/// More lines of text than this may be a column.
const MOST_TITLES: usize = 5;

/// The first line that may be no title. `top` ends in the header, and `rows` follow it.
pub(super) fn first_doubt<'a>(
    text: &str,
    top: &[&'a Candidate],
    rows: &[&Candidate],
    target: &Target,
) -> Option<&'a Candidate> {
    let (header, above) = top.split_last()?;
    let (is_named, typed) = (header.score(target) > 1, typed_columns(header, rows));
    let has_typed = |line: &Candidate, test: fn(&str) -> bool| {
        typed.iter().filter_map(|at| line.names().nth(*at)).any(test)
    };
    let has_word = |line: &Candidate| has_typed(line, |f| !f.is_empty() && !is_value(f));
    let fits = |line: &Candidate| line.fields.len() >= header.reach() && !has_word(line);
    let is_remark = |line| is_comment(line) && !(fits(line) && has_typed(line, is_value));
    let lines = above.iter().positions(|line| !is_remark(line)).collect_vec();
    let is_set_off = top[*lines.last()?..].windows(2).any(|pair| has_gap(text, pair[0], pair[1]));
    // A sentence with commas is one too.
    let is_phrase =
        |line: &Candidate| line.filled() == 1 || line.is_padded() && !header.is_padded();
    let are_few = lines.len() == 1 || is_set_off && lines.len() <= MOST_TITLES;
    let names = header.names().collect_vec();

    let is_title = |at: usize| {
        let (line, next) = (top[at], top[at + 1]);
        let is_alike = |other: &Candidate| other.fields.len() == line.fields.len();
        let heads_rows = at + 1 < above.len() && is_alike(next) && !has_gap(text, line, next);
        if line.names().find(|name| !name.is_empty()).is_some_and(looks_like_data)
            || heads_rows && line.known(target, &names) > 0
            || line.quoting == Quoting::Broken && count_lines(&text[line.start..line.end]) > 0
        {
            return false;
        }
        if is_phrase(line) {
            // A spreadsheet fills a title up with empty fields.
            let stands_apart = is_set_off || lines.len() == 1 && line.filled() == 1;
            let may_be_row = header.reach() > 1 && fits(line) && !stands_apart;
            return !may_be_row && (is_named || are_few && (is_set_off || !typed.is_empty()));
        }
        if fits(line) {
            return false;
        }
        let neighbours = [at.wrapping_sub(1), at + 1].into_iter().filter_map(|at| above.get(at));
        if neighbours.filter(|other| !is_phrase(other)).any(|other| is_alike(other)) {
            // Lines such as `Account;123` and `Period;May`, or a table of their own.
            return is_named && is_set_off;
        }
        let is_no_header = line.filled() < line.fields.len() || line.names().any(looks_like_data);
        is_named || !typed.is_empty() && (is_set_off || is_no_header)
    };
    lines.iter().find(|at| !is_title(**at)).map(|at| top[*at])
}

/// Whether a line is a code fence, or starts with `#` and is no row such as `#ff0000,red`.
pub(super) fn is_comment(line: &Candidate) -> bool {
    let start = line.names().next().unwrap_or_default();
    let is_remark = start.strip_prefix('#').is_some_and(|rest| {
        rest.is_empty() || rest.starts_with('#') || rest.contains([' ', ':', '='])
    });
    is_remark || start.starts_with("```")
}

/// Whether an empty row stands between two records that follow each other.
pub(super) fn has_gap(text: &str, upper: &Candidate, lower: &Candidate) -> bool {
    count_lines(&text[upper.end..lower.start]) > 1
}

/// The columns with numbers or dates under a word. They show that the header is no row.
pub(super) fn typed_columns(header: &Candidate, rows: &[&Candidate]) -> Vec<usize> {
    let is_typed = |(at, name): (usize, &str)| {
        let fields = rows.iter().filter_map(|row| row.names().nth(at)).filter(|f| !f.is_empty());
        let (values, words): (Vec<_>, Vec<_>) = fields.take(20).partition(|field| is_value(field));
        // A row of units or totals may be among them.
        !name.is_empty() && !is_value(name) && values.len() > 2 * words.len()
    };
    header.names().enumerate().positions(is_typed).collect()
}
