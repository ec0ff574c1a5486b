//! The clauses that DataFusion parses and does not plan, spelled with those that it does.

use datafusion::common::{Result, not_impl_err};
use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArguments, GroupByExpr, GroupByWithModifier, Ident, Join,
    JoinConstraint, JoinOperator, LateralView, LimitClause, ObjectNamePart, Query, Select,
    SelectItem, TableAlias, TableAliasColumnDef, TableFactor, TableWithJoins, Value,
};

use super::parts::{number, placed_results};
use crate::sql::corrections::unnest::{EXPLODE, POSEXPLODE};

/// `FETCH FIRST n ROWS ONLY` is `LIMIT n`.
pub fn fetch_as_limit(query: &mut Query) -> Result<()> {
    let Some(fetch) = query.fetch.take() else { return Ok(()) };
    if fetch.with_ties || fetch.percent {
        return not_impl_err!(
            "FETCH with TIES or PERCENT is not supported: filter by rank() or cume_dist()"
        );
    }
    let offset = match query.limit_clause.take() {
        None => None,
        Some(LimitClause::LimitOffset { limit: None, offset, limit_by }) if limit_by.is_empty() => {
            offset
        }
        Some(_) => return not_impl_err!("a query has both LIMIT and FETCH: keep one"),
    };
    let limit = Some(fetch.quantity.unwrap_or_else(|| number(1)));
    query.limit_clause = Some(LimitClause::LimitOffset { limit, offset, limit_by: Vec::new() });
    Ok(())
}

/// `GROUP BY a, b WITH ROLLUP` is `GROUP BY ROLLUP (a, b)`. DataFusion would drop the words.
pub fn modifier_as_grouping_sets(select: &mut Select) -> Result<()> {
    let (keys, sets): (_, fn(_) -> _) = match &select.group_by {
        GroupByExpr::All(words) | GroupByExpr::Expressions(_, words) if words.is_empty() => {
            return Ok(());
        }
        GroupByExpr::Expressions(keys, words) if words[..] == [GroupByWithModifier::Rollup] => {
            (keys, Expr::Rollup)
        }
        GroupByExpr::Expressions(keys, words) if words[..] == [GroupByWithModifier::Cube] => {
            (keys, Expr::Cube)
        }
        _ => {
            return not_impl_err!(
                "this modifier of GROUP BY is not supported: write GROUP BY ROLLUP (…), CUBE (…) \
                 or GROUPING SETS (…)"
            );
        }
    };
    // Within those, a number would be a constant and not a position.
    let result_at = |key: &Expr| {
        let Expr::Value(position) = key else { return None };
        let index = position.to_string().parse::<usize>().ok()?.checked_sub(1)?;
        match placed_results(select).nth(index)? {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
            _ => None,
        }
    };
    let keys = keys.iter().map(|key| vec![result_at(key).unwrap_or(key).clone()]).collect();
    select.group_by = GroupByExpr::Expressions(vec![sets(keys)], Vec::new());
    Ok(())
}

/// Spark's `LATERAL VIEW` is a join of all the tables before it.
pub fn lateral_views_as_joins(select: &mut Select) -> Result<()> {
    if select.lateral_views.is_empty() {
        return Ok(());
    }
    let mut tables = std::mem::take(&mut select.from).into_iter();
    let Some(mut all) = tables.next() else {
        return not_impl_err!("LATERAL VIEW needs a table: write FROM unnest(…)");
    };
    all.joins.extend(tables.map(|table| join(as_one(table), false)));
    for view in std::mem::take(&mut select.lateral_views) {
        all.joins.push(exploded(view)?);
    }
    select.from = vec![all];
    Ok(())
}

fn as_one(table: TableWithJoins) -> TableFactor {
    match table.joins.is_empty() {
        true => table.relation,
        false => TableFactor::NestedJoin { table_with_joins: table.into(), alias: None },
    }
}

fn join(relation: TableFactor, is_outer: bool) -> Join {
    let join_operator = match is_outer {
        true => JoinOperator::Left(JoinConstraint::On(Expr::value(Value::Boolean(true)))),
        false => JoinOperator::CrossJoin(JoinConstraint::None),
    };
    Join { relation, global: false, join_operator }
}

fn exploded(view: LateralView) -> Result<Join> {
    let LateralView { lateral_view, lateral_view_name, lateral_col_alias, outer } = view;
    let refusal = || not_impl_err!("LATERAL VIEW takes explode(…) or posexplode(…), of one value");
    let (
        Expr::Function(Function { name, args: FunctionArguments::List(list), .. }),
        [ObjectNamePart::Identifier(table)],
    ) = (lateral_view, &lateral_view_name.0[..])
    else {
        return refusal();
    };
    let name = name.to_string().to_lowercase();
    let function = match name.strip_suffix("_outer").unwrap_or(&name) {
        "explode" if list.args.len() == 1 => EXPLODE,
        "posexplode" if list.args.len() == 1 => POSEXPLODE,
        _ => return refusal(),
    };
    let column = |name| TableAliasColumnDef { name, data_type: None };
    let columns = lateral_col_alias.into_iter().map(column).collect();
    let relation = TableFactor::Function {
        lateral: true,
        name: Ident::new(function).into(),
        args: list.args,
        with_ordinality: false,
        alias: Some(TableAlias { explicit: true, name: table.clone(), columns, at: None }),
    };
    Ok(join(relation, outer || name.ends_with("_outer")))
}
