@@ solver
# Estimates the parameters from a list or a data frame, in which NA is a missing value.
#
# `start` says where to start and `given` which nuisances to plug in, as in `c("b[2]" = 0.5)`.
# Standard errors come from the sandwich, with no small-sample factor. Where there is no estimate,
# it signals an error of class `solver_input_error` or `solver_refusal`.
fit <- function(columns, start = NULL, given = NULL) suppressWarnings({
  complete <- complete_rows(gather(columns))
  data <- complete$data
  entries <- with_starts(with_starts(list_entries(data), start), given)
  given <- match(names(given), entries$name)
  if (any(entries$target[given])) input_error("only a nuisance can be given")
  if (row_count(data) + length(given) <= length(entries$name)) input_error("there are too few complete rows")
  found <- solve_model(data, entries, given)
  name <- entries$name[found$free]
  role <- ifelse(entries$target[found$free], "target", "nuisance")
  estimate <- found$theta
  slopes <- diag(length(estimate))
  if (!is.null(MODEL$reports)) {
    at <- sums_at(problem(MODEL$reports, select_rows(data, 1), entries, found$free), estimate)
    if (is.null(at)) refuse("a report is not finite at the estimate")
    name <- c(name, unlist(lapply(MODEL$reported, entry_names, data)))
    role <- c(role, rep("report", length(at$equations)))
    estimate <- c(estimate, at$equations)
    slopes <- rbind(slopes, at$derivative)
  }
  covariance <- slopes %*% found$covariance %*% t(slopes)
  parameters <- data.frame(name, role, estimate, std_error = sqrt(abs(diag(covariance))))
  list(n = row_count(data), dropped = complete$dropped, parameters = parameters, covariance = covariance)
})

# The mean of the equations at a value of every parameter, and its derivative in each.
evaluate <- function(columns, at) suppressWarnings({
  data <- complete_rows(gather(columns))$data
  entries <- with_starts(list_entries(data), at)
  for (name in setdiff(entries$name, names(at))) input_error("`", name, "` needs a value")
  system <- if (is.null(MODEL$equation)) JOINT else MODEL$equation
  sums <- sums_at(problem(system, data, entries, seq_along(entries$name)), entries$start)
  if (is.null(sums)) refuse("the model is not finite at these values")
  list(mean = sums$equations / row_count(data), derivative = sums$derivative / row_count(data))
})

entry_names <- function(variable, data) {
  if (!variable$vector) return(variable$name)
  paste0(variable$name, "[", seq_len(size_in(variable$size, data)), "]")
}

# The facts of each scalar parameter.
list_entries <- function(data) {
  as.list(do.call(rbind, lapply(MODEL$parameters, function(p) {
    name <- entry_names(p, data)
    start <- unlist(p$start)[pmin(seq_along(name), length(p$start))]
    data.frame(name, target = p$target, asked = p$asked, low = p$low, high = p$high, start)
  })))
}

with_starts <- function(entries, values) {
  if (length(names(values)) != length(values)) input_error("each value needs its parameter's name")
  for (name in names(values)) {
    j <- match(name, entries$name)
    if (is.na(j)) input_error("there is no parameter `", name, "`")
    if (!isTRUE(entries$low[j] < values[[name]] & values[[name]] < entries$high[j])) {
      input_error("the value of `", name, "` is outside its set")
    }
    entries$start[j] <- values[[name]]
  }
  entries
}

# The names of the columns of an observed variable.
locate <- function(variable, header) {
  count <- 1
  while (paste0(variable$name, count + 1) %in% header) count <- count + 1
  found <- if (variable$vector) paste0(variable$name, seq_len(count)) else variable$name
  for (name in found) {
    if (!name %in% header) input_error("there is no column `", name, "`")
    if (sum(header == name) > 1) input_error("there are two columns `", name, "`")
  }
  found
}

gather <- function(columns) {
  data <- list()
  for (variable in MODEL$observed) {
    name <- variable$name
    is_matrix <- variable$vector && is.matrix(columns[[name]])
    parts <- as.list(columns)[if (is_matrix) name else locate(variable, names(columns))]
    is_number <- function(part) is.numeric(part) || is.logical(part)
    if (!all(vapply(parts, is_number, TRUE))) input_error("`", name, "` must be numbers")
    rows <- vapply(c(data, parts), NROW, 0)
    if (any(rows != rows[1])) input_error("the columns differ in length")
    group <- unname(do.call(cbind, unname(parts))) + 0
    data <- c(data, list(group))
    wanted <- max(variable$size$length, size_in(variable$size, data))
    if (ncol(group) != wanted) input_error("`", name, "` has ", ncol(group), " columns, and needs ", wanted)
  }
  data
}

# Checks each value, and drops and counts the rows that miss one.
complete_rows <- function(data) {
  if (row_count(data) == 0) input_error("there are no complete rows")
  statuses <- if (is.null(MODEL$screen)) rep(list(0), length(data)) else outputs(data, MODEL$screen, NULL)[-1]
  for (k in seq_along(data)) data[[k]][which(statuses[[k]] < 0), ] <- MODEL$observed[[k]]$filler
  keep <- do.call(complete.cases, data)
  for (k in seq_along(data)) {
    for (row in which(keep & (statuses[[k]] > 0 | rowSums(is.infinite(data[[k]])) > 0))) {
      input_error("`", MODEL$observed[[k]]$name, "` is outside its set in row ", row)
    }
  }
  if (!any(keep)) input_error("there are no complete rows")
  if (all(keep)) return(list(data = data, dropped = 0))
  for (k in seq_along(data)) {
    is_indicator <- !MODEL$observed[[k]]$vector && setequal(na.omit(c(data[[k]])), 0:1)
    if (is_indicator && length(unique(data[[k]][keep])) == 1) {
      input_error("dropping incomplete rows makes `", MODEL$observed[[k]]$name, "` constant: use `when` in the model")
    }
  }
  list(data = select_rows(data, keep), dropped = sum(!keep))
}

