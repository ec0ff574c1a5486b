//! Sets of values against the plain sets that they stand for.

use arrow::array::Int64Array;
use headwater_spec::{ColumnStats, Datum, TypeKind};
use proptest::prelude::*;

use super::{Cut, Part, ValueSet};

fn value_set() -> impl Strategy<Value = ValueSet> {
    let cut = || {
        prop_oneof![
            1 => Just(Cut::Bottom),
            1 => Just(Cut::Top),
            20 => (0..40_i64).prop_map(|n| Cut::below(Datum::Int(n))),
            20 => (0..40_i64).prop_map(|n| Cut::above(Datum::Int(n))),
        ]
    };
    let ranges = prop::collection::vec((cut(), cut()).prop_map(|(start, end)| start..end), 0..4);
    let points = prop::collection::vec((0..40_i64).prop_map(Datum::Int), 0..14);
    (ranges, any::<bool>(), points).prop_map(|(ranges, has_null, points)| {
        ValueSet::union([ValueSet::new(ranges, has_null), ValueSet::equal_to(points)])
    })
}

proptest! {
    #![proptest_config(headwater_noise::seeded(256))]

    #[test]
    fn set_operations_follow_membership(a in value_set(), b in value_set()) {
        let (both, either) = (ValueSet::intersection([a.clone(), b.clone()]), ValueSet::union([a.clone(), b.clone()]));
        for value in (-1..41).map(Datum::Int).chain([Datum::Null]) {
            prop_assert_eq!(both.contains(&value), a.contains(&value) && b.contains(&value));
            prop_assert_eq!(either.contains(&value), a.contains(&value) || b.contains(&value));
            prop_assert_eq!(a.complement().contains(&value), !value.is_null() && !a.contains(&value));
        }
    }

    #[test]
    fn masks_are_exact_and_statistics_lose_no_match(
        set in value_set(),
        column in prop::collection::vec(prop::option::of(0..40_i64), 0..6),
    ) {
        let column = Int64Array::from(column);
        let values = Datum::all(&column).unwrap();
        let members: Vec<_> = values.iter().map(|value| set.contains(value)).collect();
        prop_assert_eq!(&set.mask(&column, &TypeKind::BigInt).unwrap().iter().collect::<Vec<_>>(), &members);
        prop_assert!(set.may_match(&ColumnStats::of(values.iter()), values.len() as i64) || !members.contains(&true));
    }

    #[test]
    fn neighbouring_parts_share_out_all_row_groups(cut in 0..=1000_u32, groups in 0..50_usize) {
        let (first, second) = (Part { start: 0, end: cut }.of(groups), Part { start: cut, end: 1000 }.of(groups));
        prop_assert_eq!((first.start, first.end, second.end), (0, second.start, groups));
    }
}
