//! Scalar graphs in, the text of one function out, with each shared subexpression computed once.

use super::integrals::RuleCall;
use super::language::{Syntax, fill};
use super::learned::CALLBACK;
use super::text::{Identifiers, comment};
use crate::expr::{Binary, Binding, Expr, Map, Op, Phrase, Unary, commas, nodes};

/// An expression longer than this gets a line of its own.
const LONGEST: usize = 56;

/// A function of the generated code, in no language yet.
pub struct Routine {
    pub name: String,
    pub purpose: String,
    /// The inputs that are the same in every row.
    pub fixed: Vec<Expr>,
    /// The inputs that are not; `None` for a function that is called once.
    pub columns: Option<Vec<Expr>>,
    /// Each with what it is, if that needs saying.
    pub outputs: Vec<(Expr, String)>,
}

pub struct Printer<'a> {
    pub syntax: &'static Syntax,
    pub identifiers: Identifiers,
    /// The nodes that go by a name of the user's.
    pub names: Map<String>,
    pub knowns: &'a Map<f64>,
}

impl Printer<'_> {
    pub fn routine(&mut self, routine: &Routine) -> String {
        let syntax = self.syntax;
        let frame = &syntax.frames[usize::from(routine.columns.is_some())];
        let columns = routine.columns.as_deref().unwrap_or_default();
        let index = |position: usize| (position + syntax.first_index).to_string();
        let mut sources: Map<String> = Map::default();
        for (position, input) in routine.fixed.iter().enumerate() {
            sources.insert(input.clone(), fill(syntax.element, &["fixed", &index(position)]));
        }
        for (position, input) in columns.iter().enumerate() {
            sources.insert(input.clone(), fill(frame.column, &[&index(position)]));
        }
        let roots: Vec<Expr> = routine.outputs.iter().map(|output| output.0.clone()).collect();
        let order = nodes(&roots, |node| !sources.contains_key(node) && node.symbol().is_none());
        let mut uses: Map<usize> = Map::default();
        let computed = order.iter().filter(|node| !sources.contains_key(*node));
        for arg in computed.flat_map(Expr::args).chain(&roots) {
            *uses.entry(arg.clone()).or_default() += 1;
        }

        self.identifiers.restart();
        let (mut head, mut body) = (vec![], Body::default());
        for (inputs, name) in [(&routine.fixed[..], "fixed"), (columns, "columns")] {
            let is_declared = name == "fixed" || routine.columns.is_some();
            if is_declared && !inputs.iter().any(|input| uses.contains_key(input)) {
                head.extend(syntax.unused.map(|pattern| fill(pattern, &[name])));
            }
            for input in inputs.iter().filter(|input| uses.contains_key(*input)) {
                let lines = if name == "fixed" { &mut head } else { &mut body.lines };
                body.phrases.insert(input.clone(), self.assign(input, &sources[input], lines));
            }
        }
        for node in order.iter().filter(|node| !sources.contains_key(*node)) {
            let mut phrase = self.phrase(node, &mut body);
            let is_small = node.constant().is_some()
                || phrase.text.len() < 12 && *node.op() == Op::Unary(Unary::Neg)
                || RuleCall::of(node).is_some();
            let needs_line = !is_small && uses[node] > 1
                || phrase.text.len() > LONGEST
                || node.constant().is_none() && self.names.contains_key(node);
            // A test stays a truth value, and becomes a number only where it is used as one.
            if needs_line && !is_test(node) {
                phrase = self.assign(node, &phrase.text, &mut body.lines);
            }
            body.phrases.insert(node.clone(), phrase);
        }
        for (position, (output, meaning)) in routine.outputs.iter().enumerate() {
            let line = fill(frame.output, &[&index(position), &self.number(output, &body).text]);
            let remark = format!("  {}", comment(syntax, meaning).trim_end());
            body.lines.push(if meaning.is_empty() { line } else { line + &remark });
        }

        let indented = |lines: Vec<String>| -> Vec<String> {
            let lines = lines.iter().flat_map(|line| line.lines());
            lines.map(|line| format!("{}{line}", syntax.indent)).collect()
        };
        head.extend(match frame.each {
            Some([open, close]) => {
                [vec![open.into()], indented(body.lines), vec![close.into()]].concat()
            }
            None => body.lines,
        });
        let (open, lines) = (fill(frame.open, &[&routine.name]), indented(head).join("\n"));
        format!("{}{open}\n{lines}\n{}\n\n", comment(syntax, &routine.purpose), frame.close)
    }

    fn assign(&mut self, node: &Expr, value: &str, lines: &mut Vec<String>) -> Phrase {
        let name = self.names.get(node).cloned().unwrap_or_else(|| self.identifiers.temporary("t"));
        lines.push(fill(self.syntax.assign, &[&name, value]));
        Phrase::atom(name)
    }

    fn number(&self, node: &Expr, body: &Body) -> Phrase {
        let phrase = body.phrases[node].clone();
        let arguments = [phrase.clone(), Phrase::atom("1.0"), Phrase::atom("0.0")];
        if is_test(node) { self.syntax.spelling.call(self.syntax.pick, arguments) } else { phrase }
    }

    fn phrase(&mut self, node: &Expr, body: &mut Body) -> Phrase {
        let (syntax, spelling) = (self.syntax, &self.syntax.spelling);
        if let Some(value) = self.knowns.get(node) {
            return Phrase::atom(fill(syntax.known, &[&syntax.number(*value)]));
        }
        let mut args: Vec<Phrase> = node.args().iter().map(|arg| self.number(arg, body)).collect();
        match node.op() {
            Op::Unary(Unary::Neg) => spelling.negative(args.swap_remove(0)),
            Op::Unary(function @ Unary::Polygamma(order @ 1..)) => {
                args.insert(0, Phrase::atom(order.to_string()));
                spelling.call(syntax.function(*function), args)
            }
            Op::Unary(function) => spelling.call(syntax.function(*function), args),
            Op::Binary(op) => spelling.binary(*op, args[0].clone(), args[1].clone()),
            Op::If => {
                args[0] = match &node.args()[0] {
                    test if is_test(test) => body.phrases[test].clone(),
                    _ => spelling.binary(Binary::NotEqual, args[0].clone(), Phrase::atom("0.0")),
                };
                spelling.call(syntax.pick, args)
            }
            Op::Call(function, orders) if function.name == CALLBACK => {
                args.push(Phrase::atom(orders[0].to_string()));
                spelling.call(CALLBACK, args)
            }
            _ => match RuleCall::of(node) {
                Some(call) => self.rule(call, node, args, body),
                None => Phrase::atom(syntax.number(node.constant().unwrap_or(f64::NAN))),
            },
        }
    }

    /// One result of a quadrature rule, which is run where its first result is needed.
    fn rule(
        &mut self,
        call: RuleCall,
        node: &Expr,
        mut args: Vec<Phrase>,
        body: &mut Body,
    ) -> Phrase {
        let syntax = self.syntax;
        let first = RuleCall { output: 0, ..call }.node(node.args().to_vec());
        let name = body.rules.entry(first).or_insert_with(|| {
            let name = self.identifiers.temporary("integral");
            let mut captured = args.split_off(2);
            // C has no empty arrays.
            captured.extend(captured.is_empty().then(|| Phrase::atom("0.0")));
            let (integrand, count) = (integrand_name(call.integrand), call.count.to_string());
            let pieces = [&name, call.rule, &integrand, &commas(captured), &commas(args), &count];
            body.lines.push(fill(syntax.rule, &pieces));
            name
        });
        let output = (call.output + syntax.first_index).to_string();
        Phrase::new(fill(syntax.element, &[name, &output]), Binding::Atom)
    }
}

#[derive(Default)]
struct Body {
    lines: Vec<String>,
    phrases: Map<Phrase>,
    rules: Map<String>,
}

pub fn integrand_name(position: usize) -> String {
    format!("integrand_{}", position + 1)
}

fn is_test(node: &Expr) -> bool {
    matches!(node.op(), Op::Binary(op) if op.is_comparison())
}
