//! Keeps a stored log in step with its source.
//!
//! A binary outlives edits to comments and layout, and so does its log. Each `file:line:column` in
//! the log is therefore tied to the token that it points at. Under one key, a program always has
//! the same tokens, so counting them finds that token again in today's text.

use std::collections::{BTreeMap, HashSet};

use super::lexer::TokenKind;
use super::markers::SourceMap;
use super::{Location, SourceFile};
use crate::model::{Anchor, Anchors, Digest, Hasher};

/// Where a token stands in the user's files. Columns count bytes, from 1.
struct Place {
    at: Location,
    column: u32,
    length: u32,
}

/// The place of each token of the flattened `text`.
fn places(text: &[u8]) -> Vec<Place> {
    let (file, map) = (SourceFile::new("", text), SourceMap::new(text));
    let directives = file.directives.iter().filter(|it| !it.is_marker());
    let code = file.code.iter().filter(|it| it.kind != TokenKind::Pragma);
    let mut tokens = Vec::from_iter(code.chain(directives.flat_map(|it| &it.tokens)));
    tokens.sort_by_key(|it| it.start);
    let mut line_starts = vec![0];
    for line in file.text.split_inclusive(|&byte| byte == b'\n') {
        line_starts.push(line_starts[line_starts.len() - 1] + line.len() as u32);
    }
    Vec::from_iter(tokens.iter().map(|it| Place {
        at: map.original(it.line).unwrap_or_default(),
        column: it.start - line_starts[it.line as usize - 1] + 1,
        length: it.end - it.start,
    }))
}

/// A `line:column` in a log.
struct Position {
    /// The offsets in the log between which it stands.
    start: usize,
    end: usize,
    line: u32,
    column: u32,
}

/// Each position that follows a colon in `log`.
fn positions(log: &str) -> impl Iterator<Item = Position> {
    log.match_indices(':').filter_map(|(colon, _)| {
        let number_at = |start: usize| {
            let digits = log[start..].bytes().take_while(u8::is_ascii_digit).count();
            Some((log[start..start + digits].parse().ok()?, start + digits))
        };
        let (line, middle) = number_at(colon + 1)?;
        let (column, end) = number_at(log[middle..].starts_with(':').then_some(middle + 1)?)?;
        Some(Position {
            start: colon + 1,
            end,
            line,
            column,
        })
    })
}

fn digest(text: &[u8]) -> Digest {
    Hasher::new("text").field("text", text).finish()
}

impl Anchors {
    /// Ties `log` to the flattened `text` that was compiled.
    pub fn new(log: &str, text: &[u8]) -> Self {
        if positions(log).next().is_none() {
            return Self::default();
        }
        let (places, mut by_position) = (places(text), BTreeMap::new());
        for (index, it) in places.iter().enumerate() {
            let position = (&*it.at.file, it.at.line, it.column);
            by_position.entry(position).or_insert(index);
        }
        let files = HashSet::<&str>::from_iter(by_position.keys().map(|it| it.0));
        let anchor = |Position {
                          start,
                          end,
                          line,
                          column,
                      }| {
            // A place in any other file, such as the driver's header, never moves.
            let is_named = |file: &&&str| !file.is_empty() && log[..start - 1].ends_with(**file);
            let file = *files.iter().filter(is_named).max_by_key(|it| it.len())?;
            let mut before = by_position.range((file, line, 0)..=(file, line, column));
            let token = before.next_back().and_then(|(position, &index)| {
                let offset = column - position.2;
                (offset <= places[index].length).then_some((index as u32, offset))
            });
            let (start, end) = (start as u32, end as u32);
            Some(Anchor { start, end, token })
        };
        Self {
            text: digest(text),
            list: positions(log).filter_map(anchor).collect(),
        }
    }

    /// `log` with the lines and columns of `text`, if that is not the text that it is tied to.
    /// A message about a comment or a blank is left out, since that may be what was edited.
    pub fn moved(&self, log: &str, text: &[u8]) -> Option<String> {
        if self.list.is_empty() || self.text == digest(text) {
            return None;
        }
        let (places, mut anchors) = (places(text), self.list.iter().peekable());
        let (mut moved, mut copied) = (String::new(), 0);
        for line in log.split_inclusive('\n') {
            let (end, kept, mut is_lost) = (copied + line.len(), moved.len(), false);
            while let Some(anchor) = anchors.next_if(|it| (it.start as usize) < end) {
                moved += log.get(copied..anchor.start as usize)?;
                copied = anchor.end as usize;
                match anchor.token {
                    Some((index, offset)) => {
                        let place = places.get(index as usize)?;
                        let column = place.column.saturating_add(offset);
                        moved += &format!("{}:{column}", place.at.line);
                    }
                    None => is_lost = true,
                }
            }
            moved += log.get(copied..end)?;
            copied = end;
            if is_lost {
                moved.truncate(kept);
            }
        }
        Some(moved)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_follow_their_tokens_and_those_in_comments_go() {
        let before = "#line 1 \"a.h\"\n#define M 1/0\n#line 7 \"lib/a.h\"\nint x=M; /* /* */\n";
        let after = "#line 1 \"a.h\"\n\n#define M 1 / 0\n#line 9 \"lib/a.h\"\nint x =\n  M;\n";
        let log = "warning: lib/a.h:7:7 <Spelling=a.h:1:12>: division by zero\n\
                   lib/a.h:7:13: warning: '/*' within block comment\n\
                   opencl-c.h:7:7: note: at 12:30";
        let anchors = Anchors::new(log, before.as_bytes());
        assert_eq!(anchors.moved(log, before.as_bytes()), None);
        assert_eq!(
            anchors.moved(log, after.as_bytes()).unwrap(),
            "warning: lib/a.h:10:3 <Spelling=a.h:2:13>: division by zero\n\
             opencl-c.h:7:7: note: at 12:30"
        );
    }
}
