//! RFC 35 constraint queries, as `--requires` takes them.

use crate::error::{excerpt, refuse};
use crate::{Result, limits};
use serde_json::{Value, json};
use std::iter::Peekable;

#[derive(Debug, PartialEq)]
enum Token {
    Open,
    Close,
    And,
    Or,
    Not,
    Minus,
    Term(Option<String>, String),
}

type Tokens = Peekable<std::vec::IntoIter<Token>>;

const REMEDY: &str =
    "join terms such as ssd, host:node[1-4] or rank:0-7 with and, or, not and parentheses";

/// The RFC 31 form of a query.
pub fn parse_query(text: &str) -> Result<Value> {
    let mut tokens = tokens(text)?.into_iter().peekable();
    match expression(&mut tokens, TERM, 0) {
        Some(constraint) if tokens.next().is_none() => Ok(constraint),
        _ => {
            refuse!("{:?} is not a query, or nests deeper than {} levels", excerpt(text), limits::DEPTH; "{REMEDY}")
        }
    }
}

fn tokens(text: &str) -> Result<Vec<Token>> {
    let symbols = |rest: &str| match rest.as_bytes() {
        [b'&', b'&', ..] => Some((Token::And, 2)),
        [b'|', b'|', ..] => Some((Token::Or, 2)),
        [b'&', ..] => Some((Token::And, 1)),
        [b'|', ..] => Some((Token::Or, 1)),
        [b'(', ..] => Some((Token::Open, 1)),
        [b')', ..] => Some((Token::Close, 1)),
        [b'-', ..] => Some((Token::Minus, 1)),
        _ => None,
    };
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let (token, length) = symbols(rest).map_or_else(|| word(rest), Ok)?;
        tokens.push(token);
        rest = rest[length..].trim_start();
    }
    Ok(tokens)
}

fn word(text: &str) -> Result<(Token, usize)> {
    let (mut operator, mut operand, mut quote, mut length) =
        (None, String::new(), None, text.len());
    for (at, c) in text.char_indices() {
        match (quote, c) {
            (Some(open), _) if open == c => quote = None,
            (None, '\'' | '"') => quote = Some(c),
            (None, ':') if operator.is_none() => operator = Some(std::mem::take(&mut operand)),
            (None, _) if c.is_whitespace() || "()&|".contains(c) => {
                length = at;
                break;
            }
            _ => operand.push(c),
        }
    }
    if quote.is_some() || operand.is_empty() {
        refuse!("the term {:?} is unfinished", excerpt(text); "{REMEDY}");
    }
    let token = match text[..length].to_ascii_lowercase().as_str() {
        "and" => Token::And,
        "or" => Token::Or,
        "not" => Token::Not,
        _ => Token::Term(operator, operand),
    };
    Ok((token, length))
}

// How tightly each token binds in Flux's parser. RFC 35 leaves it open, and a job gets Flux's reading.
const TERM: u8 = 1;
const OR: u8 = 2;
const AND: u8 = 3;
const NOT: u8 = 4;

/// Joins operands while the next token binds at least as tightly as `least`.
fn expression(tokens: &mut Tokens, least: u8, mut depth: usize) -> Option<Value> {
    let mut left = operand(tokens, depth)?;
    loop {
        let (binding, operator, inner) = match tokens.peek() {
            None | Some(Token::Close) => return Some(left),
            Some(Token::Term(..) | Token::Open) => (TERM, "and", NOT),
            Some(Token::Or) => (OR, "or", AND),
            Some(Token::And) => (AND, "and", NOT),
            Some(Token::Not | Token::Minus) => (NOT, "and", NOT),
        };
        if binding < least {
            return Some(left);
        }
        tokens.next_if(|token| matches!(token, Token::And | Token::Or));
        if left.get(operator).is_none() {
            (left, depth) = (json!({ operator: [left] }), depth + 1);
        }
        left[operator]
            .as_array_mut()?
            .push(expression(tokens, inner, depth)?);
    }
}

fn operand(tokens: &mut Tokens, depth: usize) -> Option<Value> {
    if depth >= limits::DEPTH {
        return None;
    }
    match tokens.next()? {
        Token::Minus if !matches!(tokens.peek(), Some(Token::Term(..))) => None,
        Token::Minus => Some(json!({ "not": [operand(tokens, depth + 1)?] })),
        Token::Not => Some(json!({ "not": [expression(tokens, NOT, depth + 1)?] })),
        Token::Open => {
            let inner = expression(tokens, TERM, depth + 1)?;
            (tokens.next() == Some(Token::Close)).then_some(inner)
        }
        Token::Term(operator, operand) => Some(match operator.as_deref() {
            None | Some("properties") => {
                json!({ "properties": operand.split(',').collect::<Vec<_>>() })
            }
            Some("host" | "hosts") => json!({ "hostlist": [operand] }),
            Some("rank") => json!({ "ranks": [operand] }),
            Some(other) => json!({ other: [operand] }),
        }),
        _ => None,
    }
}
