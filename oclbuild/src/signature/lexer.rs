//! Tokens of preprocessed C, each with the file, line and `#pragma pack` that apply to it.

/// The `#pragma pack` in force.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pack {
    Natural,
    AtMost(u8),
    /// After a form of the pragma that we do not follow.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub text: &'a str,
    /// As the line marker spells it, escapes included.
    pub file: &'a str,
    pub line: u32,
    pub pack: Pack,
}

impl Token<'_> {
    pub fn is_word(&self) -> bool {
        let first = self.text.bytes().next();
        first.is_some_and(|byte| is_word_byte(byte) && !byte.is_ascii_digit())
    }

    /// How the token changes the depth of brackets.
    pub fn nesting(&self) -> isize {
        match self.text.as_bytes() {
            [b'(' | b'[' | b'{'] => 1,
            [b')' | b']' | b'}'] => -1,
            _ => 0,
        }
    }
}

/// The index of the bracket that closes the one at `open`.
pub(super) fn closing(tokens: &[Token], open: usize) -> Option<usize> {
    let mut depth = 0;
    (open..tokens.len()).find(|&at| {
        depth += tokens[at].nesting();
        depth <= 0
    })
}

/// Splits at the commas that are outside all brackets.
pub(super) fn split_commas<'a>(tokens: &'a [Token<'a>]) -> impl Iterator<Item = &'a [Token<'a>]> {
    let mut depth = 0;
    tokens.split(move |token| {
        depth += token.nesting();
        depth == 0 && token.text == ","
    })
}

/// The tokens on one line, spaced as a person would write a declaration.
pub(super) fn spell(tokens: &[Token]) -> String {
    let mut text = String::new();
    for token in tokens {
        let tight = text.is_empty()
            || text.ends_with(['(', '[', '*'])
            || matches!(token.text, "(" | ")" | "[" | "]" | ",");
        if !tight {
            text.push(' ');
        }
        text.push_str(token.text);
    }
    text
}

const fn is_word_byte(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' | 0x80..)
}

pub(super) struct Lexer<'a> {
    text: &'a str,
    at: usize,
    file: &'a str,
    line: u32,
    pack: Pack,
    pushed_packs: Vec<Pack>,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            at: 0,
            file: "",
            line: 1,
            pack: Pack::Natural,
            pushed_packs: Vec::new(),
        }
    }

    /// Moves past the `}` of a block whose `{` was the last token.
    ///
    /// Function bodies are nearly all of a program, so this makes no tokens.
    pub fn skip_block(&mut self) {
        let bytes = self.text.as_bytes();
        let mut depth = 1usize;
        while depth > 0 && self.at < bytes.len() {
            let byte = bytes[self.at];
            self.at += 1;
            match byte {
                b'{' => depth += 1,
                b'}' => depth -= 1,
                b'\n' => self.line = self.line.wrapping_add(1),
                b'#' => self.directive(),
                b'"' | b'\'' => self.skip_quoted(byte),
                _ => {}
            }
        }
    }

    fn skip_quoted(&mut self, quote: u8) {
        let bytes = self.text.as_bytes();
        let mut escaped = false;
        while self.at < bytes.len() && bytes[self.at] != b'\n' {
            let byte = bytes[self.at];
            self.at += 1;
            if byte == quote && !escaped {
                return;
            }
            escaped = byte == b'\\' && !escaped;
        }
    }

    fn directive(&mut self) {
        let rest = &self.text[self.at..];
        let directive = rest.split('\n').next().unwrap_or(rest);
        self.at += directive.len();
        let directive = directive.trim();
        if let Some(pragma) = directive.strip_prefix("pragma") {
            if let Some(arguments) = pragma.trim_start().strip_prefix("pack")
                && let Some(arguments) = arguments.trim_start().strip_prefix('(')
            {
                self.pragma_pack(arguments.trim_end_matches(')'));
            }
            return;
        }
        let marker = directive.trim_start_matches("line").trim_start();
        let (number, rest) = marker.split_once(' ').unwrap_or((marker, ""));
        if let Ok(line) = number.parse::<u32>() {
            // The marker's own newline is still to be counted.
            self.line = line.wrapping_sub(1);
            let quoted = rest.split_once('"').and_then(|(_, r)| r.rsplit_once('"'));
            self.file = quoted.map_or(self.file, |(file, _)| file);
        }
    }

    fn pragma_pack(&mut self, arguments: &str) {
        let limit = |text: &str| match text.parse() {
            Ok(bytes @ (1 | 2 | 4 | 8 | 16)) => Pack::AtMost(bytes),
            _ => Pack::Unknown,
        };
        let arguments: Vec<&str> = arguments.split(',').map(str::trim).collect();
        if arguments[0] == "push" {
            self.pushed_packs.push(self.pack);
        }
        self.pack = match arguments[..] {
            [""] => Pack::Natural,
            ["push"] => self.pack,
            ["pop"] => self.pushed_packs.pop().unwrap_or(Pack::Unknown),
            ["push", bytes] | [bytes] => limit(bytes),
            _ => {
                self.pushed_packs.clear();
                Pack::Unknown
            }
        };
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let bytes = self.text.as_bytes();
        while self.at < bytes.len() {
            let (start, byte) = (self.at, bytes[self.at]);
            self.at += 1;
            match byte {
                b'\n' => self.line = self.line.wrapping_add(1),
                b'#' => self.directive(),
                b'"' | b'\'' => self.skip_quoted(byte),
                _ if is_word_byte(byte) => {
                    while self.at < bytes.len() && is_word_byte(bytes[self.at]) {
                        self.at += 1;
                    }
                }
                _ => {
                    if let [b'<', b'<', ..]
                    | [b'>', b'>', ..]
                    | [b'&', b'&', ..]
                    | [b'|', b'|', ..]
                    | [b'<' | b'>' | b'=' | b'!', b'=', ..] = bytes[start..]
                    {
                        self.at += 1;
                    }
                }
            }
            if byte > b' ' && byte != b'#' {
                return Some(Token {
                    text: &self.text[start..self.at],
                    file: self.file,
                    line: self.line,
                    pack: self.pack,
                });
            }
        }
        None
    }
}

/// Undoes the escapes that preprocessors put into the file name of a line marker.
pub(super) fn unescape(file: &str) -> String {
    let mut name = Vec::with_capacity(file.len());
    let mut rest = file.as_bytes();
    loop {
        let byte;
        (byte, rest) = match rest {
            [
                b'\\',
                a @ b'0'..=b'3',
                b @ b'0'..=b'7',
                c @ b'0'..=b'7',
                rest @ ..,
            ] => ((a & 7) << 6 | (b & 7) << 3 | (c & 7), rest),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (*byte, rest),
            [] => return String::from_utf8_lossy(&name).into_owned(),
        };
        name.push(byte);
    }
}
