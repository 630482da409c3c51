//! The text of `--given` in; the functions that it supplies, as formulas or as columns, out.

use super::super::task::Task;
use super::super::{explain, items};
use super::calls::{apply, density_ratio, is_scale_free, replace_calls};
use super::sheet::add_column;
use crate::data::{Accept, Column, Data, Request};
use crate::diagnostic::{Error, Result, name_list, number};
use crate::eval::evaluate;
use crate::expr::{Expr, Op, Rewriter, Role};
use crate::model::{Definition, Kind, Model, Variable};

#[derive(Default)]
pub struct Given {
    formulas: Vec<Definition>,
    columns: Vec<GivenColumn>,
    /// As the user wrote them.
    texts: Vec<String>,
}

/// The values of a function at the rows' own arguments, or with some of them held at numbers.
struct GivenColumn {
    function: Variable,
    held: Vec<Option<f64>>,
    column: usize,
    /// Once it has been read.
    leaf: Expr,
}

impl Given {
    /// Also returns the rest of the text, which gives finite nuisances.
    pub fn parse(model: &Model, data: &Data, text: &str) -> Result<(Self, String)> {
        let (mut given, mut formulas, mut rest) = (Self::default(), vec![], vec![]);
        for item in items::split(text).into_iter().map(str::trim).filter(|item| !item.is_empty()) {
            let (left, right) = item.split_once('=').unwrap_or((item, ""));
            let (name, arguments) = left.split_once('(').unwrap_or((left, ""));
            let Some(function) = model.with_role(Role::Function).find(|f| f.name == name.trim())
            else {
                rest.push(item);
                continue;
            };
            given.texts.push(item.into());
            let (right, error) = (right.trim(), model.settings("--given", item).err());
            let is_word =
                right.starts_with('`') || right.chars().all(|c| c == '_' || c.is_alphanumeric());
            let label = right.trim_matches('`');
            if error.is_some()
                && function.kind == Kind::Function
                && (is_word || data.find(label).is_some())
            {
                given.add_column(function, arguments, data.resolve(label)?)?;
            } else {
                formulas.push(item);
            }
        }
        given.formulas = model.settings("--given", &formulas.join(","))?.functions;
        for formula in &given.formulas {
            let name = &formula.name;
            if formula.body.has(Role::Function) || formula.body.has(Role::Latent) {
                let message = format!("`{name}` must be given in observed names and parameters");
                return Err(Error::input(message).at(&formula.span));
            } else if given.columns.iter().any(|column| column.function.name == *name) {
                return Err(Error::input(format!("`{name}` is given twice")).at(&formula.span));
            }
        }
        Ok((given, rest.join(",")))
    }

    fn add_column(&mut self, function: &Variable, arguments: &str, column: usize) -> Result<()> {
        let (declared, written) = (function.expr.args(), arguments.trim().trim_end_matches(')'));
        let mut held = vec![None; declared.len()];
        if !written.is_empty() {
            let written = items::split(written);
            let fits = |(text, own): (&&str, &Expr)| match text.trim().parse::<f64>() {
                Ok(_) => own.shape().is_none(),
                Err(_) => own.symbol().is_none() || text.trim() == own.name(),
            };
            if written.len() != declared.len() || !written.iter().zip(declared).all(fits) {
                let message = format!(
                    "a column gives `{}`, or that with numbers for some arguments",
                    function.expr
                );
                return Err(Error::input(message).at(&function.span));
            }
            held = written.iter().map(|text| text.trim().parse().ok()).collect();
        }
        if self.columns.iter().any(|own| own.function.name == function.name && own.held == held) {
            return Err(Error::input(format!("`{}` is given twice", function.name)));
        }
        self.columns.push(GivenColumn {
            function: function.clone(),
            held,
            column,
            leaf: 0.0.into(),
        });
        Ok(())
    }

    /// Adds the columns to the task's frame, and checks what was given against the declarations.
    pub fn read(&mut self, task: &mut Task, data: &Data) -> Result<()> {
        self.formulas.iter().try_for_each(|formula| check_formula(task, formula))?;
        if self.columns.is_empty() {
            return Ok(());
        }
        let request = |own: &GivenColumn| Request { column: own.column, accept: Accept::Numbers };
        let table = data.read(&self.columns.iter().map(request).collect::<Vec<_>>())?;
        for (own, cells) in self.columns.iter_mut().zip(&table.columns) {
            let Column::Numbers(cells) = cells else { unreachable!("numbers were asked for") };
            let values: Vec<f64> =
                (0..task.frame.count).map(|r| cells[task.frame.source_row(r)]).collect();
            let label = &data.names()[own.column];
            check_values(task, &own.function, label, &values)?;
            own.leaf = add_column(task, label, values);
        }
        Ok(())
    }

    pub fn has(&self, name: &str) -> bool {
        self.formulas.iter().any(|formula| formula.name == name)
            || self.columns.iter().any(|column| column.function.name == name)
    }

    pub fn has_columns(&self) -> bool {
        !self.columns.is_empty()
    }

    /// A scalar with every given function put in.
    pub fn inline(&self, task: &Task, scalar: &Expr) -> Result<Expr> {
        let instance = &task.instance;
        replace_calls(scalar, |call| {
            let Some(function) = instance.model.declaration(call) else { return Ok(None) };
            let Some(formula) = self.formulas.iter().find(|own| own.name == function.name) else {
                return self
                    .has(&function.name)
                    .then(|| self.in_columns(task, function, call))
                    .transpose();
            };
            let (locals, body) = lowered(task, formula);
            Ok(Some(match function.kind {
                Kind::Density { .. } if is_scale_free(scalar, &function.name) => {
                    let log_density = body.log().stable();
                    density_ratio(call, &locals[0], &log_density.derivative(&locals[0]))
                }
                _ => apply(call, &locals, &body),
            }))
        })
    }

    /// A call as a choice among the columns.
    fn in_columns(&self, task: &Task, function: &Variable, call: &Expr) -> Result<Expr> {
        let lower = |expr: &Expr| task.instance.entries(expr);
        let (mut cases, mut switches) = (vec![], vec![]);
        for column in self.columns.iter().filter(|own| own.function.name == function.name) {
            let at = |(own, held): (&Expr, &Option<f64>)| {
                held.map_or_else(|| lower(own), |x| vec![x.into()])
            };
            let arguments: Vec<Expr> =
                function.expr.args().iter().zip(&column.held).flat_map(at).collect();
            match arguments.iter().zip(call.args()).filter(|(a, b)| a != b).collect::<Vec<_>>()[..]
            {
                [] => cases.insert(0, (None, &column.leaf)),
                [(value, switch)]
                    if switch.range().is_indicator() && (value.is(0.0) || value.is(1.0)) =>
                {
                    switches.push(switch);
                    cases.push((Some(switch.equals(value)), &column.leaf));
                }
                _ => {}
            }
        }
        let is_plain =
            matches!(call.op(), Op::Call(_, orders) if orders.iter().all(|&order| order == 0));
        match &cases[..] {
            [(None, leaf), ..] if is_plain => Ok((*leaf).clone()),
            [(Some(test), a), (_, b)] if is_plain && switches[0] == switches[1] => Ok(test.select(*a, *b)),
            _ => Err(Error::input(format!("the equation needs `{}` where no given column has it", function.name))
                .at(&function.span)
                .help("give a formula, or a column for each call, as in `--given 'mu(1,x)=treated,mu(0,x)=control'`")),
        }
    }

    /// The end of the method's description.
    pub fn describe(&self, task: &Task, point: &[f64]) -> String {
        let finite = (!task.given.is_empty()).then(|| explain::values(task, point, &task.given));
        let all: Vec<String> = self.texts.iter().cloned().chain(finite).collect();
        if all.is_empty() { String::new() } else { format!(", given {}", all.join(", ")) }
    }
}

/// The scalar arguments and the body of a formula.
fn lowered(task: &Task, formula: &Definition) -> (Vec<Expr>, Expr) {
    let locals = formula.parameters.iter().flat_map(|own| task.instance.entries(own)).collect();
    (locals, task.instance.scalar(&formula.body))
}

fn check_formula(task: &Task, formula: &Definition) -> Result<()> {
    let mut functions = task.instance.model.with_role(Role::Function);
    let Some(function) = functions.find(|own| own.name == formula.name) else { return Ok(()) };
    let (locals, body) = lowered(task, formula);
    let refuse =
        |what: &str| Err(Error::input(format!("`{}` {what}", formula.name)).at(&formula.span));
    let Kind::Density { symmetric } = function.kind else {
        let value = apply(&task.instance.scalar(&function.expr), &locals, &body);
        let unread = value
            .variables()
            .into_iter()
            .filter(|v| v.is_random() && !task.inputs.columns.contains(v));
        let unread: Vec<String> =
            unread.filter(|v| !task.inputs.uniforms.contains(v)).map(|v| v.name()).collect();
        return match &unread[..] {
            [] if value.has_parameters() => Ok(()),
            [] => check_values(task, function, &formula.name, &task.frame.evaluate(&value, &[])?),
            _ => {
                refuse(&format!("is given in {}, which the model does not use", name_list(unread)))
            }
        };
    };
    if formula.support.ends().iter().any(|end| end.value().is_none_or(f64::is_finite)) {
        return refuse("must be positive on the whole line, or its score has no mean of zero");
    }
    let at = |u: f64| {
        let density = Rewriter::replacing([(locals[0].clone(), u.into())]).substitute(&body);
        evaluate(&[density], &task.named(&task.start)).map(|values| values[0])
    };
    for u in (-12..12).map(|k| 0.7 * 3_f64.powi(k)).filter(|_| symmetric) {
        if (at(u)? - at(-u)?).abs() > 1e-9 * at(u)? {
            return refuse("is declared symmetric about zero, but this density is not");
        }
    }
    Ok(())
}

fn check_values(task: &Task, function: &Variable, label: &str, values: &[f64]) -> Result<()> {
    let range = function.expr.range();
    let Some(row) =
        values.iter().position(|x| !x.is_finite() || !(range.low..=range.high).contains(x))
    else {
        return Ok(());
    };
    let (place, name) = (task.frame.locate(row), &function.name);
    Err(Error::input(match values[row] {
        x if x.is_nan() => format!("`{label}` has no value in {place}"),
        x => format!("`{label}` is {} in {place}, outside the set of `{name}`", number(x)),
    })
    .at(&function.span))
}
