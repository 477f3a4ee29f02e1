//! Recognizes the first line of a definition, and returns the name that it defines.

/// The parameter list of a longer signature is not searched for its end.
const MAX_SIGNATURE_BYTES: usize = 1000;

#[derive(PartialEq)]
enum WordRole {
    Modifier,
    /// It introduces a function, a type or a module.
    Declaration,
    /// It introduces a variable.
    Binding,
    /// A statement with it can look like a signature.
    Control,
    Name,
}

#[rustfmt::skip]
fn classify_word(word: &str) -> WordRole {
    match word {
        "pub" | "export" | "default" | "async" | "public" | "private" | "protected" | "internal"
        | "abstract" | "final" | "override" | "inline" | "unsafe" | "extern" | "open" | "sealed"
        | "data" | "suspend" | "declare" | "partial" | "typedef" | "mut" => WordRole::Modifier,
        "def" | "defp" | "defmodule" | "defmacro" | "fn" | "fun" | "func" | "function" | "sub"
        | "proc" | "class" | "struct" | "enum" | "union" | "trait" | "impl" | "interface"
        | "module" | "mod" | "namespace" | "object" | "record" | "protocol" | "extension" | "type"
        | "macro_rules" => WordRole::Declaration,
        "const" | "let" | "var" | "val" | "static" | "local" => WordRole::Binding,
        "if" | "else" | "elseif" | "for" | "foreach" | "while" | "switch" | "when" | "match"
        | "try" | "catch" | "return" | "new" | "throw" | "await" | "case" | "with" | "using"
        | "lock" | "guard" | "import" => WordRole::Control,
        _ => WordRole::Name,
    }
}

fn is_identifier_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

fn split_identifier(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !is_identifier_char(c)).unwrap_or(text.len()))
}

/// Returns the last part of a name such as `a.b` or `a::b` at the start of `text`, and what follows.
fn split_qualified_name(text: &str) -> (&str, &str) {
    let (mut name, mut rest) = split_identifier(text);
    while let Some(member) = ["::", "."]
        .iter()
        .find_map(|separator| rest.strip_prefix(separator))
    {
        (name, rest) = split_identifier(member);
    }
    (name, rest.trim_ascii_start())
}

/// Returns what follows the brackets that `text` starts with. Without `open` there, that is `text`.
fn skip_brackets(text: &str, open: u8, close: u8) -> Option<&str> {
    if text.as_bytes().first() != Some(&open) {
        return Some(text);
    }
    let mut depth = 0;
    let mut previous = open;
    let offset = text.bytes().take(MAX_SIGNATURE_BYTES).position(|byte| {
        let is_arrow = byte == b'>' && matches!(previous, b'-' | b'=');
        previous = byte;
        depth += i32::from(byte == open) - i32::from(byte == close && !is_arrow);
        depth == 0
    })?;
    Some(&text[offset + 1..])
}

/// Recognizes a declaration with a keyword, a function that is assigned, and a top-level variable.
pub(super) fn parse_header(line: &str, is_top_level: bool) -> Option<&str> {
    if let Some(rest) = line.strip_prefix("#define ") {
        return Some(split_identifier(rest.trim_ascii_start()).0);
    }
    let mut text = line;
    loop {
        let (word, mut rest) = split_identifier(text);
        if word == "pub" {
            rest = skip_brackets(rest, b'(', b')')?;
        }
        match classify_word(word) {
            _ if rest.starts_with(['.', ':']) || rest.starts_with(" = ") => {
                return parse_assignment(text, is_top_level);
            }
            WordRole::Modifier | WordRole::Binding if rest.starts_with(' ') => {
                text = rest.trim_ascii_start().trim_start_matches("\"C\" ");
            }
            // An anonymous function or class has the name of the export.
            WordRole::Declaration if line.starts_with("export default ") => {
                return parse_declaration(word, rest)
                    .or(Some(&line["export ".len().."export default".len()]));
            }
            WordRole::Declaration => return parse_declaration(word, rest),
            WordRole::Control => return None,
            _ => return parse_assignment(text, is_top_level),
        }
    }
}

fn parse_declaration<'a>(keyword: &str, rest: &'a str) -> Option<&'a str> {
    let rest = skip_brackets(rest.trim_start_matches(['*', '!']), b'<', b'>')?;
    let mut rest = rest.strip_prefix(' ')?.trim_start_matches('*');
    rest = skip_brackets(rest.trim_ascii_start(), b'<', b'>')?;
    if keyword == "func" {
        rest = skip_brackets(rest, b'(', b')')?;
    } else if keyword == "impl" {
        rest = rest.split_once(" for ").map_or(rest, |(_, name)| name);
    } else if keyword == "fun" {
        // Kotlin's receiver, as in `List<T>.second()`.
        let (receiver, _) = rest.split_once('(').unwrap_or_default();
        rest = &rest[receiver.rfind('.').map_or(0, |offset| offset + 1)..];
    } else if keyword == "enum" {
        rest = rest.trim_start_matches("class ");
    }
    let (name, rest) = split_qualified_name(rest.trim_start_matches([' ', '&']));
    let next_word = split_identifier(rest).0;
    let is_reference = match keyword {
        // In C these also start a variable or a return type.
        "struct" | "enum" | "union" => {
            rest.starts_with('*') || !matches!(next_word, "" | "where" | "implements")
        }
        "mod" => rest == ";",
        // An item of an import list.
        "type" => rest.is_empty() || rest == ",",
        _ => matches!(name, "in" | "is" | "if" | "and" | "or"),
    };
    if name.is_empty() || is_reference {
        return None;
    }
    Some(name)
}

fn parse_assignment(text: &str, is_top_level: bool) -> Option<&str> {
    let (name, rest) = split_qualified_name(text);
    if name.is_empty() || !rest.starts_with([':', '=']) || rest.starts_with("==") {
        return None;
    }
    if rest.starts_with(':') && is_function_value(&rest[1..]) {
        return Some(name);
    }
    let (_, value) = rest.split_once('=')?;
    let is_variable = is_top_level && text.starts_with(name) && !value.contains("require(");
    (is_function_value(value) || is_variable).then_some(name)
}

fn is_function_value(value: &str) -> bool {
    let value = value.trim_ascii_start().trim_start_matches("async ");
    let has_arrow = skip_brackets(value, b'(', b')')
        .is_some_and(|rest| rest.len() < value.len() && rest.contains("=> "));
    let (word, rest) = split_identifier(value);
    (word == "function" && rest.contains('(')) || (has_arrow && value.ends_with('{'))
}

/// Recognizes `TYPE name(PARAMETERS) {`. `remaining_text` is the file from the start of `line` on.
pub(super) fn parse_signature<'a>(line: &'a str, remaining_text: &str) -> Option<&'a str> {
    let (prefix, _) = line.split_once('(')?;
    let without_generics = match prefix.strip_suffix('>') {
        Some(generic) => generic.rsplit_once('<')?.0,
        None => prefix.trim_ascii_end(),
    };
    let qualifiers = without_generics.trim_end_matches(is_identifier_char);
    let name = &without_generics[qualifiers.len()..];
    let is_type_char = |c: char| is_identifier_char(c) || " \t*&:<>,.[]~?@#".contains(c);
    if name.is_empty()
        || qualifiers.ends_with(['.', '@'])
        || !qualifiers.chars().all(is_type_char)
        || matches!(name, "function" | "async" | "synchronized")
        || name.contains("for_each")
        || [name, split_identifier(prefix).0]
            .iter()
            .any(|word| classify_word(word) == WordRole::Control)
    {
        return None;
    }
    let mut lines = skip_brackets(&remaining_text[prefix.len()..], b'(', b')')?.lines();
    let suffix = lines.next()?.trim_ascii();
    let is_expression = suffix.starts_with(['.', ',', ')', '=', ';', '(', '&', '|', '?']);
    let has_body = suffix.starts_with('{')
        || suffix.ends_with('{')
        || suffix.ends_with("{}")
        || (!suffix.ends_with(';')
            && lines
                .next()
                .map(str::trim_ascii)
                .is_some_and(|next| next == "{" || next.starts_with("throws ")));
    (has_body && !is_expression).then_some(name)
}
