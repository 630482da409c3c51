@@ pick
pick <- function(test, a, b) ifelse(rep_len(test, max(length(test), length(a), length(b))), a, b)

@@ softplus
softplus <- function(x) pmax(x, 0) + log1p(exp(-abs(x)))

@@ polygamma
polygamma <- function(order, x) psigamma(x, order)

@@ erf
erf <- function(x) sign(x) * pgamma(x * x, 0.5)

@@ log_normal_cdf
log_normal_cdf <- function(x) pnorm(x, log.p = TRUE)

@@ mills
# The normal density over the normal distribution function, by a continued fraction in the tail.
mills <- function(x) {
  ratio <- dnorm(x) / pnorm(x)
  far <- which(x < -20)
  ratio[far] <- Reduce(function(k, rest) k / rest - x[far], 1:14, -x[far], right = TRUE)
  ratio
}

@@ in_batches
# Runs a rule on a few rows at a time. Each row has a low end, a high end and its own values.
in_batches <- function(rule, integrand, inputs, count) {
  rows <- seq_len(max(lengths(inputs)))
  inputs <- lapply(inputs, rep_len, length(rows))
  batch <- function(rows) rule(integrand, lapply(inputs, `[`, rows), count)
  results <- do.call(rbind, lapply(split(rows, (rows - 1L) %/% 256L), batch))
  lapply(seq_len(count), function(k) results[, k])
}

@@ at_nodes
# The integrand's outputs, each with a row for each row of the matrix `x`.
at_nodes <- function(integrand, table, x) {
  lapply(integrand(table[-(1:2)], list(c(x))), matrix, nrow(x), ncol(x))
}

@@ tally
# Row sums of the weights over `exp(top)` and of the weighted values, each passed through `change`.
tally <- function(out, top, change = identity) {
  weight <- exp(out[[1]] - top)
  total <- function(values) {
    terms <- weight * values
    terms[which(!is.finite(terms) & weight <= 1e-20)] <- 0
    rowSums(change(terms))
  }
  do.call(cbind, lapply(c(1, out[-1]), total))
}

@@ log_and_means
log_and_means <- function(sums, log_unit) {
  results <- ifelse(sums == 0, 0, sums / sums[, 1])
  results[, 1] <- log(sums[, 1]) + log_unit
  results
}

@@ weigh
# The integrand at `t = centre + scale*sinh(v)`, with the line of `t` mapped to the interval.
weigh <- function(integrand, table, centre, scale, v) {
  x <- t <- centre + scale * sinh(v)
  log_slope <- log(scale * cosh(v))
  for (kind in 1:3) {
    rows <- which(is.finite(table[[1]]) + 2 * is.finite(table[[2]]) == kind)
    low <- table[[1]][rows]
    high <- table[[2]][rows]
    own <- t[rows, , drop = FALSE]
    gap <- if (kind == 3) (high - low) / (1 + exp(abs(own))) else exp(own)
    x[rows, ] <- switch(kind, low + gap, high - gap, ifelse(own < 0, low + gap, high - gap))
    log_slope[rows, ] <- log_slope[rows, ] + if (kind == 3) log(gap * (1 - gap / (high - low))) else own
  }
  out <- at_nodes(integrand, table, x)
  out[[1]] <- out[[1]] + log_slope
  out[[1]][!is.finite(out[[1]])] <- -Inf
  out
}

@@ trapezoid
trapezoid <- function(integrand, table, count) {
  rows <- seq_along(table[[1]])
  centre <- 0 * rows
  scale <- centre + 1
  for (zoom in 1:60) {
    logs <- weigh(integrand, table, centre, scale, outer(0 * rows, -40:40, `+`))[[1]]
    best <- max.col(logs[, 2:80, drop = FALSE], "first") + 1
    top <- logs[cbind(rows, best)]
    bend <- 2 * top - logs[cbind(rows, best - 1)] - logs[cbind(rows, best + 1)]
    moves <- is.finite(top) & (abs(best - 41) > 1 | bend > 8)
    if (!any(moves)) break
    centre[moves] <- (centre + scale * sinh(best - 41))[moves]
    scale[moves] <- (scale * cosh(best - 41) / sqrt(pmin(pmax(bend, 1), 64)))[moves]
  }
  matters <- logs > top - 36
  first <- max.col(matters, "first") - 42
  span <- max.col(matters, "last") - 40 - first
  sums <- sizes <- matrix(0, length(rows), count)
  results <- log_and_means(sums, 0)
  is_empty <- (table[[1]] >= table[[2]]) %in% TRUE
  results[!is_empty, ] <- NaN
  rows <- rows[!is_empty & !moves & is.finite(top) & !matters[, 1] & !matters[, 81]]
  for (level in 0:9) {
    if (length(rows) == 0) break
    nodes <- 16 * 2^max(level, 1)
    step <- span[rows] / nodes
    v <- first[rows] + outer(step, seq_len(nodes) - if (level == 0) 1 else 0.5)
    out <- weigh(integrand, lapply(table, `[`, rows), centre[rows], scale[rows], v)
    added <- tally(out, top[rows])
    change <- abs(added - sums[rows, ])
    sums[rows, ] <- sums[rows, ] + added
    sizes[rows, ] <- sizes[rows, ] + tally(out, top[rows], abs)
    is_close <- change <= (1e-10 + 1e-14 * abs(top[rows])) * sizes[rows, ]
    agrees <- level > 0 & rowSums(is_close, na.rm = TRUE) == count
    found <- log_and_means(sums[rows, , drop = FALSE], top[rows] + log(step / 2))
    results[rows[agrees], ] <- found[agrees, ]
    rows <- rows[!agrees]
  }
  results
}

@@ integrate
# The log of the integral of a weight, and means under it; NaN unless two rules agree. The nodes
# are fitted to each row's peak, and the trapezoid rule is refined.
integrate <- function(integrand, fixed, low, high, count) {
  in_batches(trapezoid, integrand, c(list(low, high), fixed), count)
}

@@ series
series <- function(integrand, table, count) {
  low <- table[[1]]
  high <- table[[2]]
  first <- ifelse(is.finite(low), ceiling(low), pmin(floor(high), 0))
  sums <- matrix(0, length(low), count)
  top <- least <- rep(-.Machine$double.xmax, length(low))
  for (step in c(1, -1)) {
    start <- first - (step < 0)
    going <- (low <= start & start <= high) %in% TRUE
    while (any(going)) {
      x <- outer(start, step * 0:63, `+`)
      out <- at_nodes(integrand, table, x)
      out[[1]][!going | x < low | x > high] <- -Inf
      out[[1]][going & abs(x - first) > 1e6] <- NaN
      peak <- pmax(top, apply(out[[1]], 1, max))
      sums <- sums * exp(top - peak) + tally(out, peak)
      top <- peak
      start <- start + 64 * step
      has_faded <- top > least & out[[1]][, 64] < top - 50 & high - low > 1e4
      going <- (going & low <= start & start <= high & !has_faded & !is.na(top)) %in% TRUE
    }
  }
  log_and_means(sums, top)
}

@@ add_up
# The log of the sum of a weight over whole numbers, and means under it; NaN if it does not end.
add_up <- function(integrand, fixed, low, high, count) {
  in_batches(series, integrand, c(list(low, high), fixed), count)
}

