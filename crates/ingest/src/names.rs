//! Names as people write them, and as columns have them.

use itertools::Itertools;

/// With its number, the name of a column that a header does not name.
const UNNAMED: &str = "unnamed_";

/// The position of the one name that `wanted` means: the same; or else the same but for case and
/// surrounding spaces; or else the same words, as `Order Id` is to `order_id`.
pub fn find_name<Names>(wanted: &str, names: Names) -> Option<usize>
where
    Names: IntoIterator<Item: AsRef<str>> + Clone,
{
    fn folded(name: &str) -> impl Iterator<Item = char> {
        name.trim().chars().flat_map(char::to_lowercase)
    }
    fn joined(name: &str) -> impl Iterator<Item = char> {
        let is_gap = |c: &char| c.is_whitespace() || matches!(c, '_' | '-');
        // A leading underscore is part of the name: `_id` is not `id`.
        folded(name).take(1).chain(folded(name).skip(1).filter(move |c| !is_gap(c)))
    }
    let only = |same: &dyn Fn(&str) -> bool| {
        names.clone().into_iter().positions(|name| same(name.as_ref())).exactly_one().ok()
    };
    only(&|name| name == wanted)
        .or_else(|| only(&|name| folded(name).eq(folded(wanted))))
        .or_else(|| only(&|name| joined(name).eq(joined(wanted))))
}

/// The name of the column at this position, if its header gives none.
pub fn unnamed(position: usize) -> String {
    format!("{UNNAMED}{}", position + 1)
}

pub fn is_unnamed(name: &str) -> bool {
    name.strip_prefix(UNNAMED).is_some_and(|number| number.parse::<usize>().is_ok())
}

/// The name of a new column, such that SQL needs no quotes for it: `Order Id` gives `order_id`.
pub fn column_name(field: &str) -> String {
    field.split_whitespace().join("_").to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::find_name;

    #[test]
    fn a_name_matches_the_closest_column_if_there_is_only_one() {
        let names = ["id", "ID", "_id", "user_name", "Day"];
        for (wanted, position) in [
            ("ID", Some(1)),
            ("Id", None),
            (" day ", Some(4)),
            ("userName", Some(3)),
            ("_day", None),
        ] {
            assert_eq!(find_name(wanted, names), position, "{wanted}");
        }
    }
}
