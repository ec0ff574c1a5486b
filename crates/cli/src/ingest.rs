//! `headwater ingest`: its flags, its signals and its progress bar.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, Command, FromArgMatches};
use headwater::Headwater;
use headwater::ingest::{
    DateOrder, DecimalMark, Encoding, EpochUnit, Format, Ingest, Options, Progress,
};

use crate::failure::Failure;
use crate::progress;
use crate::signals::Interrupts;
use crate::size::parse_size;

/// Loads files or a stream into a table
#[derive(Debug, Clone, Args)]
pub struct IngestArgs {
    /// The table, as NAME or DATABASE.NAME
    table: String,

    /// The files to read, in order; - is standard input. They may be gzip or zstd
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// What the input holds [default: as the file's name says]
    #[arg(long, value_name = "FORMAT", value_parser = format())]
    input_format: Option<Format>,

    /// The encoding of text that is not Unicode, such as windows-1252
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,

    /// Write bad rows to this file and go on, instead of stopping at the first
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,

    /// Refuse a line longer than this
    #[arg(long, value_name = "SIZE", default_value = "16m", value_parser = line_size)]
    max_line_size: usize,

    /// Make the table from the input, unless it exists
    #[arg(long, help_heading = "Columns")]
    create: bool,

    /// The primary key of the table that --create makes
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "create")]
    #[arg(help_heading = "Columns")]
    primary_key: Vec<String>,

    /// The partition columns of the table that --create makes
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "create")]
    #[arg(help_heading = "Columns")]
    partition_by: Vec<String>,

    /// An option of the table that --create makes
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment, requires = "create")]
    #[arg(help_heading = "Columns")]
    table_option: Vec<(String, String)>,

    /// Drop columns that the table lacks
    #[arg(long, conflicts_with = "evolve_schema", help_heading = "Columns")]
    ignore_unknown: bool,

    /// Add columns that the table lacks, and widen types that are too narrow
    #[arg(long, help_heading = "Columns")]
    evolve_schema: bool,

    /// Derive a column from the others by a SQL expression
    #[arg(long, value_name = "NAME=EXPR", value_parser = assignment, help_heading = "Columns")]
    computed_column: Vec<(String, String)>,

    /// A rising integer in the input. A replay skips the rows that the table has
    #[arg(long, value_name = "FIELD", help_heading = "Streams")]
    offset_column: Option<String>,

    /// Keep one offset for each value of these fields, such as a Kafka partition
    #[arg(long, value_name = "FIELDS", value_delimiter = ',', requires = "offset_column")]
    #[arg(help_heading = "Streams")]
    offset_key: Vec<String>,

    /// The name under which the table keeps the offsets [default: the offset column's]
    #[arg(long, value_name = "NAME", requires = "offset_column", help_heading = "Streams")]
    source: Option<String>,

    /// How often a stream commits to a table that is not realtime
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration)]
    #[arg(help_heading = "Streams")]
    commit_interval: Duration,

    /// Take only the events of these tables, as NAME or SCHEMA.NAME
    #[arg(long, value_name = "TABLES", value_delimiter = ',', help_heading = "Debezium")]
    source_table: Vec<String>,

    /// Keep these columns, though the source has dropped them or never had them
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', help_heading = "Debezium")]
    allow_missing: Vec<String>,

    /// What separates fields: one character, or `tab` [default: as the header shows]
    #[arg(long, value_name = "CHAR", value_parser = delimiter, help_heading = "CSV")]
    delimiter: Option<u8>,

    /// How many lines stand above the header [default: as the header shows]
    #[arg(long, value_name = "COUNT", help_heading = "CSV")]
    skip_lines: Option<u64>,

    /// There is no header, and the fields are in the table's order
    #[arg(long, help_heading = "CSV")]
    no_header: bool,

    /// A text that means NULL, as an empty field does
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "CSV")]
    null_value: Vec<String>,

    /// Remove the spaces around text
    #[arg(long, help_heading = "CSV")]
    trim: bool,

    /// How to read 03/04/2024 [default: as the column's other dates show]
    #[arg(long, value_name = "ORDER", value_parser = date_order(), help_heading = "Values")]
    date_order: Option<DateOrder>,

    /// How to read 1,234 and 1.234 [default: as the other numbers show]
    #[arg(long, value_name = "MARK", value_parser = decimal_mark(), help_heading = "Values")]
    decimal_mark: Option<DecimalMark>,

    /// The unit of timestamps that are written as a count since 1970
    #[arg(long, value_name = "UNIT", value_parser = epoch_unit(), help_heading = "Values")]
    epoch_unit: Option<EpochUnit>,
}

impl IngestArgs {
    /// From the words that follow `ingest`.
    pub fn parse(words: impl IntoIterator<Item = OsString>) -> Result<Self, clap::Error> {
        let command = Command::new("ingest").no_binary_name(true).disable_help_flag(true);
        Self::from_arg_matches(&Self::augment_args(command).try_get_matches_from(words)?)
    }

    pub fn prepare(&self, db: &Headwater) -> Ingest {
        let ingest = db.ingest(&self.table).options(self.options());
        let ingest = self.files.iter().fold(ingest, Ingest::input);
        self.input_format.into_iter().fold(ingest, Ingest::format)
    }

    pub(crate) async fn run(&self, db: &Headwater, quiet: bool) -> Result<(), Failure> {
        let (started, ingest) = (Instant::now(), self.prepare(db));
        let (mut interrupts, stop) = (Interrupts::listen()?, ingest.stop_handle());
        tokio::spawn(async move {
            loop {
                interrupts.next().await;
                stop.request();
            }
        });
        let bar = progress::bytes(ingest.total_bytes());
        let outcome = ingest.run_with(|progress| match progress {
            Progress::Read(bytes) => bar.set_position(bytes),
            // A closed standard output is no reason to stop loading.
            Progress::Defined(sql) => _ = bar.suspend(|| writeln!(io::stdout(), "{sql};")),
            _ => {}
        });
        let summary = outcome.await?;
        bar.finish_and_clear();
        let seconds = started.elapsed().as_secs_f64();
        let print = || writeln!(io::stdout(), "{summary}.\nElapsed {seconds:.3} seconds.");
        if quiet { Ok(()) } else { print().map_err(Failure::Output) }
    }

    fn options(&self) -> Options {
        let (args, mut options) = (self.clone(), Options::default());
        options.max_line_size = Some(args.max_line_size);
        options.commit_interval = Some(args.commit_interval);
        macro_rules! copy {
            ($($name:ident)*) => { $(options.$name = args.$name;)* };
        }
        copy! {
            encoding rejects create primary_key partition_by table_option ignore_unknown
            evolve_schema computed_column offset_column offset_key source source_table allow_missing
            delimiter skip_lines no_header null_value trim date_order decimal_mark epoch_unit
        }
        options
    }
}

/// Takes the word for one of these values.
fn one_of<T: Copy + Send + Sync + 'static>(
    choices: Vec<(T, PossibleValue)>,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|(_, word)| word.clone())).try_map(move |given| {
        let found = choices.iter().find(|(_, word)| word.matches(&given, false));
        found.map(|(value, _)| *value).ok_or("it is not one of the choices")
    })
}

fn format() -> impl TypedValueParser<Value = Format> {
    let word = |f: &Format| PossibleValue::new(f.name).aliases(f.aliases).help(f.description);
    one_of(Format::ALL.iter().map(|format| (*format, word(format))).collect())
}

fn date_order() -> impl TypedValueParser<Value = DateOrder> {
    one_of(vec![
        (DateOrder::Dmy, PossibleValue::new("dmy").alias("day-first").help("31/01/2024")),
        (DateOrder::Mdy, PossibleValue::new("mdy").alias("month-first").help("01/31/2024")),
    ])
}

fn decimal_mark() -> impl TypedValueParser<Value = DecimalMark> {
    one_of(vec![
        (DecimalMark::Point, PossibleValue::new("point").help("1,234.5")),
        (DecimalMark::Comma, PossibleValue::new("comma").help("1.234,5")),
    ])
}

fn epoch_unit() -> impl TypedValueParser<Value = EpochUnit> {
    let units = [EpochUnit::S, EpochUnit::Ms, EpochUnit::Us, EpochUnit::Ns];
    one_of(units.into_iter().zip(["s", "ms", "us", "ns"].map(PossibleValue::new)).collect())
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() => {
            Ok((name.trim().to_owned(), value.trim().to_owned()))
        }
        _ => Err("write a name, then =, then its value"),
    }
}

fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    let known = Encoding::for_label_no_replacement(name.as_bytes());
    let other = known.filter(|known| known.name() != "UTF-8");
    other.ok_or("write an encoding other than UTF-8, such as windows-1252 or shift_jis")
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("write `tab`, or one ASCII character other than a quote or a line end"),
    }
}

fn line_size(text: &str) -> Result<usize, String> {
    let bytes = Some(parse_size(text)?).filter(|bytes| *bytes <= 1 << 29);
    bytes.ok_or_else(|| "the most is 512m".to_owned())
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let units =
        [("ms", 1), ("", 1000), ("s", 1000), ("m", 60_000), ("min", 60_000), ("h", 3_600_000)];
    let (count, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let count = count.parse::<u32>().ok().filter(|count| *count > 0);
    let unit = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit.trim()));
    let time = count.zip(unit).map(|(count, (_, millis))| Duration::from_millis(*millis) * count);
    time.ok_or("write a time such as 500ms, 10s or 5m")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(flags: &str) -> Result<Options, clap::Error> {
        let words = ["t"].into_iter().chain(flags.split(' '));
        IngestArgs::parse(words.map(Into::into)).map(|args| args.options())
    }

    #[test]
    fn flags_are_checked() {
        let args = parse("- --offset-column seq --commit-interval 250ms --delimiter tab").unwrap();
        assert_eq!(args.offset_column.as_deref(), Some("seq"));
        assert_eq!(args.commit_interval, Some(Duration::from_millis(250)));
        assert_eq!(args.delimiter, Some(b'\t'));
        assert_eq!(parse("- --offset-column seq --source shop").unwrap().source.unwrap(), "shop");
        for wrong in [
            "--create",
            "- --primary-key id",
            "- --offset-key part",
            "- --source shop",
            "- --ignore-unknown --evolve-schema",
            "- --commit-interval 0s",
            "- --max-line-size 99999999999999999g",
            "- --delimiter é",
            "- --computed-column day",
        ] {
            assert!(parse(wrong).is_err(), "{wrong}");
        }
    }
}
