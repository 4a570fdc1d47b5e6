//! Writes HCL, laid out as `terraform fmt` would leave it.

use crate::text::is_deceptive;

/// A block or an object. Its attributes come first, and then whatever is nested in it.
pub struct Block {
    head: String,
    attributes: Vec<(&'static str, String)>,
    body: String,
}

impl Block {
    /// `head` is everything before the opening brace.
    pub fn new(head: impl Into<String>) -> Self {
        Self {
            head: head.into(),
            attributes: Vec::new(),
            body: String::new(),
        }
    }

    /// Adds an attribute whose value is HCL already.
    pub fn expression(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.attributes.push((name, value.into()));
        self
    }

    pub fn string(self, name: &'static str, value: &str) -> Self {
        self.expression(name, quoted(value))
    }

    pub fn strings(self, name: &'static str, values: &[String]) -> Self {
        let values: Vec<String> = values.iter().map(|value| quoted(value)).collect();
        self.expression(name, format!("[{}]", values.join(", ")))
    }

    /// Adds a block, after a blank line if this one has attributes.
    pub fn nested(mut self, block: Block) -> Self {
        if !self.attributes.is_empty() {
            self.body.push('\n');
        }
        self.lines(&block.render())
    }

    /// Adds lines of HCL, such as comments, after the attributes.
    pub fn lines(mut self, lines: &str) -> Self {
        for line in lines.lines() {
            if !line.is_empty() {
                self.body += "  ";
            }
            self.body += line;
            self.body.push('\n');
        }
        self
    }

    pub fn render(&self) -> String {
        let width = self
            .attributes
            .iter()
            .map(|(name, _)| name.len())
            .max()
            .unwrap_or_default();
        let mut text = format!("{} {{\n", self.head);
        for (name, value) in &self.attributes {
            text += &format!("  {name:width$} = {value}\n");
        }
        text + &self.body + "}\n"
    }
}

/// A string literal. JSON's would not do, since HCL evaluates `${` and `%{` and has fewer escapes.
fn quoted(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        match character {
            '"' | '\\' => escaped.extend(['\\', character]),
            _ if is_deceptive(character) => escaped += &format!("\\u{:04x}", u32::from(character)),
            _ => escaped.push(character),
        }
    }
    format!("\"{}\"", escaped.replace("${", "$${").replace("%{", "%%{"))
}
