# Writes the answers of R's `sandwich` and `survival` on the shipped data. Run from the repository root.
library(sandwich)
library(survival)
firms <- read.csv("data/grunfeld.csv")
people <- read.csv("data/follow_up.csv")
control <- glm.control(1e-14, 100)
lines <- c()
numbers <- function(x) sprintf("[%s]", paste(sprintf("%.12g", x), collapse = ", "))
add <- function(command, fit, covariance) {
  lines <<- c(lines, sprintf(
    '{"command": "%s", "estimates": %s, "std_errors": %s}',
    command, numbers(coef(fit)), numbers(sqrt(diag(covariance)))
  ))
}

# One Newton step for each cluster that is left out. `vcovCL` agrees only where the weights are equal.
jackknife <- function(fit, column) {
  x <- model.matrix(fit)
  w <- if (is.null(fit$weights)) rep(1, nrow(x)) else fit$weights
  step <- function(rows) solve(crossprod(x[-rows, ], x[-rows, ] * w[-rows]), colSums(estfun(fit)[rows, , drop = FALSE]))
  tcrossprod(sapply(split(seq_len(nrow(x)), eval(fit$call$data)[[column]]), step))
}
each_variance <- function(command, fit, first, second) {
  with <- function(options, covariance) add(paste(command, options), fit, covariance)
  one <- reformulate(first)
  two <- reformulate(c(first, second))
  both <- paste0("--cluster ", first, ",", second)
  with("--vcov sandwich", vcovHC(fit, type = "HC0"))
  with("--vcov hc1", vcovHC(fit, type = "HC1"))
  with("--vcov hc3", vcovHC(fit, type = "HC3"))
  with(paste("--cluster", first), vcovCL(fit, one, type = "HC0"))
  with(paste("--vcov hc1 --cluster", first), vcovCL(fit, one, type = "HC1"))
  with(paste("--vcov hc3 --cluster", first), jackknife(fit, first))
  with(both, vcovCL(fit, two, type = "HC0"))
  with(paste("--vcov hc1", both), vcovCL(fit, two, type = "HC1"))
  with("--vcov newey-west --lags 6", NeweyWest(fit, lag = 6, prewhite = FALSE))
  with(
    paste("--vcov newey-west --lags 2 --time", second),
    vcovPL(fit, cluster = seq_len(nobs(fit)), order.by = eval(fit$call$data)[[second]], lag = 2, adjust = FALSE)
  )
}
squares <- "least_squares data/grunfeld.csv --bind y=invest --bind x=1,value,capital"
each_variance(squares, lm(invest ~ value + capital, firms), "firm", "year")
each_variance(
  paste(squares, "--weights capital"), lm(invest ~ value + capital, firms, weights = capital), "firm", "year"
)
fit <- lm(invest ~ value + capital, firms)
add(paste(squares, "--vcov hc3 --cluster firm,year"), fit, vcovCL(fit, ~ firm + year, type = "HC3"))
logit <- "logit data/follow_up.csv --bind y=event --bind x=1,treated,dose"
each_variance(logit, glm(event ~ treated + dose, binomial, people, control = control), "age", "time")
fit <- glm(event ~ treated + dose, quasibinomial, people, weights = age, control = control)
add(paste(logit, "--weights age"), fit, sandwich(fit))

copies <- people[rep(seq_len(nrow(people)), people$centre), ]
fit <- glm(event ~ treated + dose, binomial, copies, control = control)
add(paste(logit, "--frequency-weights centre"), fit, sandwich(fit))
add(paste(logit, "--frequency-weights centre --vcov model"), fit, vcov(fit))
add(paste(logit, "--frequency-weights centre --vcov hc3"), fit, vcovHC(fit, type = "HC3"))
add(paste(logit, "--frequency-weights centre --vcov hc1 --cluster age"), fit, vcovCL(fit, ~age, type = "HC1"))

exact <- coxph.control(eps = 1e-12, toler.chol = 1e-13)
for (ties in c("efron", "breslow")) {
  cox <- paste("cox data/follow_up.csv --bind x=treated,dose --ties", ties)
  hazard <- Surv(time, event) ~ treated + dose
  count <- length(unique(people$age))
  fit <- coxph(hazard, people, ties = ties, cluster = age, control = exact)
  add(paste(cox, "--cluster age"), fit, fit$var * count / (count - 1))
  fit <- coxph(hazard, people, ties = ties, weights = age / 7, robust = TRUE, control = exact)
  add(paste(cox, "--weights age"), fit, fit$var)
  fit <- coxph(hazard, copies, ties = ties, robust = TRUE, control = exact)
  add(paste(cox, "--frequency-weights centre"), fit, fit$var)
}
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), "tests/fit/variances.json")

# The figures of `intervals.rs`.
fit <- glm(event ~ treated + dose, binomial, people, control = control)
rest <- function(value) {
  glm(event ~ dose + offset(value * treated), binomial, people, control = control)
}
ends <- function(statistic) {
  gap <- function(value) statistic(value) - qchisq(0.95, 1)
  sapply(list(c(-2, 0), c(0, 2)), function(side) uniroot(gap, coef(fit)[2] + side, tol = 1e-12)$root)
}
print(ends(function(value) deviance(rest(value)) - deviance(fit)), digits = 12)
print(anova(glm(event ~ 1, binomial, people, control = control), fit, test = "Rao"), digits = 12)
fit <- coxph(Surv(time, event) ~ treated + dose, people, robust = TRUE, control = exact)
print(c(fit$score, fit$rscore, fit$wald.test, 2 * diff(fit$loglik)), digits = 12)
