//! RFC 46 shapes, such as `slot=4/node/[core=2+;memory=4{unit:GB}]`.

use crate::error::excerpt;
use crate::{InputError, Result, limits};
use serde_json::{Map, Value};

/// The RFC 14 `resources` list that a shape stands for.
pub fn parse_shape(text: &str) -> Result<Value> {
    let mut parser = Parser {
        text,
        rest: text,
        slots: 0,
        unlabelled: 0,
    };
    let resources = parser.list(0)?;
    if !parser.rest.trim().is_empty() {
        return Err(parser.expected("the end; siblings go in brackets"));
    }
    if parser.slots > 1 && parser.unlabelled > 0 {
        return Err(InputError::new(
            "a shape with several slots needs a label on each",
            "write them as slot=4{name}/...",
        ));
    }
    Ok(resources)
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    slots: usize,
    unlabelled: usize,
}

impl<'a> Parser<'a> {
    fn expected(&self, what: &str) -> InputError {
        let column = self.text[..self.text.len() - self.rest.len()]
            .chars()
            .count()
            + 1;
        InputError::new(
            format!("expected {what} in the shape {:?}", excerpt(self.text)),
            "write type=count{key:value}/child, such as slot=4/node/[core=2;gpu]",
        )
        .at(format!("character {column}"))
    }

    fn eat(&mut self, symbol: char) -> bool {
        self.rest
            .trim_start()
            .strip_prefix(symbol)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn need(&mut self, symbol: char) -> Result<()> {
        if self.eat(symbol) {
            Ok(())
        } else {
            Err(self.expected(&format!("'{symbol}'")))
        }
    }

    fn until(&mut self, stops: &str) -> &'a str {
        let (word, rest) = self.rest.split_at(
            self.rest
                .find(|c| stops.contains(c))
                .unwrap_or(self.rest.len()),
        );
        self.rest = rest;
        word.trim()
    }

    fn name(&mut self) -> Result<&'a str> {
        if self.eat('"') {
            let name = self.until("\"");
            return self.need('"').map(|()| name);
        }
        Some(self.until("[]{}=/;:,\""))
            .filter(|name| !name.is_empty())
            .ok_or_else(|| self.expected("a name"))
    }

    fn shallow(&self, depth: usize) -> Result<()> {
        if 2 * depth < limits::DEPTH {
            Ok(())
        } else {
            Err(self.expected("less nesting"))
        }
    }

    fn list(&mut self, depth: usize) -> Result<Value> {
        self.shallow(depth)?;
        let bracketed = self.eat('[');
        let mut vertices = vec![self.vertex(depth)?];
        if bracketed {
            while self.eat(';') {
                vertices.push(self.vertex(depth)?);
            }
            self.need(']')?;
        }
        Ok(vertices.into())
    }

    fn vertex(&mut self, depth: usize) -> Result<Value> {
        let kind = self.name()?;
        let mut vertex = Map::new();
        vertex.insert("type".into(), kind.into());
        vertex.insert(
            "count".into(),
            if self.eat('=') {
                self.count()?
            } else {
                1.into()
            },
        );
        let mut open = self.eat('{') && !self.eat('}');
        if kind == "slot" || kind == "xor_slot" {
            self.slots += 1;
            self.unlabelled += usize::from(!open);
            vertex.insert(
                "label".into(),
                if open { self.name()? } else { "default" }.into(),
            );
            if open && !self.eat(',') {
                self.need('}')?;
                open = false;
            }
        }
        if open {
            vertex.extend(self.items(depth)?);
        }
        if self.eat('/') {
            vertex.insert("with".into(), self.list(depth + 1)?);
        }
        Ok(vertex.into())
    }

    fn count(&mut self) -> Result<Value> {
        let bracketed = self.eat('[');
        let count = self.until("[]{}/;");
        if bracketed {
            self.need(']')?;
        }
        Ok(count
            .parse::<u64>()
            .map_or_else(|_| count.into(), Value::from))
    }

    /// The items of a dictionary, up to its closing brace.
    fn items(&mut self, depth: usize) -> Result<Map<String, Value>> {
        self.shallow(depth)?;
        let mut items = Map::new();
        loop {
            let truth = self.eat('+') || !self.eat('-');
            let key = self.name()?;
            let value = if self.eat(':') {
                self.value(depth + 1)?
            } else {
                truth.into()
            };
            items.insert(if key == "x" { "exclusive" } else { key }.into(), value);
            if !self.eat(',') {
                return self.need('}').map(|()| items);
            }
        }
    }

    fn value(&mut self, depth: usize) -> Result<Value> {
        if self.eat('{') {
            return Ok(if self.eat('}') {
                Map::new()
            } else {
                self.items(depth)?
            }
            .into());
        }
        let mut json = serde_json::Deserializer::from_str(self.rest).into_iter::<Value>();
        match json.next() {
            Some(Ok(value)) => {
                self.rest = &self.rest[json.byte_offset()..];
                Ok(value)
            }
            _ => self.name().map(Value::from),
        }
    }
}
