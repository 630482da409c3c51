//! A model and its settings in; which vector lengths are fixed, and which follow the data, out.

use std::collections::BTreeMap;

use crate::diagnostic::{Error, Result};
use crate::expr::{Expr, Role, Shape, Size, Sizes};
use crate::model::{Model, SizeRule, Truth, solve_size};

#[derive(Clone)]
pub struct Lengths {
    /// A value for every size name. One that follows the data has a stand-in: one more than the
    /// largest index that the model mentions.
    pub sizes: Sizes,
    /// For each name that follows the data, the observed vector whose length it is.
    leaders: BTreeMap<String, Expr>,
}

impl Lengths {
    pub fn new(model: &Model, settings: &Truth) -> Result<Self> {
        let rules = rules(model, settings);
        let mut sizes = settings.sizes.clone();
        while let Some((name, length)) =
            rules.iter().filter(|rule| rule.exact).find_map(|rule| solve_size(rule, &sizes))
        {
            sizes.insert(name, length);
        }
        let mut lengths = Self { sizes, leaders: BTreeMap::new() };
        for variable in model.with_role(Role::Observed) {
            if let Some(name) = lengths.open_name(&Size::of(variable.expr.shape())) {
                lengths.follow(name, &variable.expr, &rules);
            }
        }
        let declared = model.variables.iter().map(|variable| Size::of(variable.expr.shape()));
        if let Some(name) = declared.into_iter().find_map(|size| lengths.open_name(&size)) {
            return Err(must_be_fixed(&name));
        }
        for rule in rules.iter().filter(|rule| rule.exact) {
            let [left, right] = [&rule.size, &rule.other].map(|size| lengths.leaders_of(size));
            if left != right {
                let mut names = rule.size.names.iter().chain(&rule.other.names);
                let name = names.find(|name| lengths.leaders.contains_key(*name));
                return Err(must_be_fixed(name.map_or("", String::as_str)).at(&rule.span));
            }
        }
        Ok(lengths)
    }

    fn open_name(&self, size: &Size) -> Option<String> {
        size.names.iter().find(|name| !self.sizes.contains_key(*name)).cloned()
    }

    /// Ties `name`, and every name that must equal it, to the length of `leader`.
    fn follow(&mut self, name: String, leader: &Expr, rules: &[SizeRule]) {
        let mut class = vec![name];
        let partner = |class: &[String], rule: &SizeRule| {
            let ([a], [b]) = (&rule.size.names[..], &rule.other.names[..]) else { return None };
            let joins = rule.exact && rule.size.fixed == rule.other.fixed;
            (joins && class.contains(a) != class.contains(b))
                .then(|| if class.contains(a) { b.clone() } else { a.clone() })
        };
        while let Some(name) = rules.iter().find_map(|rule| partner(&class, rule)) {
            class.push(name);
        }
        let indexed = rules
            .iter()
            .filter(|rule| !rule.exact && rule.size.names.iter().any(|n| class.contains(n)));
        let least = indexed.map(|rule| rule.other.fixed.saturating_sub(rule.size.fixed)).max();
        let stand_in = least.unwrap_or(0).max(1) + 1;
        for name in class {
            self.sizes.insert(name.clone(), stand_in);
            self.leaders.insert(name, leader.clone());
        }
    }

    fn leaders_of(&self, size: &Size) -> Vec<String> {
        let leaders = size.names.iter().filter_map(|name| self.leaders.get(name));
        let mut names: Vec<String> = leaders.map(Expr::name).collect();
        names.sort();
        names
    }

    /// The size names that follow the data.
    pub fn open_names(&self) -> impl Iterator<Item = &String> {
        self.leaders.keys()
    }

    /// The sizes with a larger stand-in for `name`, and for every name that must equal it.
    pub fn grown(&self, name: &str) -> Sizes {
        let is_tied = |other: &String| self.leaders.get(other) == self.leaders.get(name);
        self.sizes
            .iter()
            .map(|(own, size)| (own.clone(), size + usize::from(is_tied(own))))
            .collect()
    }

    /// The observed vector that a declared shape is as long as, unless its length is fixed.
    pub fn leader(&self, shape: &Shape) -> Option<&Expr> {
        shape.as_ref()?.names.iter().find_map(|name| self.leaders.get(name))
    }

    /// The length of a shape or, if it follows the data, the least that will do.
    pub fn least(&self, shape: &Shape) -> usize {
        let length = Size::of(shape).resolve(&self.sizes).unwrap_or(1);
        length - usize::from(self.leader(shape).is_some())
    }

    /// Refuses a vector that has to be written out entry by entry, if its length is not known.
    pub fn require_fixed(&self, shape: &Shape) -> Result<()> {
        match Size::of(shape).names.iter().find(|name| self.leaders.contains_key(*name)) {
            Some(name) => Err(must_be_fixed(name)),
            None => Ok(()),
        }
    }
}

fn rules(model: &Model, settings: &Truth) -> Vec<SizeRule> {
    let declared = model.variables.iter().filter_map(|v| Some((&v.expr, v.value.as_ref()?)));
    let declared = declared
        .map(|(place, (value, span))| (place, value, span))
        .filter(|(place, ..)| settings.values.iter().all(|set| set.0 != **place));
    let values = declared.chain(settings.values.iter().map(|(a, b, c)| (a, b, c)));
    let of_values = values.filter_map(|(place, value, span)| {
        Some(SizeRule::equal(value.shape().clone()?, Size::of(place.shape()), "", span))
    });
    model.size_rules().iter().chain(&settings.size_rules).cloned().chain(of_values).collect()
}

pub fn must_be_fixed(name: &str) -> Error {
    Error::input(format!("to generate code for this model, the size `{name}` must be fixed"))
        .help(format!("pass its value, as in `--set {name}=3`"))
        .help("a size can follow the data where vectors occur only as in `dot(b, x)` and `x[1]`")
}
