//! Sizes as flags take them, such as `512m`.

pub fn parse_size(text: &str) -> Result<usize, String> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.trim_end_matches(['b', 'i']);
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == unit);
    let number = number.trim().parse::<f64>().ok().filter(|number| *number > 0.0);
    let (number, power) = number.zip(power).ok_or("use a size such as 512m or 2g")?;
    Ok((number * 1024_f64.powi(power as i32)) as usize)
}
