//! Parses a command line into its simple commands.

use tree_sitter::{Node, Parser};

const MAX_NESTING: usize = 4;
const HARMLESS_REDIRECTS: [&str; 7] = [
    "2>&1",
    "1>&2",
    ">&2",
    ">/dev/null",
    "2>/dev/null",
    "&>/dev/null",
    "</dev/null",
];
const SHELLS: [&str; 4] = ["sh", "bash", "zsh", "dash"];
/// These run the command in their arguments.
#[rustfmt::skip]
const WRAPPERS: &[&str] = &[
    "env", "time", "timeout", "nice", "ionice", "nohup", "setsid", "stdbuf", "command", "builtin",
    "exec", "xargs", "sudo", "doas", "busybox",
];
/// Options of those whose next word is a value.
const WRAPPER_VALUE_OPTIONS: &[&str] = &["-I", "-u", "-s", "-k", "-C", "-d", "--signal"];

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum WordKind {
    Literal,
    Glob,
    /// Its value is known only at run time.
    Dynamic,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Word {
    /// Without quotes.
    pub text: String,
    pub kind: WordKind,
}

#[derive(Clone, Debug, Default)]
pub struct SimpleCommand {
    /// The names of the variables that are assigned before the program.
    pub variables: Vec<String>,
    pub words: Vec<Word>,
    /// Its stdin is the previous command's output.
    pub is_piped: bool,
}

impl SimpleCommand {
    /// Returns the program's name without its directory.
    pub fn get_program(&self) -> &str {
        let path = self.words.first().map_or("", |word| &word.text);
        path.rsplit('/').next().unwrap_or(path)
    }

    pub fn arguments(&self) -> &[Word] {
        self.words.get(1..).unwrap_or_default()
    }

    pub fn list_texts(&self) -> Vec<&str> {
        self.words.iter().map(|word| word.text.as_str()).collect()
    }

    pub fn is_literal(&self) -> bool {
        self.words.iter().all(|word| word.kind == WordKind::Literal)
    }

    /// Returns the command that a wrapper such as `timeout 5` or `find -exec` runs.
    fn find_wrapped_command(&self) -> Option<Self> {
        let program = self.get_program();
        let arguments = self.arguments();
        let index = if program == "find" {
            arguments
                .iter()
                .position(|word| ["-exec", "-execdir", "-ok"].contains(&word.text.as_str()))?
                + 1
        } else if WRAPPERS.contains(&program)
            && self.list_texts().get(..2) != Some(&["command", "-v"])
        {
            let is_program = |&index: &usize| {
                let text = &arguments[index].text;
                let is_value = WRAPPER_VALUE_OPTIONS.contains(&self.words[index].text.as_str());
                !is_value
                    && !text.contains('=')
                    && !text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
            };
            (0..arguments.len()).find(is_program)?
        } else {
            return None;
        };
        let mut words = arguments[index..].to_vec();
        if ["find", "xargs"].contains(&program) {
            words.push(Word {
                text: String::new(),
                kind: WordKind::Dynamic,
            });
        }
        Some(Self {
            words,
            ..self.clone()
        })
    }

    /// Returns the script that `sh -c` or `eval` runs.
    fn find_inline_script(&self) -> Option<String> {
        let texts = self.list_texts();
        if self.get_program() == "eval" {
            return Some(texts[1..].join(" "));
        }
        if !SHELLS.contains(&self.get_program()) {
            return None;
        }
        let index = texts.iter().position(|text| {
            text.starts_with('-') && !text.starts_with("--") && text.contains('c')
        })?;
        texts.get(index + 1).map(|&script| script.to_owned())
    }
}

#[derive(Debug, Default)]
pub struct Script {
    /// Every command that is written in the line, at any depth.
    pub commands: Vec<SimpleCommand>,
    /// The commands that wrappers and inline scripts run.
    pub nested_commands: Vec<SimpleCommand>,
    /// The targets of output redirections.
    pub written_files: Vec<Word>,
    /// The line is only lists and pipelines of simple commands, with no redirection to a file.
    pub is_plain: bool,
    pub has_syntax_error: bool,
}

impl Script {
    pub fn parse(line: &str) -> Self {
        Self::parse_nested(line, 0)
    }

    pub fn iter_all_commands(&self) -> impl Iterator<Item = &SimpleCommand> + Clone {
        self.commands.iter().chain(&self.nested_commands)
    }

    fn parse_nested(line: &str, depth: usize) -> Self {
        let mut parser = Parser::new();
        let tree = parser
            .set_language(&tree_sitter_bash::LANGUAGE.into())
            .ok()
            .and_then(|()| parser.parse(line, None));
        let Some(tree) = tree else {
            return Self {
                has_syntax_error: true,
                ..Self::default()
            };
        };
        // The grammar and bash disagree on whether some of these characters separate words.
        let is_ambiguous = |c: char| (c.is_control() || c.is_whitespace()) && !" \t\n".contains(c);
        let has_syntax_error = tree.root_node().has_error();
        let is_plain = !has_syntax_error && !line.contains(is_ambiguous) && !line.contains("\\\n");
        let mut script = Self {
            is_plain,
            has_syntax_error,
            ..Self::default()
        };
        let mut pending_nodes = vec![tree.root_node()];
        while let Some(node) = pending_nodes.pop() {
            script.visit_node(node, line);
            let children: Vec<_> = node.named_children(&mut node.walk()).collect();
            pending_nodes.extend(children.into_iter().rev());
        }
        script.is_plain &= !script.commands.is_empty();
        for command in script.commands.clone() {
            script.add_nested_commands(&command, depth);
        }
        script
    }

    fn visit_node(&mut self, node: Node, line: &str) {
        match node.kind() {
            "command" => self.commands.push(parse_command(node, line)),
            "file_redirect" => self.visit_redirect(node, line),
            "variable_assignment"
                if node
                    .parent()
                    .is_some_and(|parent| parent.kind() == "command") => {}
            "program"
            | "list"
            | "pipeline"
            | "redirected_statement"
            | "command_name"
            | "concatenation"
            | "word"
            | "number"
            | "string"
            | "string_content"
            | "raw_string"
            | "file_descriptor"
            | "variable_name" => {}
            _ => self.is_plain = false,
        }
    }

    fn visit_redirect(&mut self, node: Node, line: &str) {
        let source = get_source(node, line).replace(' ', "");
        if HARMLESS_REDIRECTS.contains(&source.as_str()) {
            return;
        }
        self.is_plain = false;
        if source.contains('>') {
            let mut cursor = node.walk();
            let destinations = node.children_by_field_name("destination", &mut cursor);
            self.written_files
                .extend(destinations.map(|word| parse_word(word, line)));
        }
    }

    fn add_nested_commands(&mut self, command: &SimpleCommand, depth: usize) {
        if depth == MAX_NESTING {
            return;
        }
        if let Some(wrapped) = command.find_wrapped_command() {
            self.add_nested_commands(&wrapped, depth + 1);
            self.nested_commands.push(wrapped);
        } else if let Some(line) = command.find_inline_script() {
            let inner = Self::parse_nested(&line, depth + 1);
            self.nested_commands.extend(inner.commands);
            self.nested_commands.extend(inner.nested_commands);
            self.written_files.extend(inner.written_files);
        }
    }
}

fn parse_command(node: Node, line: &str) -> SimpleCommand {
    let preceding_text = line.get(..node.start_byte()).unwrap_or_default().trim_end();
    let is_piped = preceding_text.ends_with('|') && !preceding_text.ends_with("||");
    let mut command = SimpleCommand {
        is_piped,
        ..SimpleCommand::default()
    };
    for child in node.named_children(&mut node.walk()) {
        match child.kind() {
            "variable_assignment" => command
                .variables
                .extend(get_source(child, line).split('=').next().map(String::from)),
            "file_redirect" | "herestring_redirect" => {}
            _ => command.words.push(parse_word(child, line)),
        }
    }
    command
}

fn parse_word(node: Node, line: &str) -> Word {
    let source = get_source(node, line);
    let has_brace_expansion =
        source.contains('{') && (source.contains(',') || source.contains(".."));
    match shlex::split(source).map(<[String; 1]>::try_from) {
        Some(Ok([text])) => Word {
            text,
            kind: classify_word(node, line, has_brace_expansion),
        },
        _ => Word {
            text: source.into(),
            kind: WordKind::Dynamic,
        },
    }
}

fn classify_word(node: Node, line: &str, has_brace_expansion: bool) -> WordKind {
    let source = get_source(node, line);
    match node.kind() {
        "command_name" | "concatenation" => {
            let mut cursor = node.walk();
            let kinds = node
                .children(&mut cursor)
                .map(|part| classify_word(part, line, has_brace_expansion));
            kinds.max().unwrap_or(WordKind::Dynamic)
        }
        "word"
            if source.contains(['$', '`', '\n'])
                || (has_brace_expansion && source.contains('{')) =>
        {
            WordKind::Dynamic
        }
        "word" if source.contains(['*', '?', '[']) => WordKind::Glob,
        "string" if has_expansion(source) => WordKind::Dynamic,
        "word" | "number" | "string" | "raw_string" => WordKind::Literal,
        _ => WordKind::Dynamic,
    }
}

/// A `$` that ends the double-quoted `source`, as in a regex, is literal.
fn has_expansion(source: &str) -> bool {
    source
        .strip_suffix("$\"")
        .unwrap_or(source)
        .contains(['$', '`'])
}

fn get_source<'a>(node: Node, line: &'a str) -> &'a str {
    line.get(node.byte_range()).unwrap_or_default()
}
