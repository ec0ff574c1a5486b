//! Colours SQL as it is typed. The text may be unfinished, and must come out as it went in.

/// The words that shape a statement. SQL reserves many more, such as `id`, `name` and `value`.
pub const KEYWORDS: &str = "\
    ADD ALL ALTER ANALYZE AND AS ASC BETWEEN BY CALL CASCADE CASE CAST COLUMN COPY CREATE CROSS \
    DATABASE DEFAULT DELETE DESC DESCRIBE DISTINCT DROP ELSE END EXCEPT EXISTS EXPLAIN EXTERNAL \
    FALSE FROM FULL GROUP HAVING IF IN INDEX INNER INSERT INTERSECT INTO IS JOIN KEY LEFT LIKE \
    LIMIT LOCATION MATCHED MERGE NOT NULL OF OFFSET ON OR ORDER OUTER OVER OVERWRITE PARTITION \
    PARTITIONED PRIMARY RENAME RIGHT SELECT SET SHOW STORED TABLE TABLES TBLPROPERTIES THEN \
    TIMESTAMP TO TRUE TRUNCATE UNION UNSET UPDATE USE USING VALUES VERSION VIEW WHEN WHERE WITH";

const KEYWORD: &str = "1;34";
const STRING: &str = "32";
const NUMBER: &str = "36";
const COMMENT: &str = "2";

pub fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

pub fn is_keyword(word: &str) -> bool {
    KEYWORDS.split(' ').any(|keyword| keyword.eq_ignore_ascii_case(word))
}

pub fn highlight(mut rest: &str) -> String {
    let mut shown = String::with_capacity(rest.len());
    while let Some(first) = rest.chars().next() {
        let through = |skip: usize, end: &str| {
            rest[skip..].find(end).map_or(rest.len(), |at| skip + at + end.len())
        };
        let (length, colour) = match first {
            '\'' => (through(1, "'"), Some(STRING)),
            '"' | '`' => (through(1, &rest[..1]), None),
            _ if rest.starts_with("--") => (through(2, "\n"), Some(COMMENT)),
            _ if rest.starts_with("/*") => (through(2, "*/"), Some(COMMENT)),
            _ if is_word(first) => {
                let word = &rest[..rest.find(|c| !is_word(c)).unwrap_or(rest.len())];
                let number = first.is_ascii_digit().then_some(NUMBER);
                (word.len(), number.or(is_keyword(word).then_some(KEYWORD)))
            }
            _ => (first.len_utf8(), None),
        };
        let (piece, after) = rest.split_at(length);
        match colour {
            Some(colour) => shown.extend(["\x1b[", colour, "m", piece, "\x1b[0m"]),
            None => shown.push_str(piece),
        }
        rest = after;
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keywords_are_coloured_only_in_code() {
        assert_eq!(
            highlight("select id, 'from' -- on"),
            "\x1b[1;34mselect\x1b[0m id, \x1b[32m'from'\x1b[0m \x1b[2m-- on\x1b[0m"
        );
    }

    #[test]
    fn every_prefix_keeps_its_text() {
        let sql = "SELECT \"é\", 'it''s' /* ü */ FROM t$files -- x\n WHERE a != 1.5e3;";
        for (end, _) in sql.char_indices() {
            let strip = |text: String, colour| text.replace(&format!("\x1b[{colour}m"), "");
            let colours = [KEYWORD, STRING, NUMBER, COMMENT, "0"];
            assert_eq!(colours.into_iter().fold(highlight(&sql[..end]), strip), sql[..end]);
        }
    }
}
