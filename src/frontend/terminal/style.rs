//! The styles that loom uses. They take the terminal's own palette, so they suit any background.

use anstyle::AnsiColor;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Plain,
    Bold,
    Dim,
    Italic,
    Red,
    Green,
    Blue,
    Magenta,
    Cyan,
    Heading,
}

impl Style {
    /// Returns `text` between the escape sequences of this style.
    pub fn paint(self, text: &str) -> String {
        if text.is_empty() {
            return String::new();
        }
        let style = anstyle::Style::from(self);
        format!("{style}{text}{style:#}")
    }
}

impl From<Style> for anstyle::Style {
    fn from(style: Style) -> Self {
        match style {
            Style::Plain => Self::new(),
            Style::Bold => Self::new().bold(),
            Style::Dim => Self::new().dimmed(),
            Style::Italic => Self::new().italic(),
            Style::Red => AnsiColor::Red.on_default(),
            Style::Green => AnsiColor::Green.on_default(),
            Style::Blue => AnsiColor::Blue.on_default(),
            Style::Magenta => AnsiColor::Magenta.on_default(),
            Style::Cyan => AnsiColor::Cyan.on_default(),
            Style::Heading => AnsiColor::Magenta.on_default().bold(),
        }
    }
}
