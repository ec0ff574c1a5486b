//! What is written is read back the same, and no bytes make a reader panic.

use bytes::BytesMut;
use proptest::prelude::*;

use super::array_text::{self, Item};
use super::numeric;

proptest! {
    #![proptest_config(headwater_noise::seeded(512))]

    #[test]
    fn a_numeric_keeps_its_digits(digits: i128, shift in 0..127_u32, zeros in 0..9_u32, scale in 0..39_u8) {
        let unscaled = (digits >> shift).saturating_mul(10_i128.pow(zeros));
        let (mut text, mut binary) = (BytesMut::new(), BytesMut::new());
        numeric::put_text(&mut text, unscaled, scale);
        numeric::put_binary(&mut binary, &text);
        let read = numeric::text_of(&binary).unwrap();
        prop_assert_eq!(read.as_bytes(), &text[..]);
        prop_assert_eq!(read.replace('.', "").parse(), Ok(unscaled));
        prop_assert_eq!(read.split('.').nth(1).map_or(0, str::len), usize::from(scale));
    }

    #[test]
    fn any_bytes_are_a_number_or_refused(groups in prop::collection::vec(any::<u16>(), 0..4), weight in -400..400_i16, scale in 0..1300_u16) {
        let header = [groups.len() as u16, weight as u16, 0, scale];
        let bytes: Vec<_> = header.iter().chain(&groups).flat_map(|it| it.to_be_bytes()).collect();
        prop_assert!(numeric::text_of(&bytes).is_none_or(|text| text.parse::<f64>().is_ok()));
    }

    #[test]
    fn an_array_keeps_its_texts(texts in prop::collection::vec(r#"[{},"\\ \té]{0,4}|null|NULL"#, 0..5)) {
        let mut out = BytesMut::from("{");
        for (position, text) in texts.iter().enumerate() {
            out.extend((position > 0).then_some(b','));
            array_text::put_item(&mut out, text.as_bytes());
        }
        out.extend(*b"}");
        let items = array_text::items_of(str::from_utf8(&out).unwrap()).unwrap();
        let text = |item| if let Item::Text(text) = item { Some(text) } else { None };
        prop_assert_eq!(items.into_iter().map(text).collect::<Option<Vec<_>>>(), Some(texts));
    }
}
