//! Fits text from drivers and compilers, which may be of any length, on one line.

const GAP: &str = "...";

/// `text` on one line of at most `limit` bytes. Each run of blanks and control characters becomes
/// one blank. If that is still too long the middle is left out, since a message often starts with
/// its subject and ends with its cause.
pub fn one_line(text: &str, limit: usize) -> String {
    let mut line = String::new();
    for word in text.split(|it: char| it.is_whitespace() || it.is_control()) {
        if !word.is_empty() && !line.is_empty() {
            line.push(' ');
        }
        line.push_str(word);
    }
    if line.len() > limit {
        let half = limit.saturating_sub(GAP.len()) / 2;
        let start = line.floor_char_boundary(half);
        let end = line.ceil_char_boundary(line.len() - half);
        line.replace_range(start..end, GAP);
    }
    line
}
