//! A world and a size in; the text of `--given` for nuisances that are wrong by that much out.

use crate::diagnostic::{Error, Result};
use crate::expr::{Expr, Real, Role, Symbol, Unary};
use crate::law::World;
use crate::model::{Kind, Variable};
use crate::solve::Domain;

/// The most operations in the formula of a true function.
const LONGEST: usize = 20_000;

pub fn nuisances(world: &World, size: f64) -> Result<String> {
    let parameters = &world.instance.parameters;
    let domain =
        Domain { bounds: parameters.iter().map(|p| (p.low, p.high)).collect(), free: vec![] };
    let mut items: Vec<String> = (world.instance.target_count()..parameters.len())
        .map(|j| {
            format!("{}={:?}", parameters[j].expr.name(), domain.shifted(j, world.point[j], size))
        })
        .collect();
    for function in world.model().with_role(Role::Function) {
        items.push(wrong_function(world, function, size)?);
    }
    if items.is_empty() {
        return Err(Error::input("`--nuisance-error` needs a model that declares a nuisance"));
    }
    Ok(items.join(","))
}

fn wrong_function(world: &World, function: &Variable, size: f64) -> Result<String> {
    let formal = |(k, argument): (usize, &Expr)| {
        let (name, shape) = (format!("argument{k}"), argument.shape().clone());
        Expr::variable(Symbol {
            name,
            role: Role::Local,
            shape,
            range: argument.range(),
            serial: 0,
        })
    };
    let formals: Vec<Expr> = function.expr.args().iter().enumerate().map(formal).collect();
    let truth =
        |at: Vec<Expr>| world.frozen(&function.expr.with_args(at)).map(|own| own[0].clone());
    let body = if function.kind == Kind::Function {
        // A constant error would cancel in a contrast, and against a centred regressor.
        let entries = world.instance.symbolic(&Expr::concat(formals.clone()));
        let bend: Expr = entries.iter().map(|x| x.apply(Unary::Tanh)).sum();
        let direction = bend / entries.len() as f64 / 2.0 + 0.5;
        World::moved(function, &truth(formals.clone())?, &(direction * size))
    } else {
        truth(vec![&formals[0] / size.exp()])? / size.exp()
    };
    if body.tree_size() > LONGEST {
        let message =
            format!("the true `{}` has no short formula to put an error on", function.name);
        return Err(Error::input(message)
            .at(&function.span)
            .help("define it in the `truth` block"));
    }
    let names: Vec<String> = formals.iter().map(Expr::name).collect();
    Ok(format!("{}({})={body}", function.name, names.join(",")))
}
