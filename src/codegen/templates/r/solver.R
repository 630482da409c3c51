@@ solver
NOT_FINITE <- "the model is not finite at the starting values"
SINGULAR <- "the derivative of the equations is singular: a parameter is not identified, or its estimate is infinite"
NO_SOLUTION <- "no solution was found: there may be no root, or the optimum may be infinite (separation) or on a boundary"
WRONG_SLOPE <- "with the given value, the efficient score has no root that slopes the right way"
SADDLE <- "the search stopped at a point that is not an optimum"

by_bounds <- function(p, both, above, below, neither) {
  has_high <- is.finite(p$high)
  ifelse(is.finite(p$low), ifelse(has_high, both, above), ifelse(has_high, below, neither))
}

# A system, to be solved for the `free` parameters. The others stay at their starts. With `is_chosen`
# it is the chosen equation, with a row for each parameter. With the `deviations` of one row's
# influence on each parameter, the equations are its `combination`.
problem <- function(system, data, entries, free, is_chosen = FALSE, deviations = NULL) {
  middle <- with(entries, by_bounds(entries, (low + high) / 2, low + 1, high - 1, 0))
  list(
    system = system, data = data, entries = entries, free = free, is_chosen = is_chosen,
    deviations = deviations, minimises = system$minimises && is.null(deviations), middle = middle,
    first = ifelse(is.na(entries$start), middle, entries$start),
    low = entries$low[free], high = entries$high[free],
    is_bounded = (is.finite(entries$low) | is.finite(entries$high))[free]
  )
}

is_inside <- function(p, theta) isTRUE(all(p$low < theta & theta < p$high))
whole <- function(p, theta) replace(p$first, p$free, theta)

# `theta` after steps on a log or logit scale, on which there are no bounds.
moved <- function(p, theta, steps) {
  above <- theta - p$low
  below <- p$high - theta
  both <- p$low + (above + below) * above / (above + below * exp(-steps))
  by_bounds(p, both, p$low + above * exp(steps), p$high - below * exp(-steps), theta + steps)
}

# The first derivative of `moved` in the step, and the second over the first.
stretch <- function(p, theta) {
  above <- theta - p$low
  below <- p$high - theta
  list(
    slope = by_bounds(p, above * below / (above + below), above, below, 1),
    bend = by_bounds(p, (below - above) / (above + below), 1, -1, 0)
  )
}

# NULL outside the bounds, or where anything is not finite.
sums_at <- function(p, theta) {
  if (!is_inside(p, theta)) return(NULL)
  at <- sum_rows(p$data, p$system, whole(p, theta))
  derivative <- at$derivative[, p$free, drop = FALSE]
  if (!is.null(p$deviations)) {
    mix <- combination(p, whole(p, theta), at)
    derivative <- mix %*% derivative
    # The combination moves with the parameters too.
    sizes <- 1e-4 * pmin(p$deviations[p$free], theta - p$low, p$high - theta)
    for (j in seq_along(theta)) {
      for (step in c(1, -1) * sizes[j]) {
        near <- whole(p, replace(theta, j, theta[j] + step))
        there <- combination(p, near, sum_rows(p$data, p$system, near))
        derivative[, j] <- derivative[, j] + there %*% at$equations / (2 * step)
      }
    }
    at$equations <- c(mix %*% at$equations)
    at$meat <- mix %*% at$meat %*% t(mix)
  } else if (p$is_chosen) {
    at$equations <- at$equations[p$free]
    at$meat <- at$meat[p$free, p$free, drop = FALSE]
    derivative <- derivative[p$free, , drop = FALSE]
  }
  at$derivative <- derivative
  if (all(is.finite(unlist(at)))) at
}

# From the sums to the efficient score of each free parameter, scaled as its influence. A chosen
# equation passes through, in place of the targets' scores.
combination <- function(p, theta, at) {
  lead <- if (is.null(MODEL$equation)) 0 else sum(p$entries$target)
  jointly <- if (lead > 0) p$free else seq_along(theta)
  rest <- seq_along(at$equations) > lead
  slopes <- (if (is.null(MODEL$expected)) at else sum_rows(p$data, MODEL$expected, theta))$derivative
  variance <- at$meat - tcrossprod(at$equations) / row_count(p$data)
  rows <- influence_map(slopes[rest, jointly, drop = FALSE], variance[rest, rest, drop = FALSE])
  mix <- diag(1, length(p$free), length(rest))
  mix[p$free > lead, rest] <- if (is.null(rows)) NaN else rows[jointly %in% p$free & jointly > lead, ]
  mix
}

# Newton's step for a loss, on the scale without bounds, damped until it leads downhill.
descent <- function(p, at, theta) {
  change <- stretch(p, theta)
  gradient <- at$equations * change$slope
  hessian <- at$derivative * tcrossprod(change$slope) + diag(gradient * change$bend, length(theta))
  sizes <- diag(ifelse(diag(hessian) == 0, 1, abs(diag(hessian))), length(theta))
  for (damping in c(0, 2e-8 * 10^(1:15))) {
    inverse <- invert(hessian + damping * sizes, TRUE)
    if (!is.null(inverse)) return(-c(inverse %*% gradient))
  }
  refuse(SINGULAR)
}

# The length of Newton's step for these equations, in standard errors, less its rounding.
distance <- function(at, equations, theta) {
  steps <- pmax(abs(at$influence %*% equations) - 1e-15 * abs(theta), 0)
  size <- sqrt(sum((steps / (sqrt(abs(diag(at$covariance))) + 1e-150))^2))
  if (is.na(size)) Inf else size
}

line_search <- function(p, at, theta, steps, gap) {
  steps <- steps * 2 / max(abs(steps[p$is_bounded]), 2)
  for (cuts in 0:29) {
    trial <- moved(p, theta, steps * 0.3^cuts)
    there <- sums_at(p, trial)
    if (is.null(there)) next
    is_better <- if (p$minimises) there$value < at$value else distance(at, there$equations, theta) < gap
    # Very near the solution, rounding hides the gain.
    if (is_better || gap < 1e-3) return(c(there, list(theta = trial)))
  }
  refuse(if (is.null(at$influence)) SINGULAR else NO_SOLUTION)
}

# Success means that the next step is a negligible part of a standard error.
newton <- function(p, theta) {
  tolerance <- 1e-12 * min(max(row_count(p$data), 1e3), 1e7)
  at <- sums_at(p, theta)
  if (is.null(at)) refuse(NOT_FINITE)
  gap <- Inf
  for (iteration in 1:300) {
    last <- gap
    gap <- Inf
    at$influence <- influence_map(at$derivative, at$meat)
    if (!is.null(at$influence)) {
      at$covariance <- at$influence %*% at$meat %*% t(at$influence)
      error <- c(at$influence %*% at$equations)
      gap <- distance(at, at$equations, theta)
    } else if (!p$minimises) {
      refuse(SINGULAR)
    }
    # Rounding can stop progress a little short of the tolerance.
    if (gap <= tolerance || gap < 1e-6 && gap >= last) {
      if (p$minimises && is.null(invert(at$derivative, TRUE))) refuse(SADDLE)
      at$theta <- theta - error
      if (is_inside(p, at$theta)) return(at)
      break
    }
    steps <- if (p$minimises) descent(p, at, theta) else -error / stretch(p, theta)$slope
    at <- line_search(p, at, theta, steps, gap)
    theta <- at$theta
  }
  refuse(NO_SOLUTION)
}

# A start, and how far each parameter might be from it. With `declared`, stated starts hold.
guess <- function(p, declared) {
  is_open <- is.na(p$entries$start[p$free]) | !declared
  theta <- (if (declared) p$first else p$middle)[p$free]
  spread <- rep(1, length(theta))
  if (!is.null(MODEL$start)) {
    at <- sum_rows(p$data, MODEL$start, whole(p, theta))
    moves <- which(is_open & diag(at$derivative)[p$free] > 0)
    hessian <- at$derivative[p$free[moves], p$free[moves], drop = FALSE]
    inverse <- if (length(moves)) invert(hessian * (1 + diag(1e-10, length(moves))), TRUE)
    if (!is.null(inverse)) {
      gradient <- at$equations[p$free[moves]]
      steps <- c(inverse %*% gradient)
      theta[moves] <- theta[moves] - steps
      spread[moves] <- sqrt(abs(2 * at$value - sum(steps * gradient)) / diag(hessian))
    }
  }
  loss <- function(theta) c(sums_at(p, theta)$value, Inf)[1]
  for (j in which(is_open & p$is_bounded & p$minimises)) {
    best <- loss(theta)
    for (step in c(1.5, -1.5)) {
      for (count in 1:40) {
        trial <- moved(p, theta, step * (seq_along(theta) == j))
        value <- loss(trial)
        if (value >= best - 1) break
        theta <- trial
        best <- value
      }
    }
  }
  list(centre = theta, spread = spread)
}

# The solution, or the refusal as a value.
attempt <- function(solution) tryCatch(solution, solver_refusal = identity)
is_refusal <- function(result) inherits(result, "solver_refusal")

# Starts from the solution for a share of the rows, or else from several guesses.
search_starts <- function(p) {
  if (row_count(p$data) > 20000) {
    rough <- replace(p, "data", list(select_rows(p$data, seq(1, row_count(p$data), by = 13))))
    best <- attempt(newton(p, search_starts(rough)$theta))
    if (!is_refusal(best)) return(best)
  }
  best <- attempt(newton(p, guess(p, TRUE)$centre))
  is_convex <- MODEL$convex && p$minimises
  any_will_do <- is_convex || !anyNA(p$entries$start[p$free]) || !p$minimises
  for (k in if (is_convex) 0:1 else 0:7) {
    if (any_will_do && !is_refusal(best)) break
    if (k == 0) from <- guess(p, FALSE)
    scatter <- if (k < 2) k else k / 2 * sin(k * k * (seq_along(p$free) + 1))
    found <- attempt(newton(p, moved(p, from$centre, from$spread * scatter)))
    if (is_refusal(found)) next
    if (is_refusal(best) || found$value < best$value - 1e-9 * abs(best$value)) best <- found
  }
  if (is_refusal(best)) stop(best) else best
}

# The estimates, with the positions of their parameters as `free`.
solve_model <- function(data, entries, given) {
  every <- seq_along(entries$name)
  joint <- problem(JOINT, data, entries, every)
  has_equation <- !is.null(MODEL$equation)
  if (!has_equation && length(given) == 0) return(c(search_starts(joint), list(free = every)))
  free <- setdiff(every, given)
  is_stacked <- any((entries$asked & !entries$target)[free])
  if (has_equation && !is_stacked) free <- which(entries$target)
  if (has_equation && (JOINT$minimises || !is_stacked)) {
    p <- problem(MODEL$equation, data, entries, free, is_chosen = TRUE)
    found <- attempt(newton(p, search_starts(joint)$theta[free]))
    return(c(if (is_refusal(found)) search_starts(p) else found, list(free = free)))
  }
  consistent <- search_starts(joint)
  deviations <- sqrt(diag(consistent$covariance) * row_count(data))
  p <- problem(if (has_equation) MODEL$equation else JOINT, data, entries, free, deviations = deviations)
  found <- newton(p, consistent$theta[free])
  if (!has_equation && any(Re(eigen(found$derivative)$values) <= 0)) refuse(WRONG_SLOPE)
  c(found, list(free = free))
}

