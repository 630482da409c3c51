//! From vector notation to scalars, once the sizes are known.

use std::rc::Rc;

use super::{Binary, Expr, Map, Op, Role, Size, Sizes, deep};

/// Turns each expression into the list of its entries. An entry of a vector variable becomes the
/// leaf `x[i]`. The sizes must have been checked against the shapes.
pub struct Expander<'a> {
    sizes: &'a Sizes,
    keep_products: bool,
    done: Map<Rc<[Expr]>>,
}

impl<'a> Expander<'a> {
    pub fn new(sizes: &'a Sizes) -> Self {
        Self { sizes, keep_products: false, done: Map::default() }
    }

    /// Keeps `dot(parameters, data)` as one node over two lists of scalars, so that the kernel can
    /// differentiate in it and form Gram products.
    pub fn keeping_products(sizes: &'a Sizes) -> Self {
        Self { keep_products: true, ..Self::new(sizes) }
    }

    pub fn entries(&mut self, expr: &Expr) -> Rc<[Expr]> {
        if let Some(done) = self.done.get(expr) {
            return done.clone();
        }
        let entries: Rc<[Expr]> = deep(|| self.expand(expr)).into();
        self.done.insert(expr.clone(), entries.clone());
        entries
    }

    /// The only entry of a scalar.
    pub fn scalar(&mut self, expr: &Expr) -> Expr {
        self.entries(expr)[0].clone()
    }

    fn length(&self, expr: &Expr) -> usize {
        Size::of(expr.shape()).resolve(self.sizes).unwrap_or(1)
    }

    fn expand(&mut self, expr: &Expr) -> Vec<Expr> {
        if expr.as_integral().is_some() {
            return self.integral(expr);
        }
        if let (Op::Gradient, [x, variable]) = (expr.op(), expr.args()) {
            let x = Expander::new(self.sizes).scalar(x);
            return self.entries(variable).iter().map(|entry| x.derivative(entry)).collect();
        }
        let args: Vec<Rc<[Expr]>> = expr.args().iter().map(|arg| self.entries(arg)).collect();
        let positions = 0..self.length(expr);
        let at = |arg: &[Expr], position: usize| arg[position.min(arg.len() - 1)].clone();
        match expr.op() {
            Op::Const(_) | Op::Var(_) => positions.map(|position| expr.index(position)).collect(),
            Op::Positions(_) => positions.map(|position| (position as f64 + 1.0).into()).collect(),
            Op::Fill(_) => positions.map(|_| args[0][0].clone()).collect(),
            Op::Index(position) => vec![at(&args[0], *position)],
            Op::Concat => args.concat(),
            Op::Sum => vec![args[0].iter().cloned().sum()],
            Op::Dot => vec![self.product(&args[0], &args[1])],
            Op::Largest => args[0]
                .iter()
                .cloned()
                .reduce(|a, b| a.binary(Binary::Max, b))
                .into_iter()
                .collect(),
            Op::Call(function, orders) => {
                let each =
                    orders.iter().zip(&args).flat_map(|(&order, arg)| vec![order; arg.len()]);
                vec![Expr::make(Op::Call(function.clone(), each.collect()), args.concat())]
            }
            op => positions
                .map(|i| Expr::make(op.clone(), args.iter().map(|arg| at(arg, i)).collect()))
                .collect(),
        }
    }

    fn product(&self, a: &[Expr], b: &[Expr]) -> Expr {
        let is_parameter = |e: &Expr| e.symbol().is_some() && e.has_parameters();
        let is_data = |e: &Expr| !e.has_parameters() && !e.has(Role::Local) && !e.has(Role::Latent);
        for (left, right) in [(a, b), (b, a)] {
            if self.keep_products && left.iter().all(is_parameter) && right.iter().all(is_data) {
                return Expr::concat(left.to_vec()).dot(&Expr::concat(right.to_vec()));
            }
        }
        a.iter().zip(b).map(|(a, b)| a * b).sum()
    }

    /// An integral over a vector nests one integral for each entry.
    fn integral(&mut self, expr: &Expr) -> Vec<Expr> {
        let Some(integral) = expr.as_integral() else { return vec![] };
        let stand_in = |i: usize| {
            let (name, variable) = (integral.variable.index(i).name(), integral.variable);
            Expr::local(&name, variable.digest(), variable.range())
        };
        let variables: Vec<Expr> = (0..self.length(integral.variable)).map(stand_in).collect();
        self.done.insert(integral.variable.clone(), variables.clone().into());
        let mut log_weight = self.scalar(integral.log_weight);
        let mut bodies = integral.body.map(|body| self.entries(body).to_vec());
        for (position, variable) in variables.iter().enumerate().rev() {
            let set = integral.set().map(|end| {
                let ends = self.entries(end);
                ends[position.min(ends.len() - 1)].clone()
            });
            for body in bodies.iter_mut().flatten() {
                *body = body.mean_over(variable, &set, &log_weight);
            }
            log_weight = log_weight.log_mass(variable, &set);
        }
        bodies.unwrap_or(vec![log_weight])
    }
}
