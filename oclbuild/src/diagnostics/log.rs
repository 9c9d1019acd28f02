//! Reads compiler logs. Every driver that we know is built on Clang, in one of two layouts:
//!
//! ```text
//! a.cl:8:14: error: use of undeclared identifier 'x'
//! a.h:1:19: note: expanded from macro 'BAD'
//!
//! error: a.cl:8:14 <Spelling=a.h:1:19>: use of undeclared identifier 'x'      (PoCL)
//! ```

/// A place in a file. Lines and columns count from 1, columns in bytes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position {
    pub file: String,
    pub line: u32,
    pub column: Option<u32>,
}

/// One error or warning, with the notes that follow it.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Message {
    pub is_error: bool,
    pub text: String,
    pub at: Position,
    pub notes: Vec<(String, Position)>,
}

const LEVELS: [&str; 4] = ["fatal error", "error", "warning", "note"];

fn position(text: &str) -> Option<Position> {
    let (rest, column) = text.rsplit_once(':')?;
    let (file, line) = rest.rsplit_once(':')?;
    Some(Position {
        file: file.to_owned(),
        line: line.parse().ok()?,
        column: Some(column.parse().ok()?),
    })
}

/// The level, text, position and place of spelling of a line in either layout.
fn read_line(line: &str) -> Option<(&'static str, &str, Position, Option<Position>)> {
    let level_of = |text: &'_ str| {
        LEVELS
            .into_iter()
            .find(|it| text.strip_prefix(it).is_some_and(|it| it.starts_with(": ")))
    };
    let leading = level_of(line);
    let line = leading.map_or(line, |level| &line[level.len() + 2..]);
    line.match_indices(": ").find_map(|(end, _)| {
        let (place, rest) = (&line[..end], &line[end + 2..]);
        let (place, spelling) = match place.split_once(" <Spelling=") {
            Some((place, spelling)) => (place, spelling.strip_suffix('>').and_then(position)),
            None => (place, None),
        };
        let (level, text) = match leading {
            Some(level) => (level, rest),
            None => level_of(rest).map(|level| (level, &rest[level.len() + 2..]))?,
        };
        Some((level, text, position(place)?, spelling))
    })
}

/// The messages in `log` that have a position.
pub(super) fn parse(log: &str) -> Vec<Message> {
    let mut messages: Vec<Message> = Vec::new();
    for (level, text, at, spelling) in log.lines().filter_map(read_line) {
        // Only some drivers name the warning's flag, and the same warning should appear once.
        let unflagged = text.strip_suffix(']').and_then(|it| it.rsplit_once(" [-W"));
        let text = unflagged.map_or(text, |(text, _)| text).to_owned();
        if level == "note" {
            messages
                .last_mut()
                .into_iter()
                .for_each(|it| it.notes.push((text.clone(), at.clone())));
            continue;
        }
        let spelling = spelling.map(|at| ("expanded from this macro".to_owned(), at));
        messages.push(Message {
            is_error: level != "warning",
            text,
            at,
            notes: spelling.into_iter().collect(),
        });
    }
    messages
}
