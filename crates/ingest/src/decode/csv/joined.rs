//! Finds where files were joined whose headers differ, as by `cat january.csv february.csv`.

use std::ops::Range;

use itertools::Itertools;
use memchr::{memchr2, memchr3};

use super::candidate::{Candidate, Header, looks_like_data, name};
use super::records::Records;
use crate::schema::Target;
use crate::{Problem, find_name};

/// A line that names the columns otherwise than the header before it.
pub struct LaterHeader {
    pub span: Range<usize>,
    /// Its `line` is not set. It is a problem if the line could as well be a row.
    pub header: Result<Header, Problem>,
}

/// The first such line in `text`, from the record at `start` on.
pub fn find(text: &str, start: usize, header: &Header, target: &Target) -> Option<LaterHeader> {
    let (bytes, dialect) = (text.as_bytes(), header.dialect);
    let names = header.names.iter().chain(target.columns.iter().map(|column| &column.name));
    let known_ends = names.clone().filter_map(|name| ends(name)).collect_vec();
    let is_known = |field: &str| {
        ends(name(field)).is_some_and(|ends| known_ends.contains(&ends))
            && names.clone().any(|known| find_name(name(field), [known]).is_some())
    };
    let field_at = |at: usize| {
        let length = memchr3(dialect.delimiter, b'\n', b'\r', &bytes[at..]);
        &text[at..at + length.unwrap_or(0)]
    };
    // Every line passes here on one thread, so only its first two fields get a look.
    let may_be_header = |at: usize| {
        if bytes[at].is_ascii_digit() {
            return false;
        }
        let first = field_at(at);
        let end = at + first.len();
        is_known(first) || bytes[end] == dialect.delimiter && is_known(field_at(end + 1))
    };

    let (mut record_start, mut at) = (start, start);
    while at < bytes.len() {
        if may_be_header(at) {
            let open = dialect.open_record(&text[..at], record_start);
            let mut records = Records::new(text, open.unwrap_or(at), dialect);
            let record = records.next()?;
            if open.is_none() && !record.fields.iter().map(|field| name(field)).eq(&header.names) {
                let line = Candidate::new(&record, dialect.delimiter);
                if let Some(header) = classify(&line, header, target) {
                    return Some(LaterHeader { span: record.span, header });
                }
            }
            (record_start, at) = (record.span.end, record.span.end);
        }
        at += memchr2(b'\n', b'\r', &bytes[at..])? + 1;
    }
    None
}

/// The first and last bytes of a name, which are cheap to compare.
fn ends(name: &str) -> Option<[u8; 2]> {
    Some([name.bytes().next()?, name.bytes().next_back()?].map(|byte| byte.to_ascii_lowercase()))
}

/// `None` if the line is a row.
fn classify(line: &Candidate, header: &Header, target: &Target) -> Option<Result<Header, Problem>> {
    let old = header.names.iter().filter(|name| !name.is_empty()).collect_vec();
    let new = line.names().filter(|name| !name.is_empty()).collect_vec();
    let has_all = old.iter().all(|name| find_name(name, &new).is_some());
    let known = line.known(target, &header.names);
    let is_like_header = has_all || known > 1 && known * 2 > new.len();
    if !is_like_header || !new.iter().all_unique() || new.iter().any(|name| looks_like_data(name)) {
        return None;
    }
    let mismatches = |(column, field): (&String, &str)| {
        let column = target.position(column).map(|at| &target.columns[at]);
        !field.is_empty() && column.is_some_and(|column| !column.value_type.arrow.is_string())
    };
    let is_no_row = line.reach() > header.names.len()
        || line.fields.len() < header.least_width()
        || line.fields[0].starts_with('\u{feff}')
        || header.names.iter().zip(line.names()).any(mismatches);
    if is_no_row {
        return Some(Ok(Header { dialect: header.dialect, ..line.header(0) }));
    }
    (old.len() > 1 && target.options.skip_lines.is_none()).then(|| {
        Err(Problem::of_row(
            "this line has names of columns, but not as the header has them, so it may be a row or \
             the header of a file that was joined on. Read such files one by one. \
             If it is a row, pass --skip-lines with the number of lines above the first header",
        ))
    })
}
