# Writes data/follow_up.csv, and the answers of R's `survival` on it. Run from the repository root.
library(survival)
set.seed(20)
n <- 300
d <- data.frame(
  treated = rbinom(n, 1, 0.5), age = round(rnorm(n, 60, 9)), dose = round(runif(n, 0, 3), 2),
  centre = sample(1:4, n, replace = TRUE), entry = rpois(n, 3) * rbinom(n, 1, 0.7)
)
rate <- d$centre / 60 * exp(-0.5 * d$treated + 0.03 * (d$age - 60)) * (1 + 0.5 * d$dose)
death <- rexp(n, rate)
leaves <- runif(n, 0, 50)
d$time <- d$entry + ceiling(pmin(death, leaves))
d$event <- as.integer(death <= leaves)
write.csv(d, "data/follow_up.csv", row.names = FALSE, quote = FALSE)

# One row for each person and month, so that a covariate can change with time.
long <- survSplit(Surv(entry, time, event) ~ ., cbind(d, id = 1:n), cut = 1:max(d$time))
d$id <- 1:n
cases <- list(
  plain = list(Surv(time, event) ~ treated + age + dose, d),
  strata = list(Surv(time, event) ~ treated + age + dose + strata(centre), d),
  entry = list(Surv(entry, time, event) ~ treated + age + dose, d),
  both = list(Surv(entry, time, event) ~ treated + age + dose + strata(centre), d),
  varying = list(Surv(entry, time, event) ~ treated + age + I(treated * log(time)) + strata(centre), long),
  offset = list(Surv(time, event) ~ treated + age + offset(log(1 + dose)), d)
)
numbers <- function(x) sprintf("[%s]", paste(sprintf("%.12g", x), collapse = ", "))
lines <- c()
for (name in names(cases)) for (ties in c("efron", "breslow")) {
  control <- coxph.control(eps = 1e-12, toler.chol = 1e-13)
  fit <- coxph(cases[[name]][[1]], cases[[name]][[2]], ties = ties, cluster = id, control = control)
  lines <- c(lines, sprintf(
    '"%s %s": {"estimates": %s, "sandwich": %s, "model": %s, "log_likelihood": %s}', name, ties,
    numbers(coef(fit)), numbers(sqrt(diag(fit$var))), numbers(sqrt(diag(fit$naive.var))),
    numbers(fit$loglik[2])
  ))
}
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "tests/fit/survival.json")
