//! An objective in; the same with the kinks of its normalising integrals held still out.
//!
//! An integral over the whole line does not change when its variable is shifted. If a density depends
//! on its outcome only through a residual, the residual can be the variable.

use crate::expr::{Expr, LandmarkKind, Range, Rewriter, Set, landmarks, nodes};

pub fn centre_integrals(objective: &Expr) -> Expr {
    Rewriter::default().rewrite(objective, &|_, node| {
        let integral =
            node.as_integral().filter(|it| it.body.is_none() && it.set() == Set::line())?;
        let (weight, variable) = (std::slice::from_ref(integral.log_weight), integral.variable);
        let mut marks = landmarks(weight).into_iter();
        marks.find(|mark| mark.kind == LandmarkKind::Edge && mark.switch.has_parameters())?;
        let residual = Expr::local("residual", node.digest(), Range::REAL);
        let is_shift = |part: &Expr| {
            part.has_parameters()
                && part.degree(variable) == Some(1)
                && part.derivative(variable).value().is_some_and(|rate| rate.abs() == 1.0)
        };
        let shifts = nodes(weight, |_| true).into_iter().filter(is_shift);
        let mut centred = shifts.map(|shift| weight[0].replace(&shift, &residual));
        Some(centred.rfind(|own| !own.contains(variable))?.log_mass(&residual, &Set::line()))
    })
}
