@@ main
USAGE <- "arguments: DATA.csv [--start | --given | --at NAME=VALUE,...]"

# The columns that the model uses.
read_columns <- function(path) {
  unreadable <- function(cause) input_error("cannot read ", path, ": ", conditionMessage(cause))
  cells <- tryCatch({
    lines <- sub("^\ufeff", "", iconv(readLines(path, warn = FALSE), "UTF-8", "UTF-8", sub = "?"))
    read.csv(
      text = lines, header = FALSE, colClasses = "character", na.strings = NULL, fill = FALSE,
      strip.white = TRUE, encoding = "UTF-8"
    )
  }, warning = identity, error = identity)
  if (inherits(cells, "condition")) unreadable(cells)
  header <- unlist(cells[1, ], use.names = FALSE)
  sapply(unique(unlist(lapply(MODEL$observed, locate, header))), simplify = FALSE, function(name) {
    text <- cells[-1, match(name, header)]
    values <- suppressWarnings(as.numeric(text))
    values[text %in% c("TRUE", "True", "true")] <- 1
    values[text %in% c("FALSE", "False", "false")] <- 0
    for (row in which(is.na(values) & !is.nan(values) & !text %in% c("", "NA", ".", "#N/A"))) {
      input_error("`", name, "` is not a number in row ", row)
    }
    values
  })
}

named_values <- function(arguments, option) {
  items <- unlist(strsplit(arguments[which(arguments == option) + 1], ","))
  values <- suppressWarnings(as.numeric(sub("^[^=]*=", "", items)))
  if (anyNA(values)) input_error(USAGE)
  setNames(values, iconv(trimws(sub("=.*", "", items)), "UTF-8", "UTF-8"))
}

json_list <- function(items) paste0("[", paste(items, collapse = ", "), "]")
json_numbers <- function(values) json_list(sprintf("%.17g", values))
json_matrix <- function(values) json_list(apply(values, 1, json_numbers))

run <- function(arguments) {
  options <- arguments[seq_along(arguments) %% 2 == 0]
  if (length(arguments) %% 2 == 0 || !all(options %in% c("--start", "--given", "--at"))) input_error(USAGE)
  columns <- read_columns(arguments[1])
  if ("--at" %in% options) {
    at <- evaluate(columns, named_values(arguments, "--at"))
    return(sprintf('{"mean": %s, "derivative": %s}', json_numbers(at$mean), json_matrix(at$derivative)))
  }
  clock <- proc.time()[["elapsed"]]
  result <- fit(columns, named_values(arguments, "--start"), named_values(arguments, "--given"))
  seconds <- proc.time()[["elapsed"]] - clock
  parameters <- with(result$parameters, sprintf(
    '\n  {"name": "%s", "role": "%s", "estimate": %.17g, "std_error": %.17g, "ci": [%.17g, %.17g], "p_value": %.17g}',
    name, role, estimate, std_error, estimate - qnorm(0.975) * std_error,
    estimate + qnorm(0.975) * std_error, 2 * pnorm(-abs(estimate) / (std_error + 1e-300))
  ))
  sprintf(
    '{"n": %d, "dropped": %d, "parameters": %s, "covariance": %s, "timing": {"compute_s": %g}}',
    result$n, result$dropped, json_list(parameters), json_matrix(result$covariance), seconds
  )
}

# Ends with status 2 if the input is wrong, and 3 if there is no solution.
if (sys.nframe() == 0) {
  stop_with <- function(status) function(cause) {
    message("error: ", conditionMessage(cause))
    quit(status = status)
  }
  json <- tryCatch(run(commandArgs(TRUE)), solver_input_error = stop_with(2), solver_refusal = stop_with(3))
  writeLines(json, useBytes = TRUE)
}
