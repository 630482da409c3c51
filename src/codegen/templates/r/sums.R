@@ solver
# Everything from here on is the same for every model. The data are a list with a matrix for each
# observed variable.

fail <- function(kind, ...) stop(errorCondition(paste0(...), class = kind))
input_error <- function(...) fail("solver_input_error", ...)
refuse <- function(...) fail("solver_refusal", ...)

row_count <- function(data) nrow(data[[1]])
select_rows <- function(data, rows) lapply(data, function(group) group[rows, , drop = FALSE])
size_in <- function(size, data) if (is.na(size$like)) size$length else ncol(data[[size$like]])

# The positions that each place stands for, with its design.
sides <- function(data, sizes, places) {
  offsets <- cumsum(c(0, vapply(sizes, size_in, 0, data)))
  lapply(places, function(place) {
    design <- if (!is.na(place$design)) data[[place$design]]
    list(at = offsets[place$group] + place$entry + seq_len(max(ncol(design), 1)), design = design)
  })
}

index_sides <- function(data, system) {
  sides(data, lapply(MODEL$parameters, `[[`, "size"), system$indices)
}

outputs <- function(data, system, theta) {
  indices <- index_sides(data, system)
  is_entry <- vapply(indices, function(side) is.null(side$design), TRUE)
  entries <- lapply(indices[is_entry], function(side) theta[side$at])
  fixed <- if (!is.null(system$constants)) system$constants(entries)
  columns <- lapply(system$columns, function(place) data[[place$group]][, place$entry + 1])
  products <- lapply(indices[!is_entry], function(side) c(side$design %*% theta[side$at]))
  lapply(system$rows(fixed, c(columns, products)), rep_len, row_count(data))
}

# The value, the equations, their derivative and their outer product, over all rows.
sum_rows <- function(data, system, theta) {
  out <- outputs(data, system, theta)
  indices <- index_sides(data, system)
  terms <- sides(data, system$blocks, system$terms)
  weighted <- function(side, weight) if (is.null(side$design)) cbind(weight) else side$design * weight
  scores <- matrix(0, row_count(data), sum(vapply(system$blocks, size_in, 0, data)))
  for (k in seq_along(terms)) {
    scores[, terms[[k]]$at] <- scores[, terms[[k]]$at] + weighted(terms[[k]], out[[1 + k]])
  }
  derivative <- matrix(0, ncol(scores), length(theta))
  for (k in seq_along(system$slopes)) {
    slope <- system$slopes[[k]]
    term <- terms[[slope$term]]
    index <- indices[[slope$index]]
    left <- weighted(term, out[[1 + length(terms) + k]])
    cross <- if (is.null(index$design)) cbind(colSums(left)) else crossprod(left, index$design)
    derivative[term$at, index$at] <- derivative[term$at, index$at] + cross
    if (system$minimises && slope$term != slope$index) {
      derivative[index$at, term$at] <- derivative[index$at, term$at] + t(cross)
    }
  }
  list(value = sum(out[[1]]), equations = colSums(scores), derivative = derivative, meat = crossprod(scores))
}

# NULL if the matrix is singular in any units or, with `definite`, not positive definite.
invert <- function(a, definite = FALSE) {
  left <- right <- 1
  for (sweep in 1:10) {
    down <- apply(abs(a), 1, max)^-0.5
    across <- apply(abs(a), 2, max)^-0.5
    a <- a * outer(down, across)
    left <- left * down
    right <- right * across
  }
  if (!all(is.finite(a))) return(NULL)
  inverse <- tryCatch({
    if (definite) chol(a)
    solve(a, tol = 0)
  }, error = function(cause) NaN)
  if (isTRUE(all(abs(inverse) < 1e12))) inverse * outer(right, left)
}

# From the sums of the equations to the error in the parameters, or NULL. Spare equations are
# weighted by their inverse variance, as in iterated GMM.
influence_map <- function(derivative, variance) {
  if (nrow(derivative) <= ncol(derivative)) {
    return(if (nrow(derivative) == ncol(derivative)) invert(derivative))
  }
  weight <- invert(variance, TRUE)
  bread <- if (!is.null(weight)) invert(crossprod(derivative, weight %*% derivative), TRUE)
  if (!is.null(bread)) bread %*% crossprod(derivative, weight)
}

