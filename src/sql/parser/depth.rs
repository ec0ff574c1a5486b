//! Refuses a statement whose tree would be deep enough to overflow the stack.
//!
//! The parser limits its own recursion in expressions only, and it builds `a + b + c + …` in a
//! loop. Whatever then walks or drops the tree recurses, so the depth is bounded from the tokens.

use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use headwater_base::{Error, Result};

const MAX_CHAIN: usize = 1000;
/// Planning a join takes far more stack and time than planning an operator.
const MAX_JOINS: usize = 100;
/// JSON's `->` is a call, whose planning takes more stack than an operator's.
const ARROW_WEIGHT: usize = 10;
const MAX_BRACKETS: usize = 100;

/// Operators by how loosely they bind. Each ends the chains of those before it.
#[derive(Clone, Copy)]
enum Tier {
    Value,
    Condition,
    Query,
}

/// What stands between two brackets, which `CASE … END` and a type's `<…>` also are.
#[derive(Default)]
struct Group {
    opener: Option<Keyword>,
    /// There a comma is a join.
    is_in_from: bool,
    /// Whether its strings spell Arrow's types, whose parser has no limit.
    spells_type: bool,
    chains: [usize; 3],
    longest: [usize; 3],
    deepest_inside: usize,
}

impl Group {
    fn depth(&self) -> usize {
        self.longest.iter().sum::<usize>() + self.deepest_inside
    }

    fn end_chains_below(&mut self, tier: Tier) {
        self.chains[..tier as usize].fill(0);
    }

    fn chain(&mut self, tier: Tier) {
        self.end_chains_below(tier);
        self.chains[tier as usize] += 1;
        self.longest[tier as usize] = self.longest[tier as usize].max(self.chains[tier as usize]);
    }

    fn join(&mut self) {
        (0..MAX_CHAIN / MAX_JOINS).for_each(|_| self.chain(Tier::Query));
    }

    fn note_clause(&mut self, previous: Keyword, keyword: Keyword) {
        match keyword {
            FROM if !matches!(previous, DISTINCT | AS) => self.is_in_from = true,
            SELECT | WHERE | BY | SET | WINDOW | RETURNING | VALUES => self.is_in_from = false,
            _ => {}
        }
    }
}

pub fn check(tokens: &[TokenWithSpan]) -> Result<()> {
    let (mut outer, mut group, mut previous) = (Vec::new(), Group::default(), NoKeyword);
    let mut is_arrow_cast = false;
    for token in tokens.iter().map(|token| &token.token) {
        let keyword = if let Token::Word(word) = token { word.keyword } else { NoKeyword };
        let in_type = matches!(group.opener, Some(ARRAY | MAP | ROW | STRUCT));
        let (mut opens, mut closes) = (None, 0);
        if group.spells_type {
            token.to_string().matches('(').for_each(|_| group.chain(Tier::Query));
        }
        group.note_clause(previous, keyword);
        match (token, keyword) {
            (Token::Whitespace(_), _) => continue,
            // A query of `WITH` may read the one before it.
            (Token::LParen, _) if matches!(previous, AS | MATERIALIZED) => {
                group.chain(Tier::Query);
                opens = Some(NoKeyword);
            }
            (Token::LParen | Token::LBrace, _) => opens = Some(NoKeyword),
            (Token::LBracket, _) => {
                group.chain(Tier::Value);
                opens = Some(NoKeyword);
            }
            (Token::Lt, _) if matches!(previous, ARRAY | MAP | ROW | STRUCT) => {
                opens = Some(previous)
            }
            (_, CASE | EXPLAIN | PREPARE) => opens = Some(keyword),
            (_, DESC | DESCRIBE) if previous == keyword => opens = Some(keyword),
            (Token::RParen | Token::RBrace | Token::RBracket, _) => closes = 1,
            (Token::Gt, _) if in_type => closes = 1,
            (Token::ShiftRight, _) if in_type => closes = 2,
            (_, END) if group.opener == Some(CASE) => closes = 1,
            (Token::Comma, _) if group.is_in_from => group.join(),
            (Token::Comma, _) | (_, WHEN) => group.end_chains_below(Tier::Query),
            (_, UNION | EXCEPT | INTERSECT | MINUS) => group.chain(Tier::Query),
            (_, JOIN | VIEW) if keyword == JOIN || previous == LATERAL => group.join(),
            (Token::Arrow | Token::LongArrow, _) => {
                (0..ARROW_WEIGHT).for_each(|_| group.chain(Tier::Value));
            }
            (_, AND | OR | XOR) => group.chain(Tier::Condition),
            (_, AT | BETWEEN | COLLATE | DIV | ILIKE | IN | IS | LIKE | NOTNULL | OPERATOR)
            | (_, MEMBER | OVERLAPS | REGEXP | RLIKE | SIMILAR) => group.chain(Tier::Value),
            (Token::Word(_) | Token::Number(..) | Token::SingleQuotedString(_), _) => {}
            (Token::Period | Token::Placeholder(_) | Token::SemiColon, _) => {}
            _ => group.chain(Tier::Value),
        }
        previous = keyword;
        if opens.is_some() {
            let spells_type = is_arrow_cast || group.spells_type;
            let inner = Group { opener: opens, spells_type, ..Group::default() };
            outer.push(std::mem::replace(&mut group, inner));
        }
        is_arrow_cast = matches!(token, Token::Word(word)
            if ["arrow_cast", "arrow_try_cast"].iter().any(|it| word.value.eq_ignore_ascii_case(it)));
        for enclosing in std::iter::from_fn(|| outer.pop()).take(closes) {
            let deepest_inside = enclosing.deepest_inside.max(group.depth());
            group = Group { deepest_inside, ..enclosing };
        }
        if outer.len() > MAX_BRACKETS {
            return Err(Error::invalid(format!("brackets nest at most {MAX_BRACKETS} deep")));
        }
        if group.depth() > MAX_CHAIN {
            return Err(Error::invalid(format!(
                "a statement chains at most {MAX_CHAIN} operators or unions, or {MAX_JOINS} \
                 joins or arrows: use IN (…) or VALUES, or group the terms in brackets"
            )));
        }
    }
    Ok(())
}
