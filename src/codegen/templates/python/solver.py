@@ solver
NOT_FINITE = "the model is not finite at the starting values"
SINGULAR = (
    "the derivative of the equations is singular: a parameter is not identified,"
    " or its estimate is infinite"
)
NO_SOLUTION = (
    "no solution was found: there may be no root,"
    " or the optimum may be infinite (separation) or on a boundary"
)
WRONG_SLOPE = "with the given value, the efficient score has no root that slopes the right way"
SADDLE = "the search stopped at a point that is not an optimum"


def by_bounds(low, high, both, above, below, neither):
    has_low, has_high = np.isfinite(low), np.isfinite(high)
    return np.where(has_low, np.where(has_high, both, above), np.where(has_high, below, neither))


def distance(linear, equations, theta):
    """The length of Newton's step for these equations, in standard errors, less its rounding."""
    steps = np.maximum(np.abs(linear.influence @ equations) - 1e-15 * np.abs(theta), 0.0)
    return np.hypot.reduce(steps / (np.sqrt(np.abs(linear.covariance.diagonal())) + 1e-150))


def attempt(solver, *arguments):
    """The solution, or the refusal as a value."""
    try:
        return solver(*arguments)
    except Refusal as refusal:
        return refusal


class Problem:
    """A system, to be solved for the `free` parameters. The others stay at their starts.

    With `is_chosen` it is the chosen equation, with a row for each parameter. With the `deviations`
    of one row's influence on each parameter, the equations are its `combination`.
    """

    def __init__(self, system, data, entries, free, is_chosen=False, deviations=None):
        self.system, self.data, self.entries, self.free = system, data, entries, free
        self.is_chosen, self.deviations = is_chosen, deviations
        self.minimises = system.minimises and deviations is None
        low, high = entries.low, entries.high
        self.middle = by_bounds(low, high, (low + high) / 2.0, low + 1.0, high - 1.0, 0.0)
        self.first = np.where(np.isnan(entries.start), self.middle, entries.start)
        self.low, self.high = low[free], high[free]
        self.is_bounded = np.isfinite(self.low) | np.isfinite(self.high)

    def contains(self, theta):
        return ((self.low < theta) & (theta < self.high)).all()

    def whole(self, theta):
        whole = self.first.copy()
        whole[self.free] = theta
        return whole

    def moved(self, theta, steps):
        """`theta` after steps on a log or logit scale, on which there are no bounds."""
        low, high, grown = self.low, self.high, np.exp(steps)
        above, below = theta - low, high - theta
        both = low + (above + below) * above / (above + below / grown)
        return by_bounds(low, high, both, low + above * grown, high - below / grown, theta + steps)

    def slopes(self, theta):
        """The first derivative of `moved` in the step, and the second over the first."""
        above, below, width = theta - self.low, self.high - theta, self.high - self.low
        return (
            by_bounds(self.low, self.high, above * below / width, above, below, 1.0),
            by_bounds(self.low, self.high, (below - above) / width, 1.0, -1.0, 0.0),
        )

    def sums(self, theta):
        """None outside the bounds, or where anything is not finite."""
        if not self.contains(theta):
            return None
        whole = self.whole(theta)
        at = self.data.sums(self.system, whole)
        at.derivative = at.derivative[:, self.free] if self.deviations is None else at.derivative
        if self.deviations is not None:
            mix = self.combination(whole, at)
            at.derivative = mix @ at.derivative[:, self.free]
            # The combination moves with the parameters too.
            room = np.minimum(theta - self.low, self.high - theta)
            for j, size in enumerate(1e-4 * np.minimum(self.deviations[self.free], room)):
                for step in (size, -size):
                    near = self.whole(theta + step * (np.arange(len(theta)) == j))
                    moved = self.combination(near, self.data.sums(self.system, near))
                    at.derivative[:, j] += moved @ at.equations / (2.0 * step)
            at.equations, at.meat = mix @ at.equations, mix @ at.meat @ mix.T
        elif self.is_chosen:
            at.equations, at.derivative = at.equations[self.free], at.derivative[self.free]
            at.meat = at.meat[np.ix_(self.free, self.free)]
        return at if all(np.isfinite(x).all() for x in (at.value, at.derivative, at.meat)) else None

    def combination(self, whole, at):
        """From the sums to the efficient score of each free parameter, scaled as its influence.

        A chosen equation passes through, in place of the targets' scores.
        """
        lead = self.entries.target.sum() if MODEL.equation else 0
        jointly = self.free if lead else np.arange(len(whole))
        slopes = (self.data.sums(MODEL.expected, whole) if MODEL.expected else at).derivative
        variance = at.meat - np.outer(at.equations, at.equations) / self.data.rows
        rows = influence(slopes[lead:, jointly], variance[lead:, lead:])
        mix = np.eye(len(self.free), len(variance))
        mix[lead:, :lead] = 0.0
        mix[lead:, lead:] = np.nan if rows is None else rows[np.isin(jointly, self.free)][lead:]
        return mix

    def descent(self, at, theta):
        """Newton's step for a loss, on the scale without bounds, damped until it leads downhill."""
        slope, bend = self.slopes(theta)
        gradient = at.equations * slope
        hessian = at.derivative * np.outer(slope, slope) + np.diag(gradient * bend)
        sizes = np.diag(np.where(hessian.diagonal() == 0.0, 1.0, np.abs(hessian.diagonal())))
        for level in range(16):
            inverse = invert(hessian + 2e-8 * 10.0**level * (level > 0) * sizes, definite=True)
            if inverse is not None:
                return -inverse @ gradient
        raise Refusal(SINGULAR)

    def newton(self, theta):
        """Success means that the next step is a negligible part of a standard error."""
        tolerance = 1e-12 * min(max(self.data.rows, 1e3), 1e7)
        at, last = self.sums(theta), np.inf
        if at is None:
            raise Refusal(NOT_FINITE)
        for _ in range(300):
            at.influence, gap = influence(at.derivative, at.meat), np.inf
            if at.influence is not None:
                at.covariance = at.influence @ at.meat @ at.influence.T
                gap, error = distance(at, at.equations, theta), at.influence @ at.equations
            elif not self.minimises:
                raise Refusal(SINGULAR)
            # Rounding can stop progress a little short of the tolerance.
            if gap <= tolerance or last <= gap < 1e-6:
                if self.minimises and invert(at.derivative, definite=True) is None:
                    raise Refusal(SADDLE)
                at.theta = theta - error
                if self.contains(at.theta):
                    return at
                break
            steps = self.descent(at, theta) if self.minimises else -error / self.slopes(theta)[0]
            steps *= 2.0 / np.abs(steps[self.is_bounded]).max(initial=2.0)
            for cuts in range(30):
                trial = self.moved(theta, steps * 0.3**cuts)
                there = self.sums(trial)
                if there is None:
                    continue
                # Very near the solution, rounding hides the gain.
                if gap < 1e-3 or self.minimises and there.value < at.value:
                    break
                if not self.minimises and distance(at, there.equations, theta) < gap:
                    break
            else:
                raise Refusal(SINGULAR if at.influence is None else NO_SOLUTION)
            at, theta, last = there, trial, gap
        raise Refusal(NO_SOLUTION)

    def loss(self, theta):
        at = self.sums(theta)
        return np.inf if at is None else at.value

    def guess(self, declared):
        """A start, and how far each parameter might be from it. `declared` starts may hold."""
        is_open = np.isnan(self.entries.start[self.free]) | (not declared)
        theta, spread = (self.first if declared else self.middle)[self.free], np.ones(len(is_open))
        if MODEL.start:
            at = self.data.sums(MODEL.start, self.whole(theta))
            moves = is_open & (at.derivative.diagonal()[self.free] > 0.0)
            hessian = at.derivative[np.ix_(self.free[moves], self.free[moves])]
            ridge = 1e-10 * np.diag(hessian.diagonal())
            inverse = invert(hessian + ridge, definite=True) if moves.any() else None
            if inverse is not None:
                gradient = at.equations[self.free[moves]]
                theta[moves] -= inverse @ gradient
                left = abs(2.0 * at.value - gradient @ inverse @ gradient)
                spread[moves] = np.sqrt(left / hessian.diagonal())
        for j in np.flatnonzero(is_open & self.is_bounded & self.minimises):
            best = self.loss(theta)
            for step in (1.5, -1.5):
                for _ in range(40):
                    trial = self.moved(theta, step * (np.arange(len(theta)) == j))
                    value = self.loss(trial)
                    if value >= best - 1.0:
                        break
                    theta, best = trial, value
        return theta, spread

    def search(self):
        """Starts from the solution for a share of the rows, or else from several guesses."""
        if self.data.rows > 20_000:
            share = self.data.select(slice(None, None, 13))
            rough = Problem(self.system, share, self.entries, self.free, self.is_chosen)
            best = attempt(lambda: self.newton(rough.search().theta))
            if not isinstance(best, Refusal):
                return best
        best = attempt(self.newton, self.guess(True)[0])
        is_convex = MODEL.convex and self.minimises
        is_stated = not np.isnan(self.entries.start[self.free]).any()
        for k in range(2 if is_convex else 8):
            if (is_convex or is_stated or not self.minimises) and not isinstance(best, Refusal):
                break
            if k == 0:
                centre, spread = self.guess(False)
            scatter = k if k < 2 else k / 2.0 * np.sin(k * k * (np.arange(len(centre)) + 2.0))
            found = attempt(self.newton, self.moved(centre, spread * scatter))
            if isinstance(found, Refusal):
                continue
            if isinstance(best, Refusal) or found.value < best.value - 1e-9 * abs(best.value):
                best = found
        if isinstance(best, Refusal):
            raise best
        return best


def solve(data, entries, given):
    """The positions of the parameters that are estimated, and their estimates."""
    every = np.arange(len(entries.name))
    joint = Problem(JOINT, data, entries, every)
    if not MODEL.equation and not given:
        return every, joint.search()
    free = np.setdiff1d(every, given)
    is_stacked = (entries.asked & ~entries.target)[free].any()
    if MODEL.equation and not is_stacked:
        free = free[entries.target[free]]
    if MODEL.equation and (JOINT.minimises or not is_stacked):
        problem = Problem(MODEL.equation, data, entries, free, is_chosen=True)
        found = attempt(lambda: problem.newton(joint.search().theta[free]))
        return free, problem.search() if isinstance(found, Refusal) else found
    consistent = joint.search()
    deviations = np.sqrt(consistent.covariance.diagonal() * data.rows)
    problem = Problem(MODEL.equation or JOINT, data, entries, free, deviations=deviations)
    found = problem.newton(consistent.theta[free])
    if not MODEL.equation and (np.linalg.eigvals(found.derivative).real <= 0.0).any():
        raise Refusal(WRONG_SLOPE)
    return free, found


