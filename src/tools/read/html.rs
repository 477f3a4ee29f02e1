//! Reduces HTML to its text. It builds no tree, so any nesting takes linear time.

use html5gum::{DefaultEmitter, Token, Tokenizer};

#[rustfmt::skip]
const HIDDEN_ELEMENTS: &[&str] = &["script", "style", "noscript", "template", "svg", "nav", "footer", "select"];
#[rustfmt::skip]
const BLOCK_ELEMENTS: &[&str] = &[
    "p", "div", "br", "hr", "li", "ul", "ol", "dt", "dd", "tr", "table", "pre", "blockquote", "title",
    "section", "article", "header", "main", "h1", "h2", "h3", "h4", "h5", "h6",
];

#[derive(Default)]
struct Converter {
    text: String,
    hidden_depth: usize,
    is_preformatted: bool,
    link_target: Option<String>,
}

pub fn convert_to_text(html: &str) -> String {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let mut converter = Converter::default();
    for Ok(token) in Tokenizer::new_with_emitter(html, emitter) {
        match token {
            Token::StartTag(tag) => {
                let target = tag
                    .attributes
                    .get(&b"href"[..])
                    .map(|target| String::from_utf8_lossy(target));
                let name = String::from_utf8_lossy(&tag.name);
                converter.open_element(&name, target.as_deref());
                if tag.self_closing {
                    converter.close_element(&name);
                }
            }
            Token::EndTag(tag) => converter.close_element(&String::from_utf8_lossy(&tag.name)),
            Token::String(text) => converter.push_text(&String::from_utf8_lossy(&text)),
            _ => {}
        }
    }
    converter.text.trim().into()
}

impl Converter {
    fn open_element(&mut self, name: &str, link_target: Option<&str>) {
        self.hidden_depth += usize::from(HIDDEN_ELEMENTS.contains(&name));
        if self.hidden_depth > 0 {
            return;
        }
        self.separate_block(name);
        match name.as_bytes() {
            [b'h', level @ b'1'..=b'6'] => {
                self.push_text(&("#".repeat(usize::from(level - b'0')) + " "))
            }
            b"li" => self.push_text("- "),
            b"td" | b"th" => self.push_text(" | "),
            b"pre" => self.is_preformatted = true,
            b"a" if !self.is_preformatted => {
                self.link_target = link_target
                    .filter(|target| !target.contains('#'))
                    .map(String::from);
            }
            _ => {}
        }
    }

    fn close_element(&mut self, name: &str) {
        if self.hidden_depth > 0 {
            self.hidden_depth -= usize::from(HIDDEN_ELEMENTS.contains(&name));
            return;
        }
        self.separate_block(name);
        if name == "pre" {
            self.is_preformatted = false;
        }
        if name == "a"
            && let Some(target) = self.link_target.take()
        {
            self.push_text(&format!(" ({target})"));
        }
    }

    fn separate_block(&mut self, name: &str) {
        if BLOCK_ELEMENTS.contains(&name) && !self.text.ends_with("\n- ") {
            self.text.truncate(self.text.trim_end().len());
            self.text.push('\n');
        }
    }

    fn push_text(&mut self, text: &str) {
        if self.hidden_depth > 0 {
            return;
        }
        for c in text.chars() {
            if self.is_preformatted || !c.is_whitespace() {
                self.text.push(c);
            } else if !self.text.ends_with([' ', '\n']) {
                self.text.push(' ');
            }
        }
    }
}

#[test]
fn html_is_reduced_to_its_text() {
    let cases = [
        (
            "<nav><a href=x>Home</a></nav><H2>A &amp;\n B</H2><p>one<br>two",
            "## A & B\none\ntwo",
        ),
        (
            "<script>a<b</script><style>p{}</style><svg/>x<ul><li><p>y<li>z</ul>",
            "x\n- y\n- z",
        ),
        (
            "<pre>if a:\n    <a href=b>b</a></pre><a href=/c>C</a> <a href=#d>D</a>",
            "if a:\n    b\nC (/c) D",
        ),
        (
            "<table><tr><td colspan=18446744073709551615>1<td>2<tr><td>3",
            "| 1 | 2\n| 3",
        ),
        (&("<div>".repeat(100_000) + "deep"), "deep"),
    ];
    for (html, expected) in cases {
        assert_eq!(convert_to_text(html), expected);
    }
}
