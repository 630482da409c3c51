//! The text of `--bind` and a table's header in; for each observed name, what to read out.

use crate::data::{Accept, Request};
use crate::diagnostic::{Error, Result, Source};
use crate::expr::{Expr, Range, Role, Size, Sizes};
use crate::limits::ENTRIES;
use crate::model::{Variable, lower_column_expression};
use crate::syntax::{parse_column_expression, tree::Name};
use crate::{Data, Model};

/// One of the comma-separated parts of a binding. A text column gives several entries.
pub struct Item {
    pub label: String,
    /// In the stand-ins of the requests.
    pub expr: Expr,
}

pub struct Binding<'m> {
    pub variable: &'m Variable,
    pub items: Vec<Item>,
    /// Whether the user wrote it, so that its labels can name coefficients.
    pub is_explicit: bool,
}

/// Collects the columns to read.
pub struct Reading<'d, 'a> {
    data: &'d Data<'a>,
    pub requests: Vec<Request>,
}

/// The variable that stands for the column of a request.
pub fn stand_in(request: usize) -> Expr {
    Expr::local("column", request as u64, Range::REAL)
}

impl<'d, 'a> Reading<'d, 'a> {
    pub fn new(data: &'d Data<'a>) -> Self {
        Self { data, requests: vec![] }
    }

    /// A binding for each name that is in `bind` or that `is_used` accepts.
    pub fn bindings<'m>(
        &mut self,
        model: &'m Model,
        bind: &[(String, String)],
        sizes: &Sizes,
        is_used: impl Fn(&Variable) -> bool,
    ) -> Result<Vec<Binding<'m>>> {
        let observed = || model.with_role(Role::Observed);
        for (position, (name, _)) in bind.iter().enumerate() {
            if observed().all(|variable| variable.name != *name) {
                let error = Error::input(format!("the model observes no `{name}` to bind"));
                let names = || observed().map(|variable| variable.name.as_str());
                let listed = crate::diagnostic::name_list(names());
                return Err(error.suggest(name, names()).help(format!("it observes {listed}")));
            } else if bind[..position].iter().any(|earlier| earlier.0 == *name) {
                return Err(Error::input(format!("`{name}` is bound twice")));
            }
        }
        let mut bindings = vec![];
        for variable in observed() {
            let text = bind.iter().find(|pair| pair.0 == variable.name).map(|pair| &pair.1);
            let items = match text {
                Some(text) => self.written(variable, text)?,
                None if is_used(variable) => self.by_default(variable, sizes)?,
                None => continue,
            };
            bindings.push(Binding { variable, items, is_explicit: text.is_some() });
        }
        Ok(bindings)
    }

    fn request(&mut self, column: usize, accept: Accept) -> Expr {
        let request = Request { column, accept };
        let known = self.requests.iter().position(|other| *other == request);
        stand_in(known.unwrap_or_else(|| {
            self.requests.push(request);
            self.requests.len() - 1
        }))
    }

    fn whole_column(&mut self, column: usize, accept: Accept) -> Item {
        Item { label: self.data.names()[column].clone(), expr: self.request(column, accept) }
    }

    fn by_default(&mut self, variable: &Variable, sizes: &Sizes) -> Result<Vec<Item>> {
        let (name, data) = (&variable.name, self.data);
        let repair = |error: Error| match variable.expr.shape() {
            Some(_) => {
                error.help(format!("list the columns of `{name}`, as in `--bind {name}=1,age`"))
            }
            None => error.help(format!("say which column it is with `--bind {name}=COLUMN`")),
        };
        let numbered =
            |i: usize| data.find(&format!("{name}{i}")).or(data.find(&format!("{name}[{i}]")));
        let length = Size::of(variable.expr.shape()).resolve(sizes);
        let columns: Vec<usize> = match (variable.expr.shape(), length) {
            (None, _) => vec![data.resolve(name).map_err(repair)?],
            _ if numbered(1).is_none() && data.find(name).is_some() => vec![data.resolve(name)?],
            (_, None) if numbered(1).is_some() => (1..).map_while(numbered).collect(),
            _ => (1..=length.unwrap_or(1))
                .map(|i| numbered(i).map_or_else(|| data.resolve(&format!("{name}{i}")), Ok))
                .collect::<Result<_>>()
                .map_err(repair)?,
        };
        require_length(variable, columns.len())?;
        Ok(columns.into_iter().map(|column| self.whole_column(column, Accept::Numbers)).collect())
    }

    fn written(&mut self, variable: &Variable, text: &str) -> Result<Vec<Item>> {
        let is_vector = variable.expr.shape().is_some();
        let parts = if self.data.find(text).is_some() { vec![text] } else { split(text) };
        if !is_vector && parts.len() > 1 {
            let name = &variable.name;
            let error =
                Error::input(format!("`{name}` is one number, but is bound to {}", parts.len()));
            return Err(error
                .at(&variable.span)
                .help(format!("a vector is declared as `{name}[p]`")));
        }
        require_length(variable, parts.len())?;
        parts.into_iter().map(|part| self.item(variable, part.trim(), is_vector)).collect()
    }

    fn item(&mut self, variable: &Variable, text: &str, is_vector: bool) -> Result<Item> {
        let name = &variable.name;
        if text.is_empty() {
            return Err(Error::input(format!("the binding of `{name}` has an empty item")));
        }
        let plain = if is_vector { Accept::NumbersOrText } else { Accept::Numbers };
        let unquoted = |text: &'_ str| text.trim().trim_matches('`').to_owned();
        // A number stays a number, even beside a column that is called `1`.
        if let Some(column) =
            self.data.find(&unquoted(text)).filter(|_| text.parse::<u64>().is_err())
        {
            return Ok(self.whole_column(column, plain));
        } else if let Some(inner) = text.strip_prefix("factor(").and_then(|t| t.strip_suffix(')')) {
            if !is_vector {
                let error =
                    Error::input(format!("`{text}` is a vector, but `{name}` is one number"));
                return Err(error.at(&variable.span));
            }
            return Ok(self.whole_column(self.data.resolve(&unquoted(inner))?, Accept::Labels));
        }
        let term = parse_column_expression(&Source::new(format!("--bind {name}"), text));
        let term = term.map_err(|error| {
            let names = self.data.names().iter().map(String::as_str);
            error
                .help("no column has this name; in a formula, put a name with spaces or signs in backquotes")
                .suggest(text, names)
        })?;
        let expr = lower_column_expression(&term, &mut |column: &Name| {
            let found = self.data.resolve(&column.text).map_err(|error| error.at(&column.span))?;
            Ok(self.request(found, Accept::Numbers))
        })?;
        if expr.shape().is_some() {
            let error = Error::input("each item of a binding is one number in each row");
            return Err(error.at(&term.span).help("list the items with commas, without brackets"));
        }
        let expr = crate::expr::Expander::new(&Sizes::new()).scalar(&expr);
        Ok(Item { label: text.into(), expr: expr.stable() })
    }
}

fn require_length(variable: &Variable, length: usize) -> Result<()> {
    if length <= ENTRIES {
        return Ok(());
    }
    let name = &variable.name;
    Err(Error::input(format!("`{name}` is bound to {length} columns, and the limit is {ENTRIES}")))
}

/// The parts between the commas that stand outside brackets and backquotes.
pub fn split(text: &str) -> Vec<&str> {
    let (mut depth, mut is_quoted) = (0, false);
    let is_separator = |c: char| {
        match c {
            '`' => is_quoted = !is_quoted,
            '(' | '[' if !is_quoted => depth += 1,
            ')' | ']' if !is_quoted => depth -= 1,
            _ => {}
        }
        c == ',' && depth == 0 && !is_quoted
    };
    text.split(is_separator).collect()
}
