//! Sizes as flags take them, such as `512m`.

pub fn parse_size(text: &str) -> Result<usize, String> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|known| *known == unit.trim_end_matches(['b', 'i']));
    match number.trim().parse::<f64>().ok().zip(power) {
        Some((number, power)) if number > 0.0 => {
            Ok((number * 1024_f64.powi(power as i32)) as usize)
        }
        _ => Err("use a size such as 512m or 2g".to_owned()),
    }
}
