@@ solver
def fit(columns, start=None, given=None):
    """Estimates the parameters from a dict or a data frame, in which NaN is a missing value.

    `start` says where to start and `given` which nuisances to plug in, as in `{"b[2]": 0.5}`.
    Standard errors come from the sandwich, with no small-sample factor. Where there is no estimate,
    it raises `InputError` or `Refusal`.
    """
    with np.errstate(all="ignore"):
        data, dropped = complete_rows(gather(columns))
        entries = list_entries(data)
        set_starts(entries, start or {})
        given = set_starts(entries, given or {})
        if entries.target[given].any():
            raise InputError("only a nuisance can be given")
        if data.rows + len(given) <= len(entries.name):
            raise InputError("there are too few complete rows")
        free, found = solve(data, entries, given)
        labels = [(entries.name[j], "target" if entries.target[j] else "nuisance") for j in free]
        estimates, slopes = found.theta, np.eye(len(free))
        if MODEL.reports:
            at = Problem(MODEL.reports, data.select([0]), entries, free).sums(found.theta)
            if at is None:
                raise Refusal("a report is not finite at the estimate")
            labels += [(name, "report") for r in MODEL.reported for name in names(r, data)]
            estimates, slopes = np.append(estimates, at.equations), np.vstack([slopes, at.derivative])
    covariance = slopes @ found.covariance @ slopes.T
    errors = np.sqrt(np.abs(covariance.diagonal()))
    parameters = [
        {"name": name, "role": role, "estimate": estimate, "std_error": error}
        for (name, role), estimate, error in zip(labels, estimates.tolist(), errors.tolist())
    ]
    return {"n": data.rows, "dropped": dropped, "parameters": parameters, "covariance": covariance}


def evaluate(columns, at):
    """The mean of the equations at a value of every parameter, and its derivative in each."""
    with np.errstate(all="ignore"):
        data, _ = complete_rows(gather(columns))
        entries = list_entries(data)
        set_starts(entries, at)
        for name in entries.name:
            if name not in at:
                raise InputError(f"`{name}` needs a value")
        every = np.arange(len(entries.name))
        sums = Problem(MODEL.equation or JOINT, data, entries, every).sums(entries.start)
    if sums is None:
        raise Refusal("the model is not finite at these values")
    return {"mean": sums.equations / data.rows, "derivative": sums.derivative / data.rows}


def names(variable, data):
    numbers = range(1, data.length(variable.size) + 1)
    return [f"{variable.name}[{j}]" if variable.vector else variable.name for j in numbers]


def list_entries(data):
    """The facts of each scalar parameter, as arrays."""
    rows = [
        (name, p.target, p.asked, p.low, p.high, p.start[min(j, len(p.start) - 1)])
        for p in MODEL.parameters
        for j, name in enumerate(names(p, data))
    ]
    name, *facts = zip(*rows)
    keys = ["target", "asked", "low", "high", "start"]
    return SimpleNamespace(name=name, **dict(zip(keys, map(np.array, facts))))


def set_starts(entries, values):
    """Makes the values the starts of their parameters, and gives their positions."""
    for name, value in values.items():
        if name not in entries.name:
            raise InputError(f"there is no parameter `{name}`")
        j = entries.name.index(name)
        if not entries.low[j] < value < entries.high[j]:
            raise InputError(f"the value of `{name}` is outside its set")
        entries.start[j] = value
    return [entries.name.index(name) for name in values]


def locate(variable, header):
    """The names of the columns of an observed variable."""
    found = [] if variable.vector else [variable.name]
    while variable.vector and (not found or f"{variable.name}{len(found) + 1}" in header):
        found.append(f"{variable.name}{len(found) + 1}")
    for name in found:
        if header.count(name) != 1:
            fault = "are two columns" if name in header else "is no column"
            raise InputError(f"there {fault} `{name}`")
    return found


def gather(columns):
    header = list(getattr(columns, "columns", columns))
    groups = []
    for variable in MODEL.observed:
        name, size = variable.name, variable.size
        is_matrix = variable.vector and name in header and np.ndim(columns[name]) == 2
        parts = np.transpose(columns[name]) if is_matrix else [columns[c] for c in locate(variable, header)]
        try:
            groups.append(np.asarray(parts, dtype=float, order="C").reshape(len(parts), -1))
        except (TypeError, ValueError) as cause:
            raise InputError(f"`{name}` must be numbers, in columns of one length") from cause
        wanted = size.length if size.like is None else max(size.length, len(groups[size.like]))
        if len(parts) != wanted:
            raise InputError(f"`{name}` has {len(parts)} columns, and needs {wanted}")
        if groups[-1].shape[1] != groups[0].shape[1]:
            raise InputError("the columns differ in length")
    return Data(groups)


def complete_rows(data):
    """Checks each value, and drops and counts the rows that miss one."""
    statuses = np.zeros((len(data.groups), 1))
    if MODEL.screen and data.rows:
        statuses = np.hstack([out[1:] for _, out in data.blocks(MODEL.screen, None)])
    missing, faults = np.zeros(data.rows, dtype=bool), []
    for k, (variable, status) in enumerate(zip(MODEL.observed, statuses)):
        if (status < 0.0).any():
            data.groups[k] = np.where(status < 0.0, variable.filler, data.groups[k])
        faults.append(status > 0.0)
        if not np.isfinite(data.groups[k].sum()):
            missing |= np.isnan(data.groups[k]).any(axis=0)
            faults[k] = faults[k] | np.isinf(data.groups[k]).any(axis=0)
    for variable, fault in zip(MODEL.observed, faults):
        if fault.any() and (fault & ~missing).any():
            row = (fault & ~missing).argmax() + 1
            raise InputError(f"`{variable.name}` is outside its set in row {row}")
    if missing.all():
        raise InputError("there are no complete rows")
    if not missing.any():
        return data, 0
    kept = data.select(~missing)
    for variable, before, after in zip(MODEL.observed, data.groups, kept.groups):
        is_indicator = not variable.vector and set(np.unique(before[~np.isnan(before)])) == {0, 1}
        if is_indicator and after.min() == after.max():
            raise InputError(
                f"dropping incomplete rows makes `{variable.name}` constant: use `when` in the model"
            )
    return kept, int(missing.sum())


