//! A derivation as a page that someone could follow on paper.

use std::fmt;

use super::document::{Document, Line, Math};
use crate::derive::plan::Structure;
use crate::derive::{Derivation, Formulas, Learned, Loss, Tangent};
use crate::diagnostic::{number, significant};
use crate::expr::{Expr, Op, Rewriter};

/// A larger matrix is left to the JSON, and only its diagonal shown.
const MOST_COLUMNS: usize = 8;

impl fmt::Display for Derivation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.document().fmt(f)
    }
}

impl Derivation {
    /// The derivation as a LaTeX document.
    pub fn latex(&self) -> String {
        self.document().latex()
    }

    pub(super) fn document(&self) -> Document {
        let story = &self.story;
        let order = if story.second_order { "Second-order orthogonal" } else { "Efficient" };
        let title = match &story.equation {
            Some(name) => format!("Repair of {name} in {}", story.model),
            None => format!("{order} score in {}", story.model),
        };
        let values: Vec<String> = story
            .point
            .iter()
            .map(|(name, value)| format!("{name} = {}", number(*value)))
            .collect();
        let truth =
            story.truth.as_ref().map_or(String::new(), |name| format!("the truth {name}, where "));
        let result = if story.equation.is_some() {
            "Repaired equation"
        } else if story.second_order {
            "Second-order score"
        } else {
            "Efficient score"
        };
        Document {
            title,
            subtitle: format!("Numbers are at {truth}{}.", values.join(", "))
                + &self.covariates.as_ref().map_or(String::new(), |own| format!(" {own}")),
            sections: vec![
                (
                    if story.restrictions.is_empty() { "Scores" } else { "Restrictions" },
                    self.scores_section(),
                ),
                ("Nuisance tangent space", self.tangent_section()),
                ("Projection", self.projection_section()),
                (result, self.result_section()),
                (
                    "With unequal variances",
                    self.story
                        .formulas
                        .iter()
                        .flat_map(|f| f.weighted.as_deref())
                        .flat_map(|f| self.formula_lines(f))
                        .collect(),
                ),
                ("To paste into the model", self.paste_section()),
                ("Values", self.values_section()),
                ("Bound", if story.equation.is_none() { self.bound_section() } else { vec![] }),
            ],
        }
    }

    fn scores_section(&self) -> Vec<Line> {
        let mut lines = vec![];
        if !self.story.restrictions.is_empty() {
            lines.extend(
                self.story.restrictions.iter().map(|(expr, given)| {
                    Line::Equation(vec![mean(expr.into(), given), 0.0.into()])
                }),
            );
            if self.story.restrictions.iter().all(|restriction| restriction.1.is_empty())
                && self.story.tangents.is_empty()
            {
                let sides = vec![
                    Math::new("s", "s"),
                    Math::new("-G' Var(m)^-1 m", r"-G^\top \operatorname{Var}(m)^{-1} m"),
                ];
                lines.extend([
                    Line::Sentence(
                        "With m these moments and G their mean derivative in the parameters, the scores are"
                            .into(),
                    ),
                    Line::Equation(sides),
                ]);
            }
        }
        let scores = self.story.formulas.iter().flat_map(|formulas| &formulas.scores);
        lines.extend(scores.map(|(name, expr)| Line::Equation(vec![score(name), expr.into()])));
        lines
    }

    fn tangent_section(&self) -> Vec<Line> {
        let finite = &self.story.finite_nuisances;
        let mut lines = vec![];
        if !finite.is_empty() {
            lines.push(Line::Statement(Math::fill(
                "the span of @",
                r"\text{the span of } @",
                &[Math::list(finite.iter().map(|name| score(name)))],
            )));
            lines.extend(self.story.second_order.then(|| {
                Line::Sentence("and of the model's second derivatives in the nuisance".into())
            }));
        }
        for tangent in &self.story.tangents {
            lines.push(Line::Statement(match tangent {
                Tangent::Function(call) => Math::fill(
                    "any change in the function @",
                    r"\text{any change in the function } @",
                    &[call.into()],
                ),
                Tangent::Density { name, symmetric } => {
                    let kind = if *symmetric { "any even function" } else { "any function" };
                    Math::fill(
                        "@ of the argument of @, with mean zero",
                        r"@ \text{ of the argument of } @ \text{, with mean zero}",
                        &[Math::words(kind), Math::name(name)],
                    )
                }
                Tangent::LatentLaw(name) => Math::words(&format!(
                    "the mean, given what is observed, of any change in the {name}"
                )),
            }));
        }
        let open = match (self.story.restrictions.is_empty(), self.story.has_covariates) {
            (false, _) => "any change in the law of the data that keeps the restrictions true",
            (true, true) => {
                "any change in the law of the covariates, to which every score above is already orthogonal"
            }
            (true, false) if lines.is_empty() => "nothing: the model has no nuisance",
            _ => return lines,
        };
        lines.push(Line::Sentence(open.into()));
        lines
    }

    fn projection_section(&self) -> Vec<Line> {
        let formulas = self.story.formulas.as_ref();
        if self.story.equation.is_some() {
            return vec![Line::Sentence("Add the multiple of the nuisance's scores or restrictions that cancels the equation's derivative in it.".into())];
        } else if let Some(structure) = formulas.and_then(|formulas| formulas.structure) {
            return vec![Line::Sentence(rule(structure).into())];
        }
        let Some(values) = self.projection.as_ref().filter(|_| !self.nuisances.is_empty()) else {
            return vec![];
        };
        let mut lines = vec![Line::Sentence(
            "A is the regression of the target's score on the nuisance's:".into(),
        )];
        lines.extend(matrix(
            Math::new("A", "A"),
            &self.targets,
            &self.nuisances,
            formulas.and_then(|f| f.projection.as_ref()),
            values,
        ));
        lines
    }

    fn result_section(&self) -> Vec<Line> {
        match &self.story.formulas {
            Some(formulas) => {
                let remark = formulas.weighted.as_ref().map(|_| Line::Sentence("The variance is constant at this truth, so no weights are needed.".into()));
                self.formula_lines(formulas).into_iter().chain(remark).collect()
            }
            None if self.projection.is_some() && self.story.equation.is_none() && !self.story.has_sieve => {
                vec![Line::Statement(Math::new("s(target) - A s(nuisance)", r"s_{\text{target}} - A\, s_{\text{nuisance}}"))]
            }
            None => vec![Line::Sentence("No rule gives a formula for this model. The option --at evaluates the result at any point.".into())],
        }
    }

    fn formula_lines(&self, formulas: &Formulas) -> Vec<Line> {
        let statistics = self
            .story
            .statistics
            .iter()
            .map(|(name, expr)| (expr.clone(), Expr::local(name, 0, expr.range())));
        let mut named = Rewriter::replacing(statistics);
        let mut show = |expr: &Expr| Math::from(&named.substitute(expr));
        let is_martingale = !formulas.integrands.is_empty();
        let mut lines = vec![];
        for (target, expr) in in_vectors(
            &self.targets,
            if is_martingale { &formulas.integrands } else { &formulas.entries },
        ) {
            let label = match self.story.equation {
                Some(_) => Math::fill("f(@)", "f_{@}", &[Math::name(&target)]),
                None => Math::fill("S(@)", "S_{@}", &[Math::name(&target)]),
            };
            let value = if is_martingale {
                Math::fill("integral of (@) dM", r"\int \left(@\right) dM", &[show(&expr)])
            } else {
                show(&expr)
            };
            lines.push(Line::Equation(vec![label, value]));
        }
        if !formulas.coefficients.is_empty() || !formulas.learned.is_empty() {
            lines.push(Line::Sentence("where".into()));
        }
        lines.extend(
            self.story
                .statistics
                .iter()
                .map(|(name, expr)| Line::Equation(vec![Math::name(name), expr.into()])),
        );
        for (coefficient, values) in &formulas.coefficients {
            let value = Math::list(values.iter().map(|&value| value.into()));
            let parts = [
                (&coefficient.variable).into(),
                value,
                mean((&coefficient.restriction).into(), &[]),
            ];
            lines.push(Line::Statement(Math::fill(
                "@ = @ solves @ = 0",
                r"@ = @ \text{ solves } @ = 0",
                &parts,
            )));
        }
        lines.extend(formulas.learned.iter().map(|(item, value)| meaning(item, *value, &mut show)));
        lines.extend(is_martingale.then(|| Line::Sentence("M counts the row's event, less its hazard while at risk. A mean given the event at a time is the hazard-weighted mean among those then at risk.".into())));
        lines
    }

    fn paste_section(&self) -> Vec<Line> {
        let (Some(name), Some(formulas)) =
            (&self.story.equation, self.formula.iter().cloned().collect::<Option<Vec<String>>>())
        else {
            return vec![];
        };
        let body = if let [only] = &formulas[..] {
            only.clone()
        } else {
            format!("[{}]", formulas.join(", "))
        };
        vec![Line::Code(
            self.declarations
                .iter()
                .cloned()
                .chain([format!("equation {name}_repaired = {body}")])
                .collect(),
        )]
    }

    fn values_section(&self) -> Vec<Line> {
        let line = |(point, values): (&String, &Vec<f64>)| {
            Line::Sentence(format!(
                "at {point}: {}",
                values.iter().map(|&value| number(value)).collect::<Vec<_>>().join(", ")
            ))
        };
        self.story.at.iter().zip(&self.values).map(line).collect()
    }

    fn bound_section(&self) -> Vec<Line> {
        let (story, formulas, names) = (&self.story, self.story.formulas.as_ref(), &self.targets);
        let mut lines = matrix(
            Math::words("information"),
            names,
            names,
            formulas.and_then(|f| f.information.as_ref()),
            &self.information,
        );
        lines.extend(matrix(
            Math::words("variance bound"),
            names,
            names,
            formulas.and_then(|f| f.bound.as_ref()),
            &self.variance_bound,
        ));
        if story.is_constrained {
            lines.push(Line::Sentence("The targets obey an exact constraint, so the bound is singular and the information is a generalised inverse of it.".into()));
        }
        if let Some(lost) = self.information_lost.as_ref().filter(|_| !self.nuisances.is_empty()) {
            let nuisances = story
                .finite_nuisances
                .iter()
                .chain(&self.nuisances[self.nuisances.len() - story.tangents.len()..]);
            let unknown =
                nuisances
                    .map(|name| {
                        if name.starts_with("law of") {
                            format!("the {name}")
                        } else {
                            name.clone()
                        }
                    })
                    .collect::<Vec<_>>()
                    .join(", ");
            let share = |(name, share): (&String, &f64)| {
                format!(
                    "{}%{}",
                    significant(100.0 * share, 3),
                    if names.len() > 1 { format!(" for {name}") } else { String::new() }
                )
            };
            lines.push(Line::Sentence(match lost.iter().all(|&share| share == 0.0) {
                true => format!("Not knowing {unknown} costs nothing."),
                false => format!(
                    "The share of the information lost by not knowing {unknown} is {}.",
                    names.iter().zip(lost).map(share).collect::<Vec<_>>().join(", ")
                ),
            }));
        }
        lines.push(Line::Sentence(format!(
            "Computed by {}; the error is at most {}, which leaves {} digits.",
            self.method,
            significant(self.error, 1),
            self.digits
        )));
        lines
    }
}

fn score(name: &str) -> Math {
    Math::fill("s(@)", "s_{@}", &[Math::name(name)])
}

fn mean(body: Math, given: &[Expr]) -> Math {
    conditional(body, given.iter().map(Math::from).collect())
}

fn conditional(body: Math, given: Vec<Math>) -> Math {
    match given.is_empty() {
        true => Math::fill("E[@]", r"E\!\left[@\right]", &[body]),
        false => {
            Math::fill("E[@ | @]", r"E\!\left[@ \,\middle|\, @\right]", &[body, Math::list(given)])
        }
    }
}

/// What a named function or constant is.
fn meaning(item: &Learned, value: Option<f64>, show: &mut dyn FnMut(&Expr) -> Math) -> Line {
    let (name, mut given) =
        (show(&item.name), item.name.args().iter().map(&mut *show).collect::<Vec<_>>());
    let numerator = match &item.goal {
        Loss::Mean { target } | Loss::Variance { target } if item.weight.range().is_indicator() => {
            given.extend(
                (!item.weight.is(1.0)).then(|| Math::fill("@ = 1", "@ = 1", &[show(&item.weight)])),
            );
            return Line::Equation(
                [name, conditional(show(target), given)]
                    .into_iter()
                    .chain(value.map(Math::from))
                    .collect(),
            );
        }
        _ => item.numerator(&mut Default::default()),
    };
    let Some(numerator) = numerator else {
        let loss = show(&(&item.weight * item.name.pow(2.0) / 2.0 - item.functional()));
        return Line::Statement(Math::fill(
            "@, the Riesz representer, minimises E[@]",
            r"@\text{, the Riesz representer, minimises } E\!\left[@\right]",
            &[name, loss],
        ));
    };
    let parts =
        [conditional(show(&numerator), given.clone()), conditional(show(&item.weight), given)];
    Line::Equation(
        [name, Math::fill("@/@", r"\frac{@}{@}", &parts)]
            .into_iter()
            .chain(value.map(Math::from))
            .collect(),
    )
}

fn rule(structure: Structure) -> &'static str {
    match structure {
        Structure::Pointwise => {
            "Each unknown function enters at one point, so regress the scores on its score, conditionally on its arguments."
        }
        Structure::Restricted | Structure::Instrumented => {
            "Multiply the residual by its expected slope in the targets, over its variance. From that slope, remove its weighted regression on the slope in each unknown function."
        }
        Structure::Functional => {
            "The moments are functionals of regressions, so add each regression's residual times the Riesz representer."
        }
        Structure::Density => {
            "The error is independent of the covariates, so subtract the score's mean given the error; if the density is symmetric, only the even part of it."
        }
        Structure::Hazard => {
            "At each time, regress the slope of the log hazard in the targets on its slope in the unknown function, among those at risk."
        }
        Structure::Latent => {
            "A statistic of the outcomes is complete and sufficient for the latent variable, so subtract the score's mean given it."
        }
    }
}

/// A matrix of one cell as an equation, and a larger one as tables.
fn matrix(
    label: Math,
    rows: &[String],
    columns: &[String],
    formula: Option<&Vec<Vec<Expr>>>,
    values: &[Vec<f64>],
) -> Vec<Line> {
    let largest = |row: usize, column: usize| {
        if rows == columns { (values[row][row] * values[column][column]).sqrt() } else { 1e-3 }
    };
    let cell = |row: usize, column: usize| {
        let is_zero = values[row][column].abs() < 1e-11 * largest(row, column)
            || formula.is_some_and(|cells| cells[row][column].is(0.0));
        Math::from(if is_zero { 0.0 } else { values[row][column] })
    };
    let numbers: Vec<Vec<Math>> = (0..rows.len())
        .map(|row| (0..columns.len()).map(|column| cell(row, column)).collect())
        .collect();
    let formula = formula.map(|cells| {
        cells.iter().map(|row| row.iter().map(Math::from).collect::<Vec<_>>()).collect::<Vec<_>>()
    });
    let forms = formula.filter(|cells| *cells != numbers).into_iter().chain([numbers]);
    if rows.len() * columns.len() == 1 {
        return vec![Line::Equation(
            [label].into_iter().chain(forms.map(|cells| cells[0][0].clone())).collect(),
        )];
    } else if columns.len() > MOST_COLUMNS && rows == columns {
        let diagonal = (0..rows.len()).map(|index| vec![cell(index, index)]).collect();
        return vec![Line::Matrix(
            Math::fill("diagonal of the @", r"\text{diagonal of the } @", &[label]),
            rows.to_vec(),
            vec![String::new()],
            diagonal,
        )];
    }
    forms.map(|cells| Line::Matrix(label.clone(), rows.to_vec(), columns.to_vec(), cells)).collect()
}

/// Joins the entries of a vector target into one formula where they differ only in the index.
fn in_vectors(targets: &[String], entries: &[Expr]) -> Vec<(String, Expr)> {
    let stem = |name: &String| name.split('[').next().unwrap_or_default().to_string();
    let pairs: Vec<(String, Expr)> = targets.iter().cloned().zip(entries.iter().cloned()).collect();
    let joined = |group: &[(String, Expr)]| {
        let whole = |(index, (_, entry)): (usize, &(String, Expr))| {
            Rewriter::default().rewrite(entry, &|_, node| {
                (*node.op() == Op::Index(index)).then(|| node.args()[0].clone())
            })
        };
        let forms: Vec<Expr> = group.iter().enumerate().map(whole).collect();
        let is_vector = group[0].0.contains('[')
            && forms.iter().all(|form| *form == forms[0] && form.shape().is_some());
        if is_vector { vec![(stem(&group[0].0), forms[0].clone())] } else { group.to_vec() }
    };
    pairs.chunk_by(|a, b| stem(&a.0) == stem(&b.0)).flat_map(joined).collect()
}
