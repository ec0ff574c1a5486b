//! `regexp_extract`, which DataFusion lacks.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, StringViewArray, StringViewBuilder};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};
use datafusion::functions::regex::compile_regex;

use super::Function;
use super::definition::{Call, Definition};
use super::time::counts;

/// `extract_match(text, pattern [, group])`, which is empty where nothing matches.
pub static EXTRACT_MATCH: Function =
    Function::new(|| Definition::new("extract_match", |_| Ok(DataType::Utf8View), extract).build());

fn extract(call: &Call) -> Result<ArrayRef> {
    let (texts, patterns, has_group) =
        (call.strings(0)?, call.strings(1)?, call.arguments.len() > 2);
    let groups = match has_group {
        true => counts(&call.array(2)?)?,
        false => Int64Array::from_value(0, call.rows),
    };
    let (mut found, mut last) = (StringViewBuilder::with_capacity(call.rows), None);
    for row in itertools::izip!(&texts, &patterns, &groups) {
        let (Some(text), Some(pattern), Some(group)) = row else {
            found.append_null();
            continue;
        };
        let regex = match &mut last {
            Some((known, regex)) if *known == pattern => regex,
            other => &mut other.insert((pattern, compile_regex(pattern, None)?)).1,
        };
        let most = regex.captures_len() - 1;
        let Some(group) = usize::try_from(group).ok().filter(|group| *group <= most) else {
            return exec_err!("the pattern '{pattern}' has no group {group}: name 0 to {most}");
        };
        if most == 0 || has_group && group == 0 {
            found.append_value(regex.find(text).map_or("", |whole| whole.as_str()));
            continue;
        }
        let captures = regex.captures(text);
        let part = |n| captures.as_ref().and_then(|all| all.get(n)).map_or("", |it| it.as_str());
        if !has_group && part(0) != part(1) {
            return exec_err!(
                "regexp_extract gives the whole match of '{pattern}' in DuckDB and its first \
                 group in Spark: name the group, as in regexp_extract(text, pattern, 1), or 0 for \
                 the whole"
            );
        }
        found.append_value(part(group));
    }
    Ok(Arc::new(found.finish()))
}

/// `(pattern, escape)`: the same pattern of `LIKE`, in which a backslash is the escape.
pub static WITH_BACKSLASHES: Function = Function::new(|| {
    Definition::new("with_backslashes", |_| Ok(DataType::Utf8View), with_backslashes).build()
});

fn with_backslashes(call: &Call) -> Result<ArrayRef> {
    let (patterns, escape) = (cast(&call.array(0)?, &DataType::Utf8View)?, call.text(1)?);
    let respell = |pattern: &str| {
        let (mut respelled, mut rest) = (String::new(), pattern.chars());
        while let Some(next) = rest.next() {
            match next {
                _ if escape.starts_with(next) => match rest.next() {
                    Some(escaped) => respelled.extend(['\\', escaped]),
                    None => return exec_err!("the pattern '{pattern}' ends in its escape"),
                },
                '\\' => respelled.push_str("\\\\"),
                _ => respelled.push(next),
            }
        }
        Ok(respelled)
    };
    let all = patterns.as_string_view().iter().map(|pattern| pattern.map(respell).transpose());
    Ok(Arc::new(all.collect::<Result<StringViewArray>>()?))
}
