//! The one lexer of C. Its tokens are byte ranges of the text as written, so that a caller can cut
//! or replace exactly what it has read. It knows spliced lines, trigraphs and digraphs.

use std::borrow::Cow;
use std::sync::Arc;

/// The characters that make a trigraph after `??`.
pub(super) const TRIGRAPHS: &[u8] = b"=/'()!<>-";

/// What a token is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// An identifier or a keyword.
    Word,
    /// A preprocessing number, such as `1` or `0x1.8p+0f`.
    Number,
    /// A string or a character constant. One that is left open ends with its line.
    Literal,
    /// The `"name"` or `<name>` of an include, in which a backslash is no escape.
    HeaderName,
    /// An operator, a bracket or any other character.
    Punctuator,
    /// A comment of either form.
    Comment,
    /// The end of a line.
    Newline,
    /// The operand of a `#pragma pack`, which the reader of declarations needs in its place.
    Pragma,
}

/// One token of a text.
#[derive(Clone, Copy, Debug)]
pub struct Token {
    /// What it is.
    pub kind: TokenKind,
    /// The character of a punctuator that has only one, and otherwise 0.
    pub symbol: u8,
    /// Whether a blank, a comment or the start of a line comes before it.
    pub is_spaced: bool,
    /// Whether its bytes may hold a splice or a trigraph.
    is_disguised: bool,
    /// For a word, a hash that speeds up the search for its macro.
    pub hash: u16,
    /// The line on which it starts, counted from 1.
    pub line: u32,
    /// Its first byte.
    pub start: u32,
    /// The byte after its last.
    pub end: u32,
}

impl Token {
    /// Its characters as the compiler reads them, given the `text` that it came from.
    pub fn bytes<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let written = &text[self.start as usize..self.end as usize];
        if self.is_disguised {
            let mut lexer = Lexer::new(written);
            let read = std::iter::from_fn(|| Some(lexer.read()).filter(|&it| it != 0));
            return Cow::Owned(read.collect());
        }
        Cow::Borrowed(written)
    }

    /// A copy that no longer needs the `text` that it came from.
    pub fn lexeme(&self, text: &[u8]) -> Lexeme {
        Lexeme {
            text: match (self.symbol, &*self.bytes(text)) {
                (0, b"%:%:") => "##".into(),
                (0, bytes) => String::from_utf8_lossy(bytes).into(),
                (symbol, _) => String::from_utf8_lossy(&[symbol]).into(),
            },
            kind: self.kind,
            symbol: self.symbol,
            hash: self.hash,
            is_spaced: self.is_spaced,
            is_final: false,
        }
    }
}

/// A token with its spelling, as macros pass it around. The first fields are those of [`Token`].
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "Token describes them")]
pub struct Lexeme {
    pub kind: TokenKind,
    pub symbol: u8,
    pub hash: u16,
    pub is_spaced: bool,
    pub text: Arc<str>,
    /// Whether it named a macro inside that macro's own expansion, and so is never expanded.
    pub(super) is_final: bool,
}

impl Lexeme {
    /// The tokens of `text`, without comments and line ends.
    pub fn list(text: &str) -> Vec<Self> {
        let is_code = |it: &Token| !matches!(it.kind, TokenKind::Comment | TokenKind::Newline);
        let tokens = Lexer::new(text.as_bytes()).filter(is_code);
        tokens.map(|it| it.lexeme(text.as_bytes())).collect()
    }

    /// Whether it is spelled `text`.
    pub fn is(&self, text: &str) -> bool {
        &*self.text == text
    }

    /// `lexemes` on one line, with a blank wherever they had space between them.
    pub fn join(lexemes: &[Self]) -> String {
        let mut text = String::new();
        for lexeme in lexemes {
            if lexeme.is_spaced && !text.is_empty() {
                text.push(' ');
            }
            text += &lexeme.text;
        }
        text
    }
}

/// Whether `text` is one identifier.
pub fn is_identifier(text: &str) -> bool {
    matches!(&Lexeme::list(text)[..], [only] if only.kind == TokenKind::Word && only.is(text))
}

/// Whether `bytes` start with a space beyond ASCII, such as the no-break space in text from a web
/// page. It ends a word, so that a kernel is still found. It is a token and not a blank, since a
/// driver may reject it and so the key must hold it.
fn starts_with_space(bytes: &[u8]) -> bool {
    String::from_utf8_lossy(&bytes[..bytes.len().min(3)]).starts_with(char::is_whitespace)
}

/// Reads the tokens of a text whose lines end in line feeds.
pub struct Lexer<'a> {
    text: &'a [u8],
    at: usize,
    /// The number of bytes that spell the character at `at`.
    width: usize,
    /// The byte after the last character that was taken.
    end: usize,
    is_disguised: bool,
    is_spaced: bool,
    /// The line that has been reached.
    pub line: u32,
    /// The line of a comment that the text never closes.
    pub open_comment: Option<u32>,
    /// Set this where `"name"` and `<name>` name a file. It lasts for one token.
    pub expects_header_name: bool,
}

impl<'a> Lexer<'a> {
    /// A lexer at the start of `text`.
    pub fn new(text: &'a [u8]) -> Self {
        Self {
            text,
            at: 0,
            width: 0,
            end: 0,
            is_disguised: false,
            is_spaced: true,
            line: 1,
            open_comment: None,
            expects_header_name: false,
        }
    }

    /// The next character, after any splices. The end reads as 0, which no source holds.
    fn peek(&mut self) -> u8 {
        while self.at < self.text.len() {
            let mut byte = self.text[self.at];
            self.width = 1;
            if byte != b'\\' && byte != b'?' {
                return byte;
            }
            if let [b'?', b'?', third, ..] = self.text[self.at..]
                && let Some(index) = TRIGRAPHS.iter().position(|&it| it == third)
            {
                (byte, self.width, self.is_disguised) = (b"#\\^[]|{}~"[index], 3, true);
            }
            // Compilers also splice where blanks follow the backslash.
            let mut end = self.at + self.width;
            while byte == b'\\' && matches!(self.text.get(end), Some(b' ' | b'\t')) {
                end += 1;
            }
            if byte != b'\\' || self.text.get(end) != Some(&b'\n') {
                return byte;
            }
            (self.at, self.line, self.is_disguised) = (end + 1, self.line + 1, true);
        }
        self.width = 0;
        0
    }

    /// Moves past the character that [`Self::peek`] has just returned.
    fn advance(&mut self) {
        self.at += self.width;
        self.end = self.at;
    }

    fn read(&mut self) -> u8 {
        let byte = self.peek();
        self.advance();
        if byte == b'\n' {
            self.line += 1;
        }
        byte
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.peek() == byte && self.read() == byte
    }

    fn block_comment(&mut self, line: u32) {
        loop {
            match self.read() {
                b'*' if self.eat(b'/') => return,
                0 => return self.open_comment = Some(line),
                _ => {}
            }
        }
    }

    /// Reads up to and including `close`, but never past the end of the line.
    fn until(&mut self, close: u8, has_escapes: bool) {
        let mut is_escaped = false;
        loop {
            let byte = self.peek();
            if byte == b'\n' || byte == 0 {
                return;
            }
            self.advance();
            if byte == close && !is_escaped {
                return;
            }
            is_escaped = has_escapes && byte == b'\\' && !is_escaped;
        }
    }

    /// Reads the rest of a word or a number, and returns its hash.
    fn word(&mut self, first: u8, is_number: bool) -> u16 {
        let (mut hash, mut last) = (first as u32, first);
        loop {
            let byte = self.peek();
            match byte {
                0x80.. if starts_with_space(&self.text[self.at..]) => return hash as u16,
                b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' | 0x80.. => {}
                b'.' if is_number => {}
                b'+' | b'-' if is_number && matches!(last | 0x20, b'e' | b'p') => {}
                _ => return hash as u16,
            }
            self.advance();
            (hash, last) = ((hash * 31 + byte as u32) % 65_521, byte);
        }
    }

    /// Reads the rest of a punctuator, and returns its [`Token::symbol`].
    fn punctuator(&mut self, first: u8) -> u8 {
        let second = self.peek();
        let symbol = match (first, second) {
            (b'<', b'%') => b'{',
            (b'%', b'>') => b'}',
            (b'<', b':') => b'[',
            (b':', b'>') => b']',
            (b'%', b':') => b'#',
            (b'<' | b'>' | b'&' | b'|' | b'+' | b'-' | b'#', _) if second == first => 0,
            (b'<' | b'>' | b'&' | b'|' | b'+' | b'-' | b'=' | b'!', b'=') => 0,
            (b'*' | b'/' | b'%' | b'^', b'=') | (b'-', b'>') => 0,
            (b'.', b'.') if self.text[self.at..].starts_with(b"..") => 0,
            _ => return first,
        };
        self.advance();
        match (first, second) {
            (b'<', b'<') | (b'>', b'>') => drop(self.eat(b'=')),
            (b'.', _) => drop(self.read()),
            (b'%', b':') if self.text[self.at..].starts_with(b"%:") => {
                self.read();
                self.read();
                return 0;
            }
            _ => {}
        }
        symbol
    }
}

impl Iterator for Lexer<'_> {
    type Item = Token;

    fn next(&mut self) -> Option<Token> {
        while let b' ' | b'\t' | 0x0b | 0x0c = self.peek() {
            self.advance();
            self.is_spaced = true;
        }
        let (start, line, is_spaced) = (self.at as u32, self.line, self.is_spaced);
        self.is_disguised = false;
        let (mut symbol, mut hash) = (0, 0);
        let first = self.read();
        let kind = match first {
            0 => return None,
            b'\n' => TokenKind::Newline,
            0x80.. if starts_with_space(&self.text[start as usize..]) => {
                while let 0x80..0xc0 = self.peek() {
                    self.advance();
                }
                TokenKind::Punctuator
            }
            b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'$' | 0x80.. => {
                hash = self.word(first, false);
                TokenKind::Word
            }
            b'0'..=b'9' | b'.' if first != b'.' || self.peek().is_ascii_digit() => {
                self.word(first, true);
                TokenKind::Number
            }
            b'/' if self.eat(b'/') => {
                self.until(b'\n', false);
                TokenKind::Comment
            }
            b'/' if self.eat(b'*') => {
                self.block_comment(line);
                TokenKind::Comment
            }
            b'"' | b'<' if self.expects_header_name => {
                self.until(if first == b'<' { b'>' } else { first }, false);
                TokenKind::HeaderName
            }
            b'"' | b'\'' => {
                self.until(first, true);
                TokenKind::Literal
            }
            _ => {
                symbol = self.punctuator(first);
                TokenKind::Punctuator
            }
        };
        self.is_spaced = matches!(kind, TokenKind::Comment | TokenKind::Newline);
        self.expects_header_name &= matches!(kind, TokenKind::Comment);
        Some(Token {
            kind,
            symbol,
            is_spaced,
            is_disguised: self.is_disguised,
            hash,
            line,
            start,
            end: self.end as u32,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_spelled_as_the_compiler_reads_them() {
        let text = "grö\\\nße$ <% 0x1.8p+0f<<=.5 %:%: '\\'' ??( // gone ??/\n still gone\n a...b";
        let found = Vec::from_iter(Lexeme::list(text).iter().map(|it| it.text.to_string()));
        assert_eq!(
            found.join(" "),
            "größe$ { 0x1.8p+0f <<= .5 ## '\\'' [ a ... b"
        );
    }

    #[test]
    fn offsets_are_those_of_the_text_as_written() {
        let text = "a\\\nb /* c\n */ d\\\n\n";
        let written = |it: Token| (&text[it.start as usize..it.end as usize], it.line);
        let found: Vec<_> = Lexer::new(text.as_bytes()).map(written).collect();
        assert_eq!(
            found,
            [("a\\\nb", 1), ("/* c\n */", 2), ("d", 3), ("\n", 4)]
        );
    }
}
