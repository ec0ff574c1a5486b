//! Tells the table of a plain context's `CREATE TABLE` from one that the application registers.
//!
//! Both reach the catalog as a `MemTable`, and DataFusion has no hook for the statement. But it
//! optimizes the query, opens the name, optimizes the query again to run it, and then registers the
//! very schema of the first plan.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use datafusion::arrow::datatypes::{Schema, SchemaRef};
use parking_lot::Mutex;

#[derive(Debug, Default)]
pub struct Creations {
    plans: Mutex<Vec<Optimized>>,
    /// The last that was asked about tables since a plan was optimized.
    questions: Mutex<VecDeque<(Question, String, String)>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Question {
    Open,
    Exists,
}

/// A plan that is still alive.
#[derive(Debug)]
struct Optimized {
    schema: Weak<Schema>,
    /// The databases and tables that were opened since.
    asked: Vec<(String, String)>,
    /// How many of those came before the last plan.
    followed: usize,
    /// The one of them that DataFusion has asked us to drop.
    replaced: Option<(String, String)>,
}

/// Its own lookup is the next but for those of other tasks.
const MAX_ASKED: usize = 64;

impl Creations {
    pub fn note_plan(&self, schema: &SchemaRef) {
        self.forget_questions();
        let mut plans = self.plans.lock();
        plans.retain(|plan| plan.schema.strong_count() > 0);
        plans.iter_mut().for_each(|plan| plan.followed = plan.asked.len());
        if !plans.iter().any(|plan| plan.schema.as_ptr() == Arc::as_ptr(schema)) {
            let (asked, followed, replaced) = Default::default();
            plans.push(Optimized { schema: Arc::downgrade(schema), asked, followed, replaced });
        }
    }

    pub(super) fn forget_questions(&self) {
        self.questions.lock().clear();
    }

    pub(super) fn note(&self, question: Question, database: &str, table: &str) {
        let mut questions = self.questions.lock();
        questions.truncate(MAX_ASKED);
        questions.push_front((question, database.to_owned(), table.to_owned()));
        for plan in self.plans.lock().iter_mut() {
            if question == Question::Open && plan.asked.len() < MAX_ASKED {
                plan.asked.push((database.to_owned(), table.to_owned()));
            }
        }
    }

    /// A statement drops a table before it runs its query, so what came earlier was the application's.
    pub(super) fn note_drop(&self) {
        for plan in self.plans.lock().iter_mut() {
            plan.asked.drain(..std::mem::take(&mut plan.followed));
        }
    }

    /// Whether it is the first half of a `CREATE OR REPLACE EXTERNAL TABLE`, which drops as `DROP` does.
    pub(super) fn is_replacing_external(&self, database: &str, table: &str) -> bool {
        let questions = std::mem::take(&mut *self.questions.lock());
        let own = questions.iter().filter(|(_, d, t)| d == database && t == table);
        own.map(|(question, ..)| *question).take(3).eq([
            Question::Open,
            Question::Exists,
            Question::Open,
        ])
    }

    /// Whether a request to drop this table is the first half of a `CREATE OR REPLACE TABLE`.
    pub(super) fn begin_replacing(&self, database: &str, table: &str) -> bool {
        let (name, mut found) = ((database.to_owned(), table.to_owned()), false);
        for plan in self.plans.lock().iter_mut() {
            if plan.schema.strong_count() > 0 && plan.asked.contains(&name) {
                (plan.replaced, found) = (Some(name.clone()), true);
            }
        }
        found
    }

    /// If a statement made this schema for this name, whether it replaces a table.
    pub(super) fn take(&self, database: &str, table: &str, schema: &SchemaRef) -> Option<bool> {
        let (name, mut plans) = ((database.to_owned(), table.to_owned()), self.plans.lock());
        let is_it = |p: &Optimized| {
            p.schema.as_ptr() == Arc::as_ptr(schema) && p.asked[..p.followed].contains(&name)
        };
        let position = plans.iter().position(is_it)?;
        Some(plans.swap_remove(position).replaced == Some(name))
    }
}
